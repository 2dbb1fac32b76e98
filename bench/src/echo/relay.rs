//! Copying each publisher's bytes to the consumers of its topic.

use std::collections::HashMap;
use std::net::TcpStream;
use std::rc::Rc;

use anyhow::{Context, Result};
use trifurca_runtime::{Event, SocketId, Sockets};

use super::hello::{Hello, Side, WELCOME};
use crate::link::Link;

/// A publisher is not read while one of its consumers has more than this waiting to be sent.
const BACKLOG_BYTES_MAX: usize = 4 * 1024 * 1024;

enum Role {
    /// With what has come of its hello.
    Stranger(Vec<u8>),
    /// With its consumers: those that were waiting when it came, so each gets whole messages.
    Publisher(Rc<[SocketId]>),
    /// With its topic.
    Consumer(Vec<u8>),
}

struct Peer {
    link: Link,
    role: Role,
}

/// Notes what events call for, and does it when the sockets have finished reporting them.
#[derive(Default)]
pub struct Relay {
    /// By the index of the socket.
    peers: Vec<Option<Peer>>,
    /// Each topic's consumers, until its publisher comes.
    waiting: HashMap<Vec<u8>, Vec<SocketId>>,
    accepted: Vec<TcpStream>,
    refused: Vec<SocketId>,
    /// Peers that may have something to send.
    touched: Vec<SocketId>,
    /// Publishers that are too far ahead, and their consumers.
    held: Vec<(SocketId, Rc<[SocketId]>)>,
}

impl Relay {
    pub fn handle(&mut self, event: Event<'_>) {
        match event {
            Event::Accepted(_, stream) => self.accepted.push(stream),
            Event::AcceptFailed(error) => eprintln!("warning: cannot accept a connection: {error}"),
            Event::Received(socket, bytes) => {
                if let Err(error) = self.receive(socket, bytes) {
                    eprintln!("warning: refused a connection: {error}");
                    self.forget(socket);
                    self.refused.push(socket);
                }
            }
            Event::Sent(socket, buffer) => {
                if let Some(peer) = find(&mut self.peers, socket) {
                    peer.link.sent(buffer);
                    self.touched.push(socket);
                }
            }
            Event::Sending(_) => {}
            Event::Closed(socket, _) => self.forget(socket),
            Event::Detached(..) => unreachable!("the relay does not detach"),
        }
    }

    /// Ends a turn, with at most one send for each socket.
    pub fn act(&mut self, sockets: &mut Sockets) {
        for socket in self.touched.drain(..) {
            if let Some(peer) = find(&mut self.peers, socket) {
                peer.link.flush(sockets);
            }
        }
        self.held.retain(|(publisher, consumers)| {
            let is_ahead = consumers
                .iter()
                .any(|&consumer| find(&mut self.peers, consumer).is_some_and(|it| it.is_behind()));
            if is_ahead {
                sockets.pause(*publisher)
            } else {
                sockets.resume(*publisher)
            }
            is_ahead
        });
        self.refused.drain(..).for_each(|socket| sockets.close(socket));
        for stream in self.accepted.drain(..) {
            let socket = sockets.adopt(stream);
            self.peers.resize_with(self.peers.len().max(socket.index() + 1), || None);
            let link = Link::new(socket, None, Vec::new());
            self.peers[socket.index()] = Some(Peer { link, role: Role::Stranger(Vec::new()) });
        }
        sockets.submit();
    }

    fn receive(&mut self, socket: SocketId, bytes: &[u8]) -> Result<()> {
        let Some(peer) = find(&mut self.peers, socket) else { return Ok(()) };
        match &mut peer.role {
            Role::Publisher(consumers) => {
                let consumers = consumers.clone();
                self.copy(socket, consumers, bytes);
            }
            Role::Stranger(input) => {
                input.extend_from_slice(bytes);
                let Some(Hello { side, topic }) = Hello::read(input)? else { return Ok(()) };
                peer.role = match side {
                    Side::Publisher => {
                        let consumers = self.waiting.remove(topic);
                        Role::Publisher(
                            consumers.context("no consumer waits for its topic")?.into(),
                        )
                    }
                    Side::Consumer => {
                        self.waiting.entry(topic.to_vec()).or_default().push(socket);
                        Role::Consumer(topic.to_vec())
                    }
                };
                peer.link.out.push(WELCOME);
                self.touched.push(socket);
            }
            Role::Consumer(_) => {}
        }
        Ok(())
    }

    fn copy(&mut self, publisher: SocketId, consumers: Rc<[SocketId]>, bytes: &[u8]) {
        let mut is_ahead = false;
        for &consumer in consumers.iter() {
            let Some(peer) = find(&mut self.peers, consumer) else { continue };
            if peer.link.out.is_empty() {
                self.touched.push(consumer);
            }
            peer.link.out.extend_from_slice(bytes);
            is_ahead |= peer.is_behind();
        }
        if is_ahead && self.held.iter().all(|(held, _)| *held != publisher) {
            self.held.push((publisher, consumers));
        }
    }

    fn forget(&mut self, socket: SocketId) {
        if let Some(Peer { role: Role::Consumer(topic), .. }) = self.peers[socket.index()].take()
            && let Some(consumers) = self.waiting.get_mut(&topic)
        {
            consumers.retain(|&consumer| consumer != socket);
            if consumers.is_empty() {
                self.waiting.remove(&topic);
            }
        }
    }
}

impl Peer {
    fn is_behind(&self) -> bool {
        self.link.out.len() > BACKLOG_BYTES_MAX
    }
}

/// `None` if it has gone, even if another has its index now.
fn find(peers: &mut [Option<Peer>], socket: SocketId) -> Option<&mut Peer> {
    peers[socket.index()].as_mut().filter(|peer| peer.link.socket() == socket)
}
