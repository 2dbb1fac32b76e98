//! A blocking connection, with or without TLS, that one thread may write while another reads.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use rustls::{ClientConfig, ClientConnection};

pub const CONNECT_TIME: Duration = Duration::from_secs(5);
/// How long the broker may be silent before it counts as gone.
pub const ANSWER_TIME: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub struct Socket {
    tcp: TcpStream,
    /// Its lock also keeps two writers apart. Nobody holds it while waiting for input.
    tls: Mutex<Option<ClientConnection>>,
}

impl Socket {
    /// Tries each address in turn.
    pub(super) fn connect(addresses: impl Iterator<Item = SocketAddr>) -> io::Result<Self> {
        let mut attempt = Err(io::Error::other("the host has no address"));
        for address in addresses {
            attempt = attempt.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIME));
        }
        let tcp = attempt?;
        tcp.set_nodelay(true)?;
        tcp.set_write_timeout(Some(ANSWER_TIME))?;
        Ok(Self { tcp, tls: Mutex::new(None) })
    }

    /// Shakes hands with a server that must be `host`.
    pub(super) fn encrypt(mut self, config: Arc<ClientConfig>, host: &str) -> io::Result<Self> {
        let name = host.to_owned().try_into().map_err(io::Error::other)?;
        let mut tls = ClientConnection::new(config, name).map_err(io::Error::other)?;
        // It takes a whole message, which `send` then writes out at once.
        tls.set_buffer_limit(None);
        self.tcp.set_read_timeout(Some(ANSWER_TIME))?;
        while tls.is_handshaking() {
            tls.complete_io(&mut self.tcp).map_err(name_timeout)?;
        }
        Ok(Self { tls: Mutex::new(Some(tls)), ..self })
    }

    pub fn send(&self, bytes: &[u8]) -> io::Result<()> {
        let mut guard = self.lock();
        let Some(tls) = &mut *guard else { return (&self.tcp).write_all(bytes) };
        tls.writer().write_all(bytes)?;
        while tls.wants_write() {
            tls.write_tls(&mut &self.tcp)?;
        }
        Ok(())
    }

    /// Reads at least a byte, or none once the broker has closed. It fails with
    /// [`ErrorKind::TimedOut`] if the broker is silent for `wait`.
    pub fn receive(&self, buffer: &mut [u8], wait: Duration) -> io::Result<usize> {
        self.tcp.set_read_timeout(Some(wait))?;
        loop {
            match self.read(buffer) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Ok(None) => {}
                Ok(Some(count)) => return Ok(count),
                Err(error) => return Err(name_timeout(error)),
            }
        }
    }

    /// Whether it is open and has nothing to read.
    pub fn is_idle(&self) -> bool {
        let peeked = self.tcp.set_nonblocking(true).and_then(|()| self.tcp.peek(&mut [0]));
        self.tcp.set_nonblocking(false).is_ok()
            && peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    /// `None` if it has only fed TLS.
    fn read(&self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        let decrypted = self.lock().as_mut().map(|tls| tls.reader().read(buffer));
        match decrypted.unwrap_or_else(|| (&self.tcp).read(buffer).map_err(name_timeout)) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            // Every protocol here tells its lengths, so a cut without TLS's goodbye is noticed.
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(Some(0)),
            result => return result.map(Some),
        }
        self.tcp.peek(&mut [0])?;
        let mut guard = self.lock();
        let tls = guard.as_mut().expect("only TLS asks for more input");
        tls.read_tls(&mut &self.tcp)?;
        tls.process_new_packets().map_err(io::Error::other)?;
        Ok(None)
    }

    fn lock(&self) -> MutexGuard<'_, Option<ClientConnection>> {
        self.tls.lock().expect("reading and writing do not panic")
    }
}

/// Linux reports a socket's timeout as it does a read that would block.
fn name_timeout(error: io::Error) -> io::Error {
    if error.kind() == ErrorKind::WouldBlock { ErrorKind::TimedOut.into() } else { error }
}
