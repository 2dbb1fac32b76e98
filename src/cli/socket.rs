//! A blocking connection to the broker, read one frame at a time.

use std::io::{self, ErrorKind, Read};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::target::Url;

pub const CONNECT_TIME: Duration = Duration::from_secs(5);
/// How long the broker may be silent before it counts as gone.
pub const ANSWER_TIME: Duration = Duration::from_secs(30);
pub const LOST: &str = "lost the connection to the broker";

const READ_BYTES: usize = 64 * 1024;

pub fn connect(url: &Url) -> Result<TcpStream> {
    let mut failure = io::Error::other("the host has no address");
    for address in url.address.to_socket_addrs().map_err(|error| url.unreachable(error))? {
        match TcpStream::connect_timeout(&address, CONNECT_TIME) {
            Ok(stream) => {
                stream.set_nodelay(true)?;
                stream.set_write_timeout(Some(ANSWER_TIME))?;
                return Ok(stream);
            }
            Err(error) => failure = error,
        }
    }
    Err(url.unreachable(failure))
}

/// The reading side of a connection.
#[derive(Debug)]
pub struct Frames {
    stream: TcpStream,
    input: Vec<u8>,
    /// How much of `input` has been handed out.
    taken: usize,
}

impl Frames {
    pub fn new(stream: &TcpStream) -> io::Result<Self> {
        Ok(Self { stream: stream.try_clone()?, input: Vec::new(), taken: 0 })
    }

    /// The next frame, or `None` at `deadline`.
    ///
    /// `size` gives the size of the first frame once it is whole, and refuses one that is too big.
    pub fn next(
        &mut self,
        deadline: Option<Instant>,
        size: impl Fn(&[u8]) -> Result<Option<usize>>,
    ) -> Result<Option<&[u8]>> {
        loop {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            if left == Some(Duration::ZERO) {
                return Ok(None);
            }
            let start = self.taken;
            if let Some(size) =
                size(&self.input[start..]).context("cannot read the broker's answer")?
            {
                self.taken += size;
                return Ok(Some(&self.input[start..self.taken]));
            }
            self.input.drain(..std::mem::take(&mut self.taken));
            self.fill(left.map_or(ANSWER_TIME, |left| left.min(ANSWER_TIME)))?;
        }
    }

    fn fill(&mut self, wait: Duration) -> Result<()> {
        self.stream.set_read_timeout(Some(wait))?;
        let mut chunk = [0; READ_BYTES];
        match self.stream.read(&mut chunk) {
            Ok(0) => bail!("the broker closed the connection"),
            Ok(count) => self.input.extend_from_slice(&chunk[..count]),
            Err(error) => match error.kind() {
                ErrorKind::WouldBlock if wait == ANSWER_TIME => {
                    bail!("the broker did not answer within {ANSWER_TIME:?}")
                }
                ErrorKind::WouldBlock | ErrorKind::Interrupted => {}
                _ => return Err(error).context(LOST),
            },
        }
        Ok(())
    }

    /// Discards input until the broker closes its side, or for a few seconds.
    pub fn drain(&mut self) {
        let deadline = Instant::now() + CONNECT_TIME;
        while Instant::now() < deadline && self.fill(CONNECT_TIME).is_ok() {
            self.input.clear();
        }
    }
}
