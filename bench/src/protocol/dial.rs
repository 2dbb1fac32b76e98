//! A blocking connection, for the requests before and after a run.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::Client;

const READ_BYTES: usize = 4096;

pub struct Dial {
    stream: TcpStream,
    timeout: Duration,
    input: Vec<u8>,
    /// What the next [`exchange`](Self::exchange) sends first.
    pub out: Vec<u8>,
}

impl Dial {
    /// Tries each address of `HOST:PORT` in turn.
    pub fn open(address: &str, timeout: Duration) -> Result<Self> {
        let resolved =
            address.to_socket_addrs().with_context(|| format!("cannot resolve {address:?}"))?;
        let mut attempt = Err(io::Error::from(ErrorKind::AddrNotAvailable));
        for address in resolved {
            attempt = attempt.or_else(|_| TcpStream::connect_timeout(&address, timeout));
        }
        let stream = attempt.with_context(|| format!("cannot connect to {address:?}"))?;
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(timeout))?;
        Ok(Self { stream, timeout, input: Vec::new(), out: Vec::new() })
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
        self.stream.write_all(&std::mem::take(&mut self.out)).context("the connection broke")
    }

    pub fn into_client<C: ?Sized>(self, index: u16, codec: Box<C>) -> Client<C> {
        Client { index, stream: self.stream, unread: self.input, codec }
    }

    fn read(&mut self, deadline: Instant) -> Result<()> {
        let left = deadline.saturating_duration_since(Instant::now());
        ensure!(!left.is_zero(), "--timeout {:?} has passed", self.timeout);
        self.stream.set_read_timeout(Some(left))?;
        let mut buffer = [0; READ_BYTES];
        match self.stream.read(&mut buffer) {
            Ok(0) => bail!("the broker closed the connection"),
            Ok(len) => self.input.extend_from_slice(&buffer[..len]),
            // A read with a timeout is never restarted, and io_uring's clean-up interrupts it too.
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}
