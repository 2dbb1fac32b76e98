//! A shard's connections: each a protocol session, its buffers and its consumers.

mod deliveries;
mod input;
mod output;
mod presence;
mod receipts;
mod set_aside;
mod sniff;

use std::collections::VecDeque;
use std::fmt;
use std::net::SocketAddr;
use std::ops::{Index, IndexMut};

use bytes::BytesMut;
use slotmap::SlotMap;
use trifurca_model::{Command, ConsumerId, Dialect, NamespaceId, Session, ShardId};

pub use self::deliveries::{Attachment, Consumer, LastDelivery};
use self::input::Spent;
use self::output::Order;
pub use self::presence::{Ending, Exit, Migrant};
use self::receipts::Receipts;
use crate::ids::{ClientKey, ConnectionId, TaskKey};
use crate::{IdMap, Sizes};

/// How many warnings one connection may put in the log.
const WARNINGS: u8 = 10;

/// Whether a connection's input is being read, and if not, why.
#[derive(Debug)]
pub enum Gate {
    Open,
    /// It is listed to be fed at the end of the turn.
    Due,
    AwaitingReply,
    Throttled(Throttle),
    /// The client is not reading what its requests bring.
    OutputFull,
    Leaving(Box<Exit>),
}

/// What a paused publisher waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Throttle {
    /// The disk of this shard.
    Credit(ShardId),
    /// Room in the ring to this shard.
    Mesh(ShardId),
    /// The outcomes of its own publishes.
    Receipts,
    /// The end of its own appends.
    Session,
    /// This shard's disk, which is far behind.
    Disk,
    /// Free space on the disk.
    Space,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Inflow {
    Receiving,
    Paused,
    /// The socket has nothing more to give, though `input` may.
    Ended,
}

pub struct Connection {
    peer: SocketAddr,
    local: SocketAddr,
    /// `None` until the first bytes have told.
    dialect: Option<Dialect>,
    session: Box<dyn Session + Send>,
    /// `None` until it has logged in.
    namespace: Option<NamespaceId>,
    pub gate: Gate,

    inflow: Inflow,
    /// What the session has not consumed. Mostly empty: input is parsed where it arrives.
    input: BytesMut,
    spent: Spent,
    output: Vec<u8>,
    /// The size of the one send in flight.
    sending_bytes: usize,
    /// It is listed to be flushed.
    is_touched: bool,
    opened_at_ms: u64,
    received_at_ms: u64,
    sent_at_ms: u64,
    warnings: u8,

    pub receipts: Receipts,
    pub consumers: IdMap<ConsumerId, Consumer>,
    last_consumer: ConsumerId,
    /// The consumers that wait for room, and those that owe their queue credit.
    backed_up: VecDeque<ConsumerId>,
    indebted: Vec<ConsumerId>,
    pub client: Option<ClientKey>,
    pub last_fetch: Option<TaskKey>,
    /// It has asked for an exclusive queue.
    pub owns_queues: bool,
    /// What it has asked for while the disk is nearly full.
    pub parked: Option<Box<Command<'static>>>,
}

impl Connection {
    fn new(peer: SocketAddr, local: SocketAddr, now_ms: u64) -> Self {
        Self {
            peer,
            local,
            dialect: None,
            session: Box::new(sniff::Undecided),
            namespace: None,
            gate: Gate::Open,
            inflow: Inflow::Receiving,
            input: BytesMut::new(),
            spent: Spent::default(),
            output: Vec::new(),
            sending_bytes: 0,
            is_touched: false,
            opened_at_ms: now_ms,
            received_at_ms: now_ms,
            sent_at_ms: now_ms,
            warnings: 0,
            receipts: Receipts::default(),
            consumers: IdMap::default(),
            last_consumer: ConsumerId::SESSION,
            backed_up: VecDeque::new(),
            indebted: Vec::new(),
            client: None,
            last_fetch: None,
            owns_queues: false,
            parked: None,
        }
    }

    #[inline]
    pub fn namespace(&self) -> NamespaceId {
        self.namespace.expect("a protocol logs in before anything else")
    }

    #[inline]
    pub fn dialect(&self) -> Dialect {
        self.dialect.expect("a consumer has a protocol")
    }

    pub fn log_in(&mut self, namespace: NamespaceId) {
        self.namespace = Some(namespace);
    }

    pub fn is_blocked(&self) -> bool {
        self.session.is_blocked()
    }

