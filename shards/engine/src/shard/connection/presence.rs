//! A connection's coming and going: opening, moving to another shard, keep-alive and closing.

use std::mem;
use std::net::SocketAddr;

use trifurca_model::{CloseReason, Command, Dialect, Request, ShardId, limits};

use super::output::Order;
use super::{Connection, Gate, Greeting, Inflow};
use crate::catalog::{Action, Proposal, WRITER};
use crate::host::{Departure, HttpClient};
use crate::ids::{ConnectionId, ConnectionRef};
use crate::mesh::{Call, Control, Fate};
use crate::shard::Shard;
use crate::shard::clients::Opening;
use crate::shard::quotas::KEEPER;
use crate::shard::tasks::Work;

/// Why a connection ends.
#[derive(Debug)]
pub enum Ending {
    Goodbye {
        publish_will: bool,
        session_expiry_s: Option<u32>,
    },
    /// The socket closed with no goodbye.
    Lost,
    /// The session has told the client already.
    Violation(String),
    Imposed(CloseReason),
}

/// Where a connection goes once its socket is detached.
#[derive(Debug)]
pub enum Exit {
    Http,
    Shard(ShardId, Opening),
}

/// A connection on its way to the shard that owns its client session.
#[derive(Debug)]
pub struct Migrant(Box<(Connection, Opening)>);

impl Shard {
    /// Takes a new connection from `peer` to the address `local` of one of the listeners.
    pub fn on_accepted(
        &mut self,
        listener: u16,
        peer: SocketAddr,
        local: SocketAddr,
    ) -> ConnectionId {
        let awaits_proxy = self.config.listeners[usize::from(listener)].expects_proxy;
        let opened_at_ms = self.now.monotonic_ms;
        let greeting = Greeting {
            listener,
            local,
            opened_at_ms,
            awaits_proxy,
            is_surplus: false,
            examination: None,
        };
        let id = self.connections.table.insert(Connection::new(peer, greeting));
        self.check_liveness(id);
        id
    }

    /// Takes a connection that another shard has handed over. If it came without a socket, call
    /// [`on_input_end`](Self::on_input_end) next.
    pub fn adopt(&mut self, Migrant(migrant): Migrant) -> ConnectionId {
        let (connection, opening) = *migrant;
        let (gate, inflow) = (Gate::AwaitingReply, Inflow::Receiving);
        let id = self.connections.table.insert(Connection {
            gate,
            inflow,
            is_touched: false,
            spent: Default::default(),
            ..connection
        });
        self.books[self.connections[id].namespace].status.connections += 1;
        // Its user may have changed while it was on neither shard.
        if !self.lifecycle.is_stopping() && self.review_connection(id) {
            self.open_session_here(id, opening);
        }
        id
    }

    /// Sends a connection elsewhere, as soon as its socket has stopped receiving here.
    pub(in crate::shard) fn leave(&mut self, id: ConnectionId, exit: Exit) {
        self.connections[id].gate = Gate::Leaving(Box::new(exit));
        self.connections.orders.push((id, Order::Detach));
    }

    pub(super) fn depart(&mut self, id: ConnectionId) {
        let mut connection = self.take_out(id);
        let Gate::Leaving(exit) = mem::replace(&mut connection.gate, Gate::Open) else {
            unreachable!("it is leaving")
        };
        let departure = match *exit {
            Exit::Http => {
                let greeting = connection.greeting.take().expect("it has not logged in");
                Departure::Http(HttpClient {
                    listener: greeting.listener,
                    peer: connection.peer,
                    local: greeting.local,
                    read: connection.input().into(),
                    tunnel: connection.tunnel,
                })
            }
            Exit::Shard(shard, opening) => {
                self.books[connection.namespace].status.connections -= 1;
                Departure::Shard(shard, Migrant(Box::new((connection, opening))))
            }
        };
        self.connections.orders.push((id, Order::HandOver(departure)));
    }

    /// Closes a connection that has been silent too long, sends a heartbeat that is due, and sets
    /// the timer for whichever comes next. Traffic only notes its time, and never moves a timer.
    pub(in crate::shard) fn check_liveness(&mut self, id: ConnectionId) {
        let now_ms = self.now.monotonic_ms;
        let connection = &mut self.connections[id];
        if matches!(
            connection.gate,
            Gate::Due | Gate::AwaitingReply | Gate::Throttled(_) | Gate::InLine
        ) {
            connection.received_at_ms = now_ms;
        }
        connection.rest();
        let liveness = connection.session.liveness();
        let close_at_ms = match &connection.greeting {
            Some(greeting) => Some(greeting.opened_at_ms + limits::HANDSHAKE_MS),
            None => liveness
                .silence_limit_ms
                .map(|limit_ms| connection.received_at_ms + u64::from(limit_ms)),
        };
        if close_at_ms.is_some_and(|at_ms| at_ms <= now_ms) {
            return self.close(id, Ending::Imposed(CloseReason::Silent));
        }
        let sent_at_ms = connection.sent_at_ms;
        let beat_at_ms = liveness.heartbeat_ms.map(u64::from).map(|every_ms| {
            if sent_at_ms + every_ms > now_ms {
                return sent_at_ms + every_ms;
            }
            self.connections.speak(id, |session, out| session.heartbeat(out));
            now_ms + every_ms
        });
        self.watch(id, close_at_ms.into_iter().chain(beat_at_ms).min());
    }

