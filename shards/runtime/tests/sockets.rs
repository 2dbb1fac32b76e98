//! The socket ring, against ordinary blocking peers on loopback.

use std::collections::HashMap;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use futures_lite::future::block_on;
use trifurca_runtime::{Event, Pacer, SocketId, Sockets, host};

const PATIENCE: Duration = Duration::from_secs(60);

/// A loop that sleeps whenever it can, and records every event.
struct Server {
    sockets: Sockets,
    pacer: Pacer,
    listener: TcpListener,
    accepted: Vec<(usize, TcpStream)>,
    accept_failures: usize,
    received: HashMap<SocketId, Vec<u8>>,
    sent: Vec<Vec<u8>>,
    closed: HashMap<SocketId, Option<io::Error>>,
    detached: Option<TcpStream>,
}

impl Server {
    fn new() -> Self {
        host::prepare(1).unwrap();
        Self {
            sockets: Sockets::new().unwrap(),
            pacer: Pacer::new(Duration::ZERO).unwrap(),
            listener: host::listen(([127, 0, 0, 1], 0).into()).unwrap(),
            accepted: Vec::new(),
            accept_failures: 0,
            received: HashMap::new(),
            sent: Vec::new(),
            closed: HashMap::new(),
            detached: None,
        }
    }

    fn dial(&self) -> io::Result<TcpStream> {
        let peer = TcpStream::connect(self.listener.local_addr()?)?;
        peer.set_read_timeout(Some(PATIENCE))?;
        Ok(peer)
    }

    fn connect(&mut self) -> (SocketId, TcpStream) {
        let peer = self.dial().unwrap();
        (self.sockets.adopt(self.listener.accept().unwrap().0), peer)
    }

    fn received(&self, id: SocketId) -> &[u8] {
        self.received.get(&id).map_or(&[], Vec::as_slice)
    }

    fn run_until(&mut self, mut done: impl FnMut(&mut Self) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        loop {
            assert!(Instant::now() < deadline, "the loop was never woken");
            self.sockets.poll(|event| match event {
                Event::Accepted(listener, stream) => self.accepted.push((listener, stream)),
                Event::AcceptFailed(_) => self.accept_failures += 1,
                Event::Received(id, bytes) => self.received.entry(id).or_default().extend(bytes),
                Event::Sending(_) => {}
                Event::Sent(_, bytes) => self.sent.push(bytes),
                Event::Closed(id, error) => assert!(self.closed.insert(id, error).is_none()),
                Event::Detached(_, stream) => self.detached = Some(stream),
            });
            let is_done = done(self);
            self.sockets.submit();
            if is_done {
                return;
            }
            block_on(self.pacer.end_turn(false, Some(deadline), &mut self.sockets, None));
        }
    }
}

fn pattern(len: usize) -> Vec<u8> {
    (0..=250).collect::<Vec<u8>>().repeat(len / 251 + 1)[..len].to_vec()
}

fn read_to_end(mut stream: TcpStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    bytes
}

#[test]
fn an_accepted_connection_echoes_until_the_peer_closes() {
    let mut server = Server::new();
    server.sockets.listen(host::listen(([127, 0, 0, 1], 0).into()).unwrap());
    server.sockets.listen(server.listener.try_clone().unwrap());
    let mut peer = server.dial().unwrap();
    server.run_until(|server| !server.accepted.is_empty());
    let (listener, stream) = server.accepted.remove(0);
    assert_eq!(listener, 1);
    let id = server.sockets.adopt(stream);
    peer.write_all(b"ping").unwrap();
    server.run_until(|server| server.received(id) == b"ping");
    server.sockets.send(id, b"pong".to_vec());
    server.run_until(|server| server.sent == [b"pong"]);
    peer.shutdown(Shutdown::Write).unwrap();
    server.run_until(|server| server.closed.contains_key(&id));
    assert!(server.closed[&id].is_none());
    assert_eq!(read_to_end(peer), b"pong");
    server.sockets.stop_listening();
    server.run_until(|server| server.sockets.is_drained());
}

#[test]
fn large_sends_reach_a_slow_reader_in_order() {
    let mut server = Server::new();
    let (id, mut peer) = server.connect();
    let buffers = [pattern(20 << 20), Vec::new(), pattern(7), pattern(3 << 20)];
    buffers.iter().for_each(|bytes| server.sockets.send(id, bytes.clone()));
    server.run_until(|_| true);
    assert!(server.sent.is_empty());
    let expected = buffers.concat();
    let reader = thread::spawn(move || {
        for chunk in expected.chunks(1000) {
            let read = &mut [0; 1000][..chunk.len()];
            peer.read_exact(read).unwrap();
            assert_eq!(read, chunk);
        }
    });
    server.run_until(|server| server.sent.len() == buffers.len());
    assert!(server.sent == buffers);
    reader.join().unwrap();
}

#[test]
fn a_paused_connection_receives_nothing_until_resumed() {
    let mut server = Server::new();
    let ((id, mut peer), (other, mut other_peer)) = (server.connect(), server.connect());
    server.sockets.pause(id);
    server.run_until(|_| true);
    peer.write_all(b"held").unwrap();
    other_peer.write_all(b"free").unwrap();
    server.run_until(|server| server.received(other) == b"free");
    assert_eq!(server.received(id), b"");
    server.sockets.resume(id);
    server.run_until(|server| server.received(id) == b"held");
}

#[test]
fn a_reset_while_paused_is_reported_on_resume() {
    let mut server = Server::new();
    let (id, peer) = server.connect();
    server.sockets.pause(id);
    server.sockets.send(id, b"never read".to_vec());
    server.run_until(|server| !server.sent.is_empty());
    peer.peek(&mut [0]).unwrap();
    drop(peer);
    server.sockets.resume(id);
    server.run_until(|server| server.sockets.is_drained());
    assert_eq!(server.closed[&id].as_ref().unwrap().kind(), ErrorKind::ConnectionReset);
}

