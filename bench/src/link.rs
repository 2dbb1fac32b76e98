//! One connection's input and output buffers.

use anyhow::Result;
use trifurca_runtime::{SocketId, Sockets};

use crate::tls::Tunnel;

/// Two output buffers take turns, so at most one send is with the kernel.
#[derive(Debug)]
pub struct Link {
    socket: SocketId,
    tunnel: Option<Tunnel>,
    /// The start of a frame whose rest has not come. The decoders limit a frame's size.
    partial: Vec<u8>,
    pub out: Vec<u8>,
    /// `None` while it is being sent.
    spare: Option<Vec<u8>>,
}

impl Link {
    /// `unread` came with the last answer of the handshake.
    pub fn new(socket: SocketId, tunnel: Option<Tunnel>, unread: Vec<u8>) -> Self {
        Self { socket, tunnel, partial: unread, out: Vec::new(), spare: Some(Vec::new()) }
    }

    pub fn socket(&self) -> SocketId {
        self.socket
    }

    /// Gives `parse` the input so far and the output. It returns how much input it took.
    pub fn receive(
        &mut self,
        bytes: &[u8],
        parse: impl FnOnce(&[u8], &mut Vec<u8>) -> Result<usize>,
    ) -> Result<()> {
        match &mut self.tunnel {
            None if self.partial.is_empty() => {
                let taken = parse(bytes, &mut self.out)?;
                self.partial.extend_from_slice(&bytes[taken..]);
                return Ok(());
            }
            None => self.partial.extend_from_slice(bytes),
            Some(tunnel) => tunnel.receive(bytes, &mut self.partial)?,
        }
        let taken = parse(&self.partial, &mut self.out)?;
        self.partial.drain(..taken);
        Ok(())
    }

    /// The output buffer, if what is written now would be sent at once.
    pub fn writable(&mut self) -> Option<&mut Vec<u8>> {
        self.spare.is_some().then_some(&mut self.out)
    }

    /// Starts a send if there is output and none is under way, and returns whether it did.
    pub fn flush(&mut self, sockets: &mut Sockets) -> bool {
        let Some(spare) = self.spare.take_if(|_| !self.out.is_empty()) else { return false };
        sockets.send(self.socket, self.take_output(spare));
        true
    }

    /// Takes back a buffer that has been sent.
    pub fn sent(&mut self, mut buffer: Vec<u8>) {
        buffer.clear();
        self.spare = Some(buffer);
    }

    /// Sends the remaining output and closes.
    pub fn close(&mut self, sockets: &mut Sockets) {
        let mut wire = self.take_output(Vec::new());
        if let Some(tunnel) = &mut self.tunnel {
            tunnel.close(&mut wire);
        }
        if !wire.is_empty() {
            sockets.send(self.socket, wire);
        }
        sockets.close(self.socket);
    }

    /// Trades an `empty` buffer for the output as it goes on the wire.
    fn take_output(&mut self, mut empty: Vec<u8>) -> Vec<u8> {
        let Some(tunnel) = &mut self.tunnel else { return std::mem::replace(&mut self.out, empty) };
        tunnel.send(&self.out, &mut empty);
        self.out.clear();
        empty
    }
}
