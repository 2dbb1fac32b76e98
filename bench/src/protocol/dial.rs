//! A blocking connection, for the requests before and after a run.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::Client;
use crate::tls::{Connector, Tunnel};

const READ_BYTES: usize = 4096;

pub struct Dial {
    stream: TcpStream,
    tunnel: Option<Tunnel>,
    timeout: Duration,
    input: Vec<u8>,
    /// What the next [`exchange`](Self::exchange) sends first.
    pub out: Vec<u8>,
}

impl Dial {
    /// Tries each address of `HOST:PORT` in turn, and starts TLS if there is a `connector`.
    pub fn open(address: &str, connector: Option<&Connector>, timeout: Duration) -> Result<Self> {
        let resolved =
            address.to_socket_addrs().with_context(|| format!("cannot resolve {address:?}"))?;
        let mut attempt = Err(io::Error::from(ErrorKind::AddrNotAvailable));
        for address in resolved {
            attempt = attempt.or_else(|_| TcpStream::connect_timeout(&address, timeout));
        }
        let stream = attempt.with_context(|| format!("cannot connect to {address:?}"))?;
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(timeout))?;
        let tunnel = connector.map(|it| it.connect(address)).transpose()?;
        let mut dial = Self { stream, tunnel, timeout, input: Vec::new(), out: Vec::new() };
        dial.shake_hands().context("the TLS handshake failed")?;
        Ok(dial)
    }

    /// Sends the output, and reads until `parse` finds `what` in the input and tells its size.
    pub fn exchange<T>(
        &mut self,
        what: &str,
        mut parse: impl FnMut(&[u8], &mut Vec<u8>) -> Result<Option<(T, usize)>>,
    ) -> Result<T> {
        self.flush()?;
        let deadline = Instant::now() + self.timeout;
        loop {
            if let Some((answer, size)) = parse(&self.input, &mut self.out)? {
                self.input.drain(..size);
                return Ok(answer);
            }
            self.read(deadline).with_context(|| format!("no {what} came"))?;
        }
    }

    pub fn flush(&mut self) -> Result<()> {
        let mut bytes = std::mem::take(&mut self.out);
        if let Some(tunnel) = &mut self.tunnel {
            tunnel.send(&std::mem::take(&mut bytes), &mut bytes);
        }
        self.stream.write_all(&bytes).context("the connection broke")
    }

    pub fn into_client<C: ?Sized>(self, index: u16, codec: Box<C>) -> Client<C> {
        Client { index, stream: self.stream, tunnel: self.tunnel, unread: self.input, codec }
    }

    /// The client's last word goes out with its first request.
    fn shake_hands(&mut self) -> Result<()> {
        let deadline = Instant::now() + self.timeout;
        while self.tunnel.as_ref().is_some_and(Tunnel::is_handshaking) {
            self.flush()?;
            self.read(deadline)?;
        }
        Ok(())
    }

    fn read(&mut self, deadline: Instant) -> Result<()> {
        let left = deadline.saturating_duration_since(Instant::now());
        ensure!(!left.is_zero(), "--timeout {:?} has passed", self.timeout);
        self.stream.set_read_timeout(Some(left))?;
        let mut buffer = [0; READ_BYTES];
        match self.stream.read(&mut buffer) {
            Ok(0) => bail!("the broker closed the connection"),
            Ok(len) => match &mut self.tunnel {
                Some(tunnel) => tunnel.receive(&buffer[..len], &mut self.input)?,
                None => self.input.extend_from_slice(&buffer[..len]),
            },
            // A read with a timeout is never restarted, and io_uring's clean-up interrupts it too.
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}