#[test]
fn closing_with_unread_input_delivers_the_last_bytes() {
    let mut server = Server::new();
    let (id, mut peer) = server.connect();
    let peer = thread::spawn(move || {
        peer.write_all(&vec![0; 16 << 20]).unwrap();
        read_to_end(peer)
    });
    server.sockets.pause(id);
    server.sockets.send(id, b"good".to_vec());
    server.sockets.send(id, b"bye".to_vec());
    server.sockets.close(id);
    server.run_until(|server| server.sockets.is_drained());
    assert_eq!(peer.join().unwrap(), b"goodbye");
    assert!(server.received.is_empty() && server.sent.is_empty() && server.closed.is_empty());
}

#[test]
fn closing_gives_up_on_peers_that_neither_read_nor_close() {
    let mut server = Server::new();
    let ((stuck, _stuck_peer), (silent, _silent_peer)) = (server.connect(), server.connect());
    server.sockets.send(stuck, vec![0; 64 << 20]);
    server.sockets.close(stuck);
    server.sockets.close(silent);
    assert_eq!(server.sockets.connections(), 2);
    server.run_until(|server| server.sockets.is_drained());
}

#[test]
fn detaching_in_mid_stream_loses_no_byte() {
    let mut server = Server::new();
    let (mut id, mut peer) = server.connect();
    let expected = pattern(32 << 20);
    let bytes = expected.clone();
    let writer = thread::spawn(move || peer.write_all(&bytes).unwrap());
    let mut received = Vec::new();
    loop {
        server.run_until(|server| !server.received(id).is_empty());
        server.sockets.detach(id);
        server.run_until(|server| server.detached.is_some() || server.closed.contains_key(&id));
        received.extend(server.received.remove(&id).unwrap());
        if received.len() >= expected.len() {
            break;
        }
        id = server.sockets.adopt(server.detached.take().unwrap());
    }
    assert!(received == expected);
    writer.join().unwrap();
}

#[test]
fn a_stale_id_does_not_reach_the_next_connection_in_its_slot() {
    let mut server = Server::new();
    let (stale, _peer) = server.connect();
    server.sockets.pause(stale);
    server.run_until(|_| true);
    server.sockets.detach(stale);
    server.run_until(|server| server.detached.is_some());
    let (id, peer) = server.connect();
    assert_eq!(id.index(), stale.index());
    server.sockets.send(stale, b"wrong".to_vec());
    server.sockets.close(stale);
    server.sockets.send(id, b"right".to_vec());
    server.sockets.close(id);
    server.run_until(|_| true);
    assert_eq!(read_to_end(peer), b"right");
}

#[test]
fn more_busy_connections_than_buffers_or_queue_entries_are_all_served() {
    let mut server = Server::new();
    let message = pattern(10_000);
    let connections = (host::raise_open_file_limit().unwrap() / 3).min(3000);
    let mut peers: Vec<_> = (0..connections).map(|_| server.connect()).collect();
    server.run_until(|_| true);
    for (id, peer) in &mut peers {
        peer.write_all(&message).unwrap();
        server.sockets.send(*id, b"hello".to_vec());
    }
    server.run_until(|server| {
        server.sent.len() == peers.len()
            && peers.iter().all(|(id, _)| server.received(*id) == message)
    });
}

#[test]
fn dropping_with_requests_in_flight_closes_everything() {
    let mut server = Server::new();
    let (id, peer) = server.connect();
    server.sockets.listen(server.listener.try_clone().unwrap());
    let bytes = pattern(64 << 20);
    server.sockets.send(id, bytes.clone());
    server.run_until(|_| true);
    let address = server.listener.local_addr().unwrap();
    drop(server);
    let received = read_to_end(peer);
    assert!(received.len() < bytes.len() && bytes.starts_with(&received));
    host::listen(address).unwrap();
}

#[test]
fn a_failing_listener_reports_and_keeps_retrying() {
    let mut server = Server::new();
    let not_a_listener = std::os::fd::OwnedFd::from(server.dial().unwrap());
    server.sockets.listen(not_a_listener.into());
    server.run_until(|server| server.accept_failures >= 3);
    server.sockets.stop_listening();
    server.run_until(|server| server.sockets.is_drained());
}

#[test]
fn a_sipping_connection_gets_one_buffer_for_each_poll_and_loses_nothing() {
    let (mut server, sent) = (Server::new(), pattern(1 << 20));
    let (id, mut peer) = server.connect();
    server.run_until(|_| true);
    server.sockets.set_sipping(true);
    server.run_until(|_| true);
    thread::scope(|scope| {
        scope.spawn(|| peer.write_all(&sent).unwrap());
        let mut before = 0;
        server.run_until(|server| {
            let received = server.received(id).len();
            assert!(received - std::mem::replace(&mut before, received) <= 8192);
            received >= sent.len() / 2
        });
        server.sockets.set_sipping(false);
        server.run_until(|server| server.received(id).len() == sent.len());
    });
    assert!(server.received(id) == sent);
}

#[test]
fn a_reset_does_not_wait_for_a_peer_that_is_not_reading() {
    let mut server = Server::new();
    let (id, peer) = server.connect();
    server.sockets.send(id, pattern(64 << 20));
    server.run_until(|_| true);
    server.sockets.reset(id);
    server.run_until(|server| server.sockets.connections() == 0);
    assert!(read_to_end(peer).len() < 64 << 20 && server.closed.is_empty());
}
