//! A client's socket as plain text: what a shard has read of it, then the rest, through its TLS
//! tunnel if it has one.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use trifurca_tls::Tunnel;

/// The most that is decrypted or encrypted at a time: one TLS record.
const RECORD_BYTES: usize = 16 * 1024;

#[derive(Debug)]
pub struct Wire {
    socket: TcpStream,
    tunnel: Option<Box<Tunnel>>,
    /// Plain text that the server has yet to read.
    unread: Vec<u8>,
    /// Records that the socket has yet to take.
    unsent: Vec<u8>,
    has_said_goodbye: bool,
}

impl Wire {
    pub fn new(socket: TcpStream, unread: Vec<u8>, mut tunnel: Option<Box<Tunnel>>) -> Self {
        let mut unsent = Vec::new();
        if let Some(tunnel) = &mut tunnel {
            tunnel.send(&[], &mut unsent);
        }
        Self { socket, tunnel, unread, unsent, has_said_goodbye: false }
    }

    /// Ends the output, and discards input until the client has ended that too.
    pub async fn drain(&mut self) -> io::Result<u64> {
        self.shutdown().await?;
        tokio::io::copy(&mut self.socket, &mut tokio::io::sink()).await
    }

    fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.unsent.is_empty() {
            match ready!(Pin::new(&mut self.socket).poll_write(context, &self.unsent))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                sent => self.unsent.drain(..sent),
            };
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for Wire {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { socket, tunnel, unread, .. } = self.get_mut();
        while unread.is_empty() {
            let Some(tunnel) = tunnel else { return Pin::new(socket).poll_read(context, out) };
            if tunnel.has_peer_closed() {
                break;
            }
            let mut buffer = [0; RECORD_BYTES];
            let mut records = ReadBuf::new(&mut buffer);
            ready!(Pin::new(&mut *socket).poll_read(context, &mut records))?;
            if records.filled().is_empty() {
                break;
            }
            tunnel.receive(records.filled(), unread).map_err(io::Error::other)?;
        }
        let length = unread.len().min(out.remaining());
        out.put_slice(unread.drain(..length).as_slice());
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Wire {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        plain: &[u8],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_send(context))?;
        let Self { socket, tunnel, unsent, .. } = self.get_mut();
        let Some(tunnel) = tunnel else { return Pin::new(socket).poll_write(context, plain) };
        let length = plain.len().min(RECORD_BYTES);
        tunnel.send(&plain[..length], unsent);
        Poll::Ready(Ok(length))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_send(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        if let Some(tunnel) = this.tunnel.as_mut().filter(|_| !this.has_said_goodbye) {
            tunnel.close(&mut this.unsent);
            this.has_said_goodbye = true;
        }
        ready!(this.poll_send(context))?;
        Pin::new(&mut this.socket).poll_shutdown(context)
    }
}
