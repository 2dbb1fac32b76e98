//! One thread's loop over its publishers and consumers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow};
use trifurca_runtime::{Event, Pacer, Sockets};

use super::agenda::{Agenda, Alarms};
use super::audience::Audience;
use super::board::{Board, Clock};
use super::publisher::{Publisher, Wait};
use super::tally::Tally;
use crate::link::Link;
use crate::protocol::{Client, Consuming, Publishing};
use crate::settings::Settings;

/// How often timeouts, keep-alives and the end of the run are looked at.
const UPKEEP_INTERVAL_NS: u64 = 20_000_000;
/// How soon a publisher looks again at consumers on other threads, which cannot wake it.
const PEER_POLL_NS: u64 = 20_000;

/// What one thread is given.
pub struct Assignment {
    pub thread: usize,
    pub settings: Settings,
    pub timeout: Duration,
    pub spin: Duration,
    pub publishers: Vec<Client<dyn Publishing>>,
    pub consumers: Vec<Client<dyn Consuming>>,
}

struct Source {
    index: u16,
    link: Link,
    publisher: Publisher,
}

struct Sink {
    index: u16,
    link: Link,
    codec: Box<dyn Consuming>,
    audience: usize,
    seat: usize,
}

#[derive(Clone, Copy)]
enum Role {
    Source(usize),
    Sink(usize),
}

/// Everything but the sockets, so that it can change while they report events.
struct Clients {
    /// By the index of the socket.
    roles: Vec<Role>,
    sources: Vec<Source>,
    sinks: Vec<Sink>,
    audiences: Vec<Audience>,
    /// Each topic's sources.
    sources_by_topic: Vec<Vec<usize>>,
    /// Sources that may be able to publish.
    ready: Agenda,
    /// Sinks that may have something to send.
    touched: Agenda,
    /// Audiences that may have got further than the board says.
    advanced: Agenda,
    tally: Tally,
}

pub struct Worker {
    thread: usize,
    timeout: Duration,
    board: Arc<Board>,
    sockets: Sockets,
    pacer: Pacer,
    /// When the next message is due, of each source that has none to send yet.
    alarms: Alarms,
    clients: Clients,
    /// How many deliveries had come at the last upkeep, and since when the drain has seen no more.
    watched: (u64, u64),
}

impl Worker {
    pub fn new(assignment: Assignment, board: Arc<Board>) -> Result<Self> {
        let Assignment { thread, settings, timeout, spin, publishers, consumers } = assignment;
        let mut sockets = Sockets::new()?;
        let (mut roles, mut sources, mut sinks) = (Vec::new(), Vec::new(), Vec::new());
        let mut adopt = |stream, role| {
            let socket = sockets.adopt(stream);
            assert_eq!(socket.index(), roles.len(), "no socket has closed yet");
            roles.push(role);
            socket
        };
        let mut sources_by_topic = vec![Vec::new(); settings.topics.into()];
        for Client { index, stream, tunnel, unread, codec } in publishers {
            let socket = adopt(stream, Role::Source(sources.len()));
            sources_by_topic[usize::from(index % settings.topics)].push(sources.len());
            let publisher = Publisher::new(&settings, index, codec);
            sources.push(Source { index, link: Link::new(socket, tunnel, unread), publisher });
        }
        let (mut audiences, mut by_topic) = (Vec::new(), HashMap::new());
        for Client { index, stream, tunnel, unread, codec } in consumers {
            let socket = adopt(stream, Role::Sink(sinks.len()));
            let audience = *by_topic.entry(index % settings.topics).or_insert_with_key(|&topic| {
                audiences.push(Audience::new(&settings, topic));
                audiences.len() - 1
            });
            let seat = audiences[audience].join();
            sinks.push(Sink {
                index,
                link: Link::new(socket, tunnel, unread),
                codec,
                audience,
                seat,
            });
        }
        audiences.iter().for_each(|audience| audience.report(thread, &board));
        sockets.submit();
        let alarms = Alarms::new(sources.len());
        let clients = Clients {
            ready: Agenda::full(sources.len()),
            touched: Agenda::full(sinks.len()),
            advanced: Agenda::full(audiences.len()),
            tally: Tally::default(),
            roles,
            sources,
            sinks,
            audiences,
            sources_by_topic,
        };
        let pacer = Pacer::new(spin)?;
        Ok(Self { thread, timeout, board, sockets, pacer, alarms, clients, watched: (0, 0) })
    }

