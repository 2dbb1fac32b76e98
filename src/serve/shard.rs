//! A shard's thread: the loop that passes events from the runtime to the engine, and orders back.

use std::io;
use std::mem;
use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use trifurca_engine::{
    AdminTicket, Batch, Blueprint, ConnectionId, Departure, DiskTicket, Host, Now, Phase, Shard,
    Shortage,
};
use trifurca_model::{Inquiry, Refusal, Reply, ShardId};
use trifurca_runtime::{Descriptors, Event, Executor, Pacer, SocketId, Sockets, Tasks};
use trifurca_storage::{Operation, Output};
use trifurca_tls::Acceptor;

use super::disk::{Files, Starting};
use super::door::Door;
use super::ending;
use super::links::Links;
use super::mail::{Mail, Post, ToControl, ToShard};
use crate::ballast::{Ballast, Claimant};

/// How long a stopped shard gives its clients to take their last bytes and close.
const FAREWELL_TIME: Duration = Duration::from_millis(500);

/// A shard that has worked in fewer turns than this in a second returns its free memory to the
/// kernel. The allocator does that only in passing, and so never while idle.
const QUIET_TURNS: u32 = 16;
const SECOND_MS: u64 = 1000;

pub struct Setup {
    pub blueprint: Blueprint,
    pub post: Post,
    pub root: Arc<Path>,
    pub ballast: Arc<Ballast>,
    pub tls: Option<Acceptor>,
    pub spin: Duration,
    pub descriptors: Descriptors,
    /// The zero of every shard's monotonic clock, as connections move between them.
    pub started_at: Instant,
}

/// Recovers a shard, and runs it until it has stopped.
pub fn run(executor: &Executor, setup: Setup) -> Result<()> {
    let Setup { blueprint, post, root, ballast, tls, spin, descriptors, started_at } = setup;
    let files = Files::new(root).keeping_open(descriptors.open_files());
    let mut disk = Starting(files.blocking(executor), &ballast);
    let mut shard = Shard::recover(blueprint, &mut disk, now(started_at, Instant::now()))?;
    tls.into_iter().for_each(|acceptor| shard.set_tls(acceptor));

    executor.block_on(async {
        let mut pacer = Pacer::new(spin)?;
        let mut io = Io::new(post, files, ballast.clone(), Door::new(descriptors), &pacer)?;
        let (mut is_announced, mut second, mut busy_turns) = (false, 0, 0);
        while shard.phase() != Phase::Stopped {
            let began_at = Instant::now();
            let now = now(started_at, began_at);
            shard.begin_turn(now);
            shard.set_shortage(io.shortage());
            // Mail first: a filter that another shard has announced counts for what has come since.
            let mut worked = io.take_mail(&mut shard);
            worked |= io.take_socket_events(&mut shard);
            while let Some(Finished { ticket, output, commit_time }) = io.disk_work.pop() {
                commit_time.into_iter().for_each(|time| shard.note_commit(time.as_nanos() as u64));
                shard.on_disk(ticket, output?)?;
                worked = true;
            }
            worked |= shard.end_turn(&mut io)?;
            if !is_announced && shard.phase() > Phase::Starting {
                is_announced = true;
                io.post.tell_control(ToControl::Running);
            }
            io.sockets.submit();
            io.post.flush();
            worked |= shard.phase() == Phase::Stopped;
            busy_turns += u32::from(worked);
            if mem::replace(&mut second, now.monotonic_ms / SECOND_MS) != second
                && mem::take(&mut busy_turns) < QUIET_TURNS
            {
                shard.rest();
                mimalloc::collect(true);
            }
            let deadline = started_at + Duration::from_millis(shard.deadline_ms());
            pacer
                .end_turn(worked, Some(deadline), &mut io.sockets, Some(&mut io.post.endpoint))
                .await;
            if worked {
                shard.note_turn((pacer.worked_at() - began_at).as_nanos() as u64);
            }
        }

        let deadline = Instant::now() + FAREWELL_TIME;
        while !io.sockets.is_drained() && Instant::now() < deadline {
            pacer.end_turn(false, Some(deadline), &mut io.sockets, None).await;
            io.sockets.poll(|_| {});
        }
        Ok(())
    })
}