    fn take_out(&mut self, id: ConnectionId) -> Connection {
        self.watch(id, None);
        self.connections.forget_input(id);
        self.connections.forget_output(id);
        self.connections.table.remove(id).expect("it is here")
    }

    fn watch(&mut self, id: ConnectionId, at_ms: Option<u64>) {
        self.timers.watch(id, &mut self.connections[id].watched_at_ms, at_ms);
    }

    /// Ends a connection, and gives back everything that it held.
    pub(in crate::shard) fn close(&mut self, id: ConnectionId, ending: Ending) {
        let connection = &mut self.connections[id];
        connection.session.flush(&mut connection.output);
        if let Ending::Imposed(reason) = ending {
            connection.session.close(reason, &mut connection.output);
        }
        connection.log_ending(&ending);

        let (memo, last) = (connection.session.memo(), connection.take_last_output());
        let mut leases = connection.session.take_leases();
        if let Some(Command::Request(request)) = connection.parked.take().map(|command| *command)
            && let Request::Commit(_, settlements) = *request
        {
            leases.extend(settlements.into_iter().map(|(lease, _)| lease));
        }
        for lease in leases {
            self.outbox.settle(id, lease, Fate::Requeue);
        }
        self.connections.count_farewell(id, last.len(), self.now.monotonic_ms);
        // The last bytes wait, so that a client whose goodbye is answered finds all this done.
        let task = self.start(Work::HangUp(id, last));
        if self.is_persistent(id) {
            // Some of them may have to be held, and they must not pass any that are.
            self.await_sync(task);
        }
        for consumer in self.connections[id].consumers().map(|it| *it.0).collect::<Vec<_>>() {
            self.detach_consumer(task, id, consumer);
        }

        let connection = self.take_out(id);
        if let Some(namespace) = connection.entered() {
            self.books[namespace].status.connections -= 1;
            self.outbox.control(KEEPER, Control::Presence(namespace, -1));
        }
        if connection.owns_queues {
            let user = Some(ConnectionRef { shard: self.me, id });
            self.call(
                task,
                WRITER,
                Call::Propose(Proposal {
                    namespace: connection.namespace(),
                    user,
                    action: Action::Leave,
                }),
            );
        }
        self.step(task);
        if let Some(client) = connection.client {
            self.clients[client].memo = memo;
            self.client_left(client, &connection, &ending);
        }
    }
}

impl Connection {
    fn log_ending(&self, ending: &Ending) {
        let (peer, protocol) = (self.peer, self.protocol());
        let reason = match ending {
            // They come in crowds, and the host logs that they do.
            _ if self.greeting.as_ref().is_some_and(|it| it.is_surplus) => {
                return tracing::debug!(%peer, protocol, "connection closed: there is no room");
            }
            Ending::Violation(violation) => violation,
            // Its clients open connections ahead of need, and log in with their first request.
            Ending::Imposed(CloseReason::Silent) if self.dialect == Some(Dialect::Kafka) => {
                return tracing::debug!(%peer, protocol, "connection closed: it was never used");
            }
            Ending::Imposed(CloseReason::Silent) if self.greeting.is_some() => {
                "it did not finish its handshake in time"
            }
            Ending::Imposed(CloseReason::Silent) => "it was silent for longer than agreed",
            Ending::Imposed(CloseReason::TakenOver) => {
                return tracing::info!(%peer, protocol, "connection closed: another has taken over its client id");
            }
            Ending::Imposed(CloseReason::Revoked) => {
                "its user is gone, or has lost a right that it was using"
            }
            Ending::Imposed(CloseReason::OverBudget(excess)) => excess.reason(),
            Ending::Imposed(CloseReason::Evicted) => {
                return tracing::info!(%peer, protocol, "connection closed by an administrator");
            }
            _ => return tracing::debug!(%peer, protocol, "connection closed: {ending:?}"),
        };
        tracing::warn!(%peer, protocol, "connection closed: {reason}");
    }
}