    /// Publishes until the end of the run, drains and disconnects.
    pub async fn run(mut self, clock: Clock) -> Result<Tally> {
        let (mut upkeep_ns, mut busy_ns) = (0, 0);
        self.watched.1 = clock.now_ns();
        while !self.board.is_aborted() {
            let start_ns = clock.now_ns();
            let received = self.receive(&clock)?;
            let (sent, mut wake_ns) = self.send(&clock);
            let now_ns = clock.now_ns();
            if (received || sent) && clock.is_measuring(start_ns) {
                busy_ns += now_ns.min(clock.end_ns) - start_ns;
            }
            if now_ns >= upkeep_ns {
                self.upkeep(now_ns)?;
                if self.has_drained(now_ns) {
                    break;
                }
                (wake_ns, upkeep_ns) = (now_ns, now_ns + UPKEEP_INTERVAL_NS);
            }
            let deadline = Some(clock.instant(wake_ns.min(upkeep_ns)));
            self.pacer.end_turn(received || sent, deadline, &mut self.sockets, None).await;
        }
        let measured_ns = clock.measured_ns(clock.now_ns()).max(1);
        self.clients.tally.busy_fraction = busy_ns as f64 / measured_ns as f64;
        self.disconnect(&clock).await;
        Ok(self.clients.tally)
    }

    /// Returns whether anything happened.
    fn receive(&mut self, clock: &Clock) -> Result<bool> {
        let mut result = Ok(());
        let events = self.sockets.poll(|event| {
            if result.is_ok() {
                result = self.clients.handle(event, clock);
            }
        });
        let Clients { audiences, sources_by_topic, ready, advanced, .. } = &mut self.clients;
        while let Some(audience) = advanced.take() {
            let audience = &audiences[audience];
            audience.report(self.thread, &self.board);
            sources_by_topic[usize::from(audience.topic())].iter().for_each(|&it| ready.add(it));
        }
        result.map(|()| events > 0)
    }

    /// Returns whether anything was sent, and when to try again at the latest.
    fn send(&mut self, clock: &Clock) -> (bool, u64) {
        let Clients { sources, sinks, ready, touched, tally, .. } = &mut self.clients;
        let (mut sent, mut wake_ns) = (false, u64::MAX);
        while let Some(sink) = touched.take() {
            let Sink { link, codec, .. } = &mut sinks[sink];
            if let Some(out) = link.writable() {
                codec.respond(out);
            }
            sent |= link.flush(&mut self.sockets);
        }
        let now_ns = clock.now_ns();
        self.alarms.ring(now_ns, ready);
        for _ in 0..ready.len() {
            let Some(source) = ready.take() else { break };
            let Source { link, publisher, .. } = &mut sources[source];
            match publisher.publish(now_ns, clock, &self.board, tally, link.writable()) {
                Wait::Until(due_ns) => self.alarms.set(source, due_ns),
                Wait::Consumers if self.board.threads() > 1 => {
                    ready.add(source);
                    wake_ns = now_ns + PEER_POLL_NS;
                }
                Wait::Consumers | Wait::Socket => {}
            }
            sent |= link.flush(&mut self.sockets);
        }
        self.sockets.submit();
        (sent, self.alarms.next_ns().map_or(wake_ns, |due_ns| due_ns.min(wake_ns)))
    }

    fn upkeep(&mut self, now_ns: u64) -> Result<()> {
        let Clients { sources, sinks, ready, tally, .. } = &mut self.clients;
        // No event tells of the end of the run, or of a window that has stood still.
        (0..sources.len()).for_each(|source| ready.add(source));
        self.board.set_progress(self.thread, tally.counts.published, tally.counts.received);
        for Source { index, link, publisher } in sources {
            publisher
                .check_acks(now_ns, self.timeout)
                .with_context(|| format!("publisher {index} failed"))?;
            publisher.codec.keep_alive(now_ns, &mut link.out);
            link.flush(&mut self.sockets);
        }
        for Sink { link, codec, .. } in sinks {
            codec.keep_alive(now_ns, &mut link.out);
            link.flush(&mut self.sockets);
        }
        self.sockets.submit();
        Ok(())
    }

