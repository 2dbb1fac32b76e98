//! What becomes of a connection that has just been accepted.

use std::io;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use trifurca_runtime::{Descriptors, host};

/// While connections are refused, it is logged this often.
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Door {
    pub descriptors: Descriptors,
    complained_at: Option<Instant>,
}

impl Door {
    pub fn new(descriptors: Descriptors) -> Self {
        Self { descriptors, complained_at: None }
    }

    /// Gives the connection back, unless there is not even room to tell it that there is none.
    pub fn admit(&mut self, stream: TcpStream) -> Option<TcpStream> {
        if !self.descriptors.is_surplus(&stream) {
            return Some(stream);
        }
        if self.may_complain() {
            tracing::warn!(
                "new clients are refused, as the broker has all the connections that its \
                 open-file limit of {} allows; raise that {}",
                self.descriptors.limit(),
                host::OPEN_FILES_FIX
            );
        }
        self.descriptors.set_aside(stream)
    }

    pub fn report_failure(&mut self, error: &io::Error) {
        if self.may_complain() {
            tracing::warn!(
                "cannot accept connections: {error}; if files have run out, raise `ulimit -n`"
            );
        }
    }

    fn may_complain(&mut self) -> bool {
        let is_due = self.complained_at.is_none_or(|at| at.elapsed() > COMPLAINT_INTERVAL);
        if is_due {
            self.complained_at = Some(Instant::now());
        }
        is_due
    }
}
