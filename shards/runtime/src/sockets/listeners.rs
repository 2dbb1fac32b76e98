//! Accepting connections, and backing off when that fails.

use std::io;
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};

use super::Event;
use super::ring::{Request, Ring};

#[derive(Debug)]
enum Listener {
    Accepting(TcpListener),
    /// Accepting failed. Trying again before the next tick would fail the same way.
    Resting(TcpListener),
    /// Kept open until its request ends.
    Stopping {
        _socket: TcpListener,
    },
    Stopped,
}

#[derive(Debug, Default)]
pub(super) struct Listeners(Vec<Listener>);

impl Listeners {
    pub(super) fn add(&mut self, ring: &mut Ring, socket: TcpListener) {
        ring.accept(self.0.len() as u32, socket.as_raw_fd());
        self.0.push(Listener::Accepting(socket));
    }

    pub(super) fn stop(&mut self, ring: &mut Ring) {
        for (index, listener) in (0..).zip(&mut self.0) {
            *listener = match std::mem::replace(listener, Listener::Stopped) {
                Listener::Accepting(socket) | Listener::Stopping { _socket: socket } => {
                    ring.cancel(Request::Accept(index));
                    Listener::Stopping { _socket: socket }
                }
                Listener::Resting(_) | Listener::Stopped => Listener::Stopped,
            };
        }
    }

    pub(super) fn are_stopped(&self) -> bool {
        self.0.iter().all(|listener| matches!(listener, Listener::Stopped))
    }

    pub(super) fn tick(&mut self, ring: &mut Ring) {
        for (index, listener) in (0..).zip(&mut self.0) {
            *listener = match std::mem::replace(listener, Listener::Stopped) {
                Listener::Resting(socket) => {
                    ring.accept(index, socket.as_raw_fd());
                    Listener::Accepting(socket)
                }
                other => other,
            };
        }
    }

    /// Handles a completion. After an `AcceptFailed`, the caller owes a tick.
    pub(super) fn accepted(
        &mut self,
        ring: &mut Ring,
        index: u32,
        result: io::Result<usize>,
        is_last: bool,
    ) -> Option<Event<'static>> {
        // SAFETY: a successful accept yields a new descriptor, which nothing else owns.
        let result = result.map(|fd| unsafe { TcpStream::from_raw_fd(fd as RawFd) });
        let listener = &mut self.0[index as usize];
        let is_wanted = matches!(listener, Listener::Accepting(_));
        let event = match result {
            Ok(stream) => Some(Event::Accepted(index as usize, stream)),
            Err(error)
                if matches!(error.raw_os_error(), Some(libc::ECONNABORTED | libc::EINTR)) =>
            {
                None
            }
            Err(error) => Some(Event::AcceptFailed(error)),
        };
        if is_last
            && let Listener::Accepting(socket) = std::mem::replace(listener, Listener::Stopped)
        {
            *listener = if matches!(event, Some(Event::AcceptFailed(_))) {
                Listener::Resting(socket)
            } else {
                ring.accept(index, socket.as_raw_fd());
                Listener::Accepting(socket)
            };
        }
        event.filter(|_| is_wanted)
    }
}