    /// Whether everything has come, or nothing has for so long that the rest counts as lost.
    fn has_drained(&mut self, now_ns: u64) -> bool {
        let Clients { sources, audiences, tally, .. } = &mut self.clients;
        let missing: Option<u64> = audiences.iter().map(|it| it.missing(&self.board)).sum();
        if missing.is_none() || tally.counts.received != self.watched.0 {
            self.watched = (tally.counts.received, now_ns);
        }
        let Some(missing) = missing else { return false };
        tally.counts.lost = missing;
        let gave_up = Duration::from_nanos(now_ns - self.watched.1) >= self.timeout;
        if (missing > 0 && !gave_up) || !sources.iter().all(|it| it.publisher.is_settled()) {
            return false;
        }
        // Closing a publisher early could cost messages that another thread still waits for.
        self.board.set_drained(self.thread)
    }

    /// The sockets' own linger time bounds this.
    async fn disconnect(&mut self, clock: &Clock) {
        for Source { link, publisher, .. } in &mut self.clients.sources {
            publisher.codec.disconnect(&mut link.out);
            link.close(&mut self.sockets);
        }
        for Sink { link, codec, .. } in &mut self.clients.sinks {
            codec.disconnect(&mut link.out);
            link.close(&mut self.sockets);
        }
        loop {
            self.sockets.poll(|_| {});
            if self.sockets.is_drained() {
                return;
            }
            let deadline = Some(clock.instant(clock.now_ns() + UPKEEP_INTERVAL_NS));
            self.pacer.end_turn(false, deadline, &mut self.sockets, None).await;
        }
    }
}

impl Clients {
    fn handle(&mut self, event: Event<'_>, clock: &Clock) -> Result<()> {
        match event {
            Event::Received(socket, bytes) => {
                let role = self.roles[socket.index()];
                self.receive(role, bytes, clock).map_err(|error| self.blame(role, error))
            }
            Event::Sent(socket, buffer) => {
                match self.roles[socket.index()] {
                    Role::Source(source) => {
                        self.sources[source].link.sent(buffer);
                        self.ready.add(source);
                    }
                    Role::Sink(sink) => {
                        self.sinks[sink].link.sent(buffer);
                        self.touched.add(sink);
                    }
                }
                Ok(())
            }
            Event::Sending(_) => Ok(()),
            Event::Closed(socket, cause) => {
                let error = match cause {
                    Some(cause) => Error::new(cause).context("the connection broke"),
                    None => anyhow!("the broker closed the connection"),
                };
                Err(self.blame(self.roles[socket.index()], error))
            }
            Event::Accepted(..) | Event::AcceptFailed(_) | Event::Detached(..) => {
                unreachable!("the generator neither listens nor detaches")
            }
        }
    }

    fn receive(&mut self, role: Role, bytes: &[u8], clock: &Clock) -> Result<()> {
        match role {
            Role::Source(source) => {
                self.ready.add(source);
                let Source { link, publisher, .. } = &mut self.sources[source];
                link.receive(bytes, |input, _| publisher.receive(input, clock, &mut self.tally))
            }
            Role::Sink(sink) => {
                self.touched.add(sink);
                let Sink { link, codec, audience, seat, .. } = &mut self.sinks[sink];
                self.advanced.add(*audience);
                let mut deliveries =
                    self.audiences[*audience].deliveries(*seat, clock, &mut self.tally);
                link.receive(bytes, |input, out| codec.receive(input, &mut deliveries, out))
            }
        }
    }

    fn blame(&self, role: Role, error: Error) -> Error {
        error.context(match role {
            Role::Source(source) => {
                let Source { index, publisher, .. } = &self.sources[source];
                match publisher.acknowledged() {
                    Some(count) => format!("publisher {index} failed after {count} acknowledged"),
                    None => format!("publisher {index} failed"),
                }
            }
            Role::Sink(sink) => {
                let Sink { index, codec, .. } = &self.sinks[sink];
                format!("{} consumer {index} failed", codec.protocol())
            }
        })
    }
}