fn now(started_at: Instant, instant: Instant) -> Now {
    let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Now {
        monotonic_ms: (instant - started_at).as_millis() as u64,
        wall_ms: wall.as_millis() as u64,
    }
}

/// A disk operation that has ended.
struct Finished {
    ticket: DiskTicket,
    output: io::Result<Output>,
    /// How long it took, if it was a lane's commit.
    commit_time: Option<Duration>,
}

/// The runtime, as the engine sees it.
struct Io {
    sockets: Sockets,
    post: Post,
    files: Files,
    ballast: Arc<Ballast>,
    /// What the control thread has said of it.
    room_bytes: Option<u64>,
    disk_work: Tasks<Finished>,
    links: Links,
    /// The shard that gets the next accepted socket. One shard accepts for all, which spreads
    /// connections evenly and needs no `SO_REUSEPORT`.
    next_shard: usize,
    door: Door,
}

impl Io {
    fn new(
        post: Post,
        files: Files,
        ballast: Arc<Ballast>,
        door: Door,
        pacer: &Pacer,
    ) -> io::Result<Self> {
        files.commit_through(pacer)?;
        Ok(Self {
            sockets: Sockets::new()?,
            post,
            files,
            ballast,
            room_bytes: None,
            disk_work: Tasks::new(pacer),
            links: Links::default(),
            next_shard: 0,
            door,
        })
    }

    /// A write that finds no space pauses every shard's publishers at once, ahead of the mail.
    #[inline]
    fn shortage(&self) -> Option<Shortage> {
        let is_full = self.ballast.is_disk_full();
        let room_bytes = self.room_bytes.or(is_full.then_some(0))?;
        Some(Shortage { room_bytes, is_full })
    }

    fn take_socket_events(&mut self, shard: &mut Shard) -> bool {
        let links = &mut self.links;
        let events = self.sockets.poll(|event| match event {
            Event::Received(socket, bytes) => shard.on_received(links.connection_of(socket), bytes),
            Event::Sending(socket) => shard.on_sending(links.connection_of(socket)),
            Event::Sent(socket, buffer) => shard.on_sent(links.connection_of(socket), buffer),
            Event::Closed(socket, _) => {
                let connection = links.connection_of(socket);
                links.remove(connection);
                shard.on_input_end(connection);
            }
            Event::Detached(socket, stream) => {
                let connection = links.connection_of(socket);
                links.remove(connection);
                links.detached.insert(connection, stream);
                shard.on_input_end(connection);
            }
            Event::Accepted(listener, stream) => {
                let Some(stream) = self.door.admit(stream) else { return shard.note_turned_away() };
                self.post.tell_shard(self.next_shard, ToShard::Accepted(listener as u16, stream));
                self.next_shard = (self.next_shard + 1) % self.post.shards();
            }
            Event::AcceptFailed(error) => self.door.report_failure(&error),
        });
        events > 0
    }

    fn take_mail(&mut self, shard: &mut Shard) -> bool {
        let (mut worked, mut is_behind) = (false, shard.is_behind());
        while !is_behind && let Some((from, mail)) = self.post.endpoint.recv() {
            worked = true;
            match mail {
                Mail::Batch(batch) => is_behind = shard.on_batch(ShardId(from as u16), batch),
                Mail::ToShard(mail) => self.take(*mail, shard),
                Mail::ToControl(_) => unreachable!("it is for the control thread"),
            }
        }
        worked
    }