    /// An id for a consumer that the engine attaches on a client session's behalf.
    pub fn next_consumer_id(&mut self) -> ConsumerId {
        self.last_consumer.0 += 1;
        self.last_consumer
    }

    /// Logs a warning about it, unless it has had its share of the log.
    pub fn warn(&mut self, warning: impl fmt::Display) {
        if self.warnings < WARNINGS {
            self.warnings += 1;
            let more =
                if self.warnings == WARNINGS { " (further warnings are not logged)" } else { "" };
            tracing::warn!(peer = %self.peer, protocol = self.protocol(), "{warning}{more}");
        }
    }

    fn protocol(&self) -> &'static str {
        match self.dialect {
            None => "unknown",
            Some(Dialect::Mqtt) => "mqtt",
            Some(Dialect::Amqp) => "amqp",
            Some(Dialect::Kafka) => "kafka",
        }
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection")
            .field("peer", &self.peer)
            .field("gate", &self.gate)
            .finish_non_exhaustive()
    }
}

/// The connections, and the lists that let a turn visit only those with something to do.
#[derive(Debug)]
pub struct Connections {
    sizes: Sizes,
    table: SlotMap<ConnectionId, Connection>,
    turn: u64,
    fanned_out_bytes: u64,
    due: Vec<ConnectionId>,
    throttled: Vec<ConnectionId>,
    touched: Vec<ConnectionId>,
    orders: Vec<(ConnectionId, Order)>,
    /// Output buffers. An idle connection has none of its own.
    spare_buffers: Vec<Vec<u8>>,
    spare_bytes: usize,
}

impl Connections {
    pub fn new(sizes: Sizes) -> Self {
        Self {
            sizes,
            table: SlotMap::with_key(),
            turn: 0,
            fanned_out_bytes: 0,
            due: Vec::new(),
            throttled: Vec::new(),
            touched: Vec::new(),
            orders: Vec::new(),
            spare_buffers: Vec::new(),
            spare_bytes: 0,
        }
    }

    pub fn begin_turn(&mut self) {
        self.turn += 1;
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// Runs up with all that publishes cause, so that a publisher can be charged for its fan-out.
    #[inline]
    pub fn fanned_out_bytes(&self) -> u64 {
        self.fanned_out_bytes
    }

    #[inline]
    pub fn count_fan_out(&mut self, bytes: usize) {
        self.fanned_out_bytes += bytes as u64;
    }

    pub fn ids(&self) -> Vec<ConnectionId> {
        self.table.keys().collect()
    }

    #[inline]
    pub fn get(&self, id: ConnectionId) -> Option<&Connection> {
        self.table.get(id)
    }

    #[inline]
    pub fn get_mut(&mut self, id: ConnectionId) -> Option<&mut Connection> {
        self.table.get_mut(id)
    }

    /// Ends a connection's wait.
    pub fn reopen(&mut self, id: ConnectionId) {
        self.table[id].gate = Gate::Due;
        self.due.push(id);
    }

    pub fn throttle(&mut self, id: ConnectionId, throttle: Throttle) {
        let before = std::mem::replace(&mut self.table[id].gate, Gate::Throttled(throttle));
        self.throttled.push(id);
        if throttle == Throttle::Space && !matches!(before, Gate::Throttled(_)) {
            self.speak(id, |session, out| session.blocked(Some("low on disk"), out));
        }
    }

    /// Ends a publisher's pause.
    pub fn release(&mut self, id: ConnectionId) {
        if matches!(self.table[id].gate, Gate::Throttled(Throttle::Space)) {
            self.speak(id, |session, out| session.blocked(None, out));
        }
        self.reopen(id);
    }

    pub fn take_throttled(&mut self) -> Vec<ConnectionId> {
        std::mem::take(&mut self.throttled)
    }

    pub fn has_due(&self) -> bool {
        !self.due.is_empty()
    }

    /// Whether any connection has input that only the broker keeps it from getting through.
    pub fn has_unread_input(&self) -> bool {
        self.has_due() || !self.throttled.is_empty()
    }
}

impl Index<ConnectionId> for Connections {
    type Output = Connection;

    #[inline]
    fn index(&self, id: ConnectionId) -> &Connection {
        &self.table[id]
    }
}

impl IndexMut<ConnectionId> for Connections {
    #[inline]
    fn index_mut(&mut self, id: ConnectionId) -> &mut Connection {
        &mut self.table[id]
    }
}
