//! A connection to the broker, read one frame at a time.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result};

use super::Target;
use super::socket::{ANSWER_TIME, CONNECT_TIME, Socket};
use crate::cli::Exit;

const READ_BYTES: usize = 64 * 1024;

#[derive(Debug)]
pub struct Frames<'a> {
    target: &'a Target,
    socket: Arc<Socket>,
    has_answered: bool,
    input: Vec<u8>,
    /// How much of `input` has been handed out.
    taken: usize,
}

impl<'a> Frames<'a> {
    pub fn open(target: &'a Target) -> Result<Self> {
        let socket = Arc::new(target.connect()?);
        Ok(Self { target, socket, has_answered: false, input: Vec::new(), taken: 0 })
    }

    /// For another thread to write to.
    pub fn socket(&self) -> Arc<Socket> {
        self.socket.clone()
    }

    pub fn send(&self, bytes: &[u8]) -> Result<()> {
        self.socket.send(bytes).map_err(|error| self.lost(&error))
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

    /// Discards input until the broker closes its side, or for a few seconds.
    pub fn drain(&mut self) {
        let deadline = Instant::now() + CONNECT_TIME;
        while Instant::now() < deadline && self.fill(CONNECT_TIME).is_ok() {
            self.input.clear();
        }
    }

    fn fill(&mut self, wait: Duration) -> Result<()> {
        let mut chunk = [0; READ_BYTES];
        match self.socket.receive(&mut chunk, wait) {
            Ok(0) => Err(self.lost(&ErrorKind::UnexpectedEof.into())),
            Ok(count) => {
                self.has_answered = true;
                self.input.extend_from_slice(&chunk[..count]);
                Ok(())
            }
            Err(error) if error.kind() == ErrorKind::TimedOut && wait < ANSWER_TIME => Ok(()),
            Err(error) => Err(self.lost(&error)),
        }
    }

    fn lost(&self, cause: &io::Error) -> Error {
        Exit::Unreachable.error(match cause.kind() {
            ErrorKind::TimedOut => format!("the broker did not answer within {ANSWER_TIME:?}"),
            _ if !self.has_answered => return self.target.unreachable(cause),
            ErrorKind::UnexpectedEof => "the broker closed the connection".to_owned(),
            _ => format!("lost the connection to the broker: {cause}"),
        })
    }
}