    fn take(&mut self, mail: ToShard, shard: &mut Shard) {
        match mail {
            ToShard::Listen(listeners) => {
                listeners.into_iter().for_each(|listener| self.sockets.listen(listener))
            }
            ToShard::Accepted(listener, stream) => {
                // A socket without addresses has been reset already.
                if let (Ok(peer), Ok(local)) = (stream.peer_addr(), stream.local_addr()) {
                    let connection = shard.on_accepted(listener, peer, local);
                    if self.door.descriptors.is_surplus(&stream) {
                        shard.mark_surplus(connection);
                    }
                    self.link(connection, stream);
                }
            }
            ToShard::Migrant(migrant, stream) => match (shard.adopt(migrant), stream) {
                (connection, Some(stream)) => self.link(connection, stream),
                (connection, None) => shard.on_input_end(connection),
            },
            ToShard::Admin(ticket, namespace, request) => {
                shard.on_admin(ticket, &namespace, request)
            }
            ToShard::Finding(connection, finding) => shard.on_finding(connection, finding),
            ToShard::Tls(acceptor) => shard.set_tls(acceptor),
            ToShard::Room(room_bytes) => {
                self.room_bytes = room_bytes;
                shard.set_shortage(self.shortage());
            }
            ToShard::Ping => {
                ending::drill(self.files.root());
                self.post.tell_control(ToControl::Pong)
            }
            ToShard::Stop => {
                self.sockets.stop_listening();
                shard.stop();
            }
        }
    }

    fn link(&mut self, connection: ConnectionId, stream: TcpStream) {
        self.links.insert(connection, self.sockets.adopt(stream));
    }

    fn with_socket(&mut self, connection: ConnectionId, act: impl FnOnce(&mut Sockets, SocketId)) {
        if let Some(socket) = self.links.socket_of(connection) {
            act(&mut self.sockets, socket);
        }
    }
}

impl Host for Io {
    fn send(&mut self, connection: ConnectionId, bytes: Vec<u8>) {
        self.with_socket(connection, |sockets, socket| sockets.send(socket, bytes));
    }

    fn set_receiving(&mut self, connection: ConnectionId, receiving: bool) {
        self.with_socket(connection, if receiving { Sockets::resume } else { Sockets::pause });
    }

    fn close(&mut self, connection: ConnectionId) {
        self.links.remove(connection).into_iter().for_each(|socket| self.sockets.close(socket));
        self.links.detached.remove(&connection);
    }

    fn reset(&mut self, connection: ConnectionId) {
        self.links.remove(connection).into_iter().for_each(|socket| self.sockets.reset(socket));
    }

    fn set_sipping(&mut self, is_on: bool) {
        self.sockets.set_sipping(is_on);
    }

    fn detach(&mut self, connection: ConnectionId) {
        self.with_socket(connection, Sockets::detach);
    }

    fn hand_over(&mut self, connection: ConnectionId, departure: Departure) {
        assert!(self.links.socket_of(connection).is_none(), "it departs after its input has ended");
        match (departure, self.links.detached.remove(&connection)) {
            (Departure::Shard(to, migrant), stream) => {
                self.post.tell_shard(to.index(), ToShard::Migrant(migrant, stream))
            }
            (Departure::Http(client), Some(stream)) => {
                self.post.tell_control(ToControl::Http(stream, client))
            }
            (Departure::Http(_), None) => {}
        }
    }

    fn send_batch(&mut self, to: ShardId, batch: Batch) -> Result<(), Batch> {
        self.post.send_batch(to.index(), batch)
    }

    fn submit(&mut self, ticket: DiskTicket, operation: Operation) {
        let is_commit =
            ticket.is_lanes() && matches!(operation, Operation::Write { sync: true, .. });
        let began_at = is_commit.then(Instant::now);
        let claimant = if ticket.is_catalogs() { Claimant::Catalog } else { Claimant::Messages };
        let work = self.files.clone().run_with_room(operation, self.ballast.clone(), claimant);
        self.disk_work.spawn(async move {
            let output = work.await;
            Finished { ticket, output, commit_time: began_at.map(|at| at.elapsed()) }
        });
    }

    fn verify(&mut self, connection: ConnectionId, inquiry: Inquiry) {
        self.post.tell_control(ToControl::Verify(connection, inquiry.into()));
    }

    fn answer(&mut self, ticket: AdminTicket, result: Result<Reply, Refusal>) {
        self.post.tell_control(ToControl::Answer(ticket, result.into()));
    }
}
