//! One connection's life: which requests it has with the kernel, and which it should have.

use std::collections::VecDeque;
use std::io;
use std::net::{Shutdown, TcpStream};
use std::os::fd::AsRawFd;

use super::ring::Ring;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Open,
    Paused,
    /// Waiting for its requests to end, to be handed back.
    Detaching,
    /// Closed by either side. Sending what was queued, and discarding input.
    Flushing,
    /// The write side is shut. Discarding input until the peer closes too.
    Draining,
    /// Failed or out of time. Waiting for its requests to end.
    Aborted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Input {
    Idle,
    Receiving,
    /// Receiving one buffer's worth.
    Sipping,
    Cancelling,
    /// The buffers ran out or it has had its sip, and the connection is in line for more.
    Starved,
    /// The peer will send no more.
    Ended,
}

#[derive(Debug)]
pub(super) struct Connection {
    pub(super) stream: TcpStream,
    pub(super) phase: Phase,
    pub(super) input: Input,
    /// The kernel is reading from this for as long as it is here.
    sending: Option<Vec<u8>>,
    sent_bytes: usize,
    #[expect(
        clippy::box_collection,
        reason = "rarely used, and a quarter of the size when it is not"
    )]
    queued: Option<Box<VecDeque<Vec<u8>>>>,
}

impl Connection {
    pub(super) fn new(stream: TcpStream) -> Self {
        Self {
            stream,
            phase: Phase::Open,
            input: Input::Idle,
            sending: None,
            sent_bytes: 0,
            queued: None,
        }
    }

    /// Whether the caller still holds the connection and hears of its events.
    pub(super) fn is_held(&self) -> bool {
        matches!(self.phase, Phase::Open | Phase::Paused | Phase::Detaching)
    }

    /// Whether the connection has come to its end, and the kernel has no request for it.
    pub(super) fn is_finished(&self) -> bool {
        self.sending.is_none()
            && match self.phase {
                Phase::Open | Phase::Paused | Phase::Flushing => false,
                Phase::Draining => self.input == Input::Ended,
                Phase::Detaching | Phase::Aborted => {
                    !matches!(self.input, Input::Receiving | Input::Sipping | Input::Cancelling)
                }
            }
    }

    /// Starts or stops whatever the phase calls for.
    pub(super) fn reconcile(&mut self, ring: &mut Ring, index: u32, is_sipping: bool) {
        if self.phase == Phase::Flushing && self.sending.is_none() {
            // If the peer has gone, the receive reports it.
            let _ = self.stream.shutdown(Shutdown::Write);
            self.phase = Phase::Draining;
        }
        let wants_input = matches!(self.phase, Phase::Open | Phase::Flushing | Phase::Draining);
        match self.input {
            Input::Idle if wants_input && is_sipping => {
                ring.receive_once(index, self.stream.as_raw_fd());
                self.input = Input::Sipping;
            }
            Input::Idle if wants_input => {
                ring.receive(index, self.stream.as_raw_fd());
                self.input = Input::Receiving;
            }
            Input::Receiving if wants_input && !is_sipping => {}
            Input::Sipping if wants_input => {}
            Input::Receiving | Input::Sipping => {
                ring.cancel_receive(index);
                self.input = Input::Cancelling;
            }
            _ => {}
        }
    }

    pub(super) fn abort(&mut self) {
        // This fails a waiting send. It is refused only if the connection is gone, which does too.
        let _ = self.stream.shutdown(Shutdown::Both);
        self.phase = Phase::Aborted;
        self.queued = None;
    }

    pub(super) fn send(&mut self, ring: &mut Ring, index: u32, bytes: Vec<u8>) {
        if self.sending.is_some() {
            self.queued.get_or_insert_default().push_back(bytes);
        } else {
            self.send_from(ring, index, bytes, 0);
        }
    }

    /// Handles a send's completion, and returns the buffer if all of it has gone.
    pub(super) fn sent(
        &mut self,
        ring: &mut Ring,
        index: u32,
        result: io::Result<usize>,
    ) -> io::Result<Option<Vec<u8>>> {
        let bytes = self.sending.take().expect("a send was in flight");
        let sent_bytes = self.sent_bytes + result?;
        if self.phase == Phase::Aborted {
            return Ok(None);
        }
        if sent_bytes < bytes.len() {
            if sent_bytes == self.sent_bytes {
                return Err(io::ErrorKind::WriteZero.into());
            }
            self.send_from(ring, index, bytes, sent_bytes);
            return Ok(None);
        }
        match self.queued.as_mut().and_then(|queued| queued.pop_front()) {
            Some(next) => self.send_from(ring, index, next, 0),
            None => self.queued = None,
        }
        Ok(Some(bytes))
    }

    fn send_from(&mut self, ring: &mut Ring, index: u32, bytes: Vec<u8>, offset: usize) {
        self.sent_bytes = offset;
        let bytes = self.sending.insert(bytes);
        // SAFETY: only the completion empties `sending`, moving a `Vec` leaves its bytes in place,
        // and a connection is dropped only when it is finished or the ring is quiet.
        unsafe { ring.send(index, self.stream.as_raw_fd(), &bytes[offset..]) };
    }
}
