//! A connection's TLS: handshakes in their turn, and then decrypting what it sends.

use std::mem;

use super::{Ending, Gate};
use crate::ids::ConnectionId;
use crate::shard::Shard;

/// A step of a handshake costs as much as some thousand messages, so a storm of them must wait.
const HANDSHAKES_PER_TURN: usize = 2;

impl Shard {
    /// Takes bytes from the socket of a connection that has a tunnel.
    #[inline]
    pub(super) fn take_encrypted(&mut self, id: ConnectionId, bytes: &[u8]) {
        let connection = &mut self.connections[id];
        if !connection.tunnel.as_ref().is_some_and(|tunnel| tunnel.is_handshaking()) {
            return self.decrypt(id, bytes);
        }
        connection.keep_input(bytes);
        if matches!(mem::replace(&mut connection.gate, Gate::AwaitingReply), Gate::Open) {
            self.connections.handshakes.push_back(id);
        }
    }

    pub(in crate::shard) fn advance_handshakes(&mut self) {
        for _ in 0..HANDSHAKES_PER_TURN {
            let Some(id) = self.connections.handshakes.pop_front() else { return };
            let open = self.connections.get_mut(id).filter(|_| !self.lifecycle.is_stopping());
            let Some(connection) = open else { continue };
            connection.gate = Gate::Open;
            let wire = connection.input.take().unwrap_or_default();
            self.decrypt(id, &wire);
            self.after_feeding(id);
        }
    }

    fn decrypt(&mut self, id: ConnectionId, wire: &[u8]) {
        let mut plain = mem::take(&mut self.decrypted);
        let tunnel = self.connections.touch(id).tunnel.as_mut().expect("the caller has seen it");
        match tunnel.receive(wire, &mut plain) {
            Ok(()) if plain.is_empty() => {}
            Ok(()) => self.take_plain(id, &plain),
            Err(error) => self.close(id, Ending::Violation(format!("TLS has failed: {error}"))),
        }
        plain.clear();
        self.decrypted = plain;
    }
}
