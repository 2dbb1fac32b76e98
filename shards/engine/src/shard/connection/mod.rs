//! A shard's connections: each a protocol session, its buffers and its consumers.

mod buffer;
mod claims;
mod deliveries;
mod greeting;
mod input;
mod output;
mod presence;
mod receipts;
mod report;
mod set_aside;
mod sniff;
mod surplus;
mod table;
mod tunnel;
mod unfinished;
mod unread;

use std::fmt;
use std::net::SocketAddr;
use std::num::NonZeroU64;
use std::sync::Arc;

use trifurca_model::{Command, ConsumerId, Dialect, NamespaceId, Session, ShardId};
use trifurca_tls::Tunnel;
use trifurca_websocket::Frames;

use self::buffer::Buffer;
pub use self::deliveries::{Attachment, Consumer, LastDelivery, Miss};
use self::greeting::Greeting;
use self::input::Spent;
use self::output::Sending;
pub use self::presence::{Ending, Exit, Migrant};
use self::receipts::Receipts;
use self::set_aside::BackedUp;
pub use self::table::Connections;
use self::unfinished::Claim;
use crate::IdMap;
use crate::access::Rights;
use crate::ids::{ClientKey, Pass, TaskKey};
use crate::store::LaneSlot;

/// How many warnings one connection may put in the log.
const WARNINGS: u8 = 10;

/// Whether a connection's input is being read, and if not, why.
#[derive(Debug)]
pub enum Gate {
    Open,
    /// It is listed to be fed at the end of the turn.
    Due,
    /// Also for its turn at a TLS handshake.
    AwaitingReply,
    Throttled(Throttle),
    /// The client is not reading what its requests bring.
    OutputFull,
    /// It waits for the memory to read a large frame.
    InLine,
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
    /// Room among the messages that a lane is to publish.
    Forwards(LaneSlot),
    /// This shard's disk, which is far behind.
    Disk,
    /// Free space on the disk.
    Space,
    /// Its namespace's quota.
    Quota,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Inflow {
    Receiving,
    Paused,
    /// The socket has nothing more to give, though `input` may.
    Ended,
}

/// A shard may have very many that are idle, so what those do not need is boxed.
pub struct Connection {
    pub peer: SocketAddr,
    pub local_port: u16,
    /// Until it has logged in.
    greeting: Option<Box<Greeting>>,
    /// `None` until the first bytes have told.
    dialect: Option<Dialect>,
    tunnel: Option<Box<Tunnel>>,
    websocket: Option<Box<Frames>>,
    session: Box<dyn Session + Send>,
    namespace: NamespaceId,
    pub user: Option<Arc<str>>,
    /// `None` until the broker has its first user.
    pub rights: Option<Arc<Rights>>,
    /// It has one if it has rights.
    pub pass: Option<Pass>,
    pub gate: Gate,

    inflow: Inflow,
    /// What the session has not consumed. Mostly none: input is parsed where it arrives.
    input: Option<Box<Buffer>>,
    claim: Claim,
    /// What it counts for in [`Connections::unclaimed_bytes`].
    unclaimed_bytes: u32,
    /// What it has published beyond its shard's credit, since it was last paused.
    pub overdrawn_bytes: u16,
    spent: Spent,
    output: Vec<u8>,
    /// Some of `output` may be sent only when this shard's lanes are synced.
    must_hold: bool,
    sending: Sending,
    /// The memory that its send takes up.
    sending_bytes: u32,
    /// What it counts for in [`Connections::output_bytes`].
    output_bytes: u32,
    /// It is listed to be flushed.
    is_touched: bool,
    received_at_ms: u64,
    sent_at_ms: u64,
    /// On the wall clock.
    logged_in_at_s: u32,
    received_bytes: u64,
    sent_bytes: u64,
    /// When its liveness timer is due.
    watched_at_ms: Option<NonZeroU64>,
    warnings: u8,

    receipts: Option<Box<Receipts>>,
    consuming: Option<Box<Consuming>>,
    pub client: Option<ClientKey>,
    /// It has been told that its client session is open.
    pub is_greeted: bool,
    pub last_fetch: Option<TaskKey>,
    /// It has asked for an exclusive queue.
    pub owns_queues: bool,
    /// What it has asked for while the disk is nearly full.
    pub parked: Option<Box<Command<'static>>>,
}

#[derive(Debug, Default)]
pub struct Consuming {
    pub consumers: IdMap<ConsumerId, Consumer>,
    last_id: ConsumerId,
    /// The consumers that wait for room, and those that owe their queue credit.
    backed_up: BackedUp,
    indebted: Vec<ConsumerId>,
    set_aside_bytes: usize,
}

impl Connection {
    fn new(peer: SocketAddr, greeting: Greeting) -> Self {
        let now_ms = greeting.opened_at_ms;
        Self {
            peer,
            local_port: greeting.local.port(),
            greeting: Some(greeting.into()),
            dialect: None,
            tunnel: None,
            websocket: None,
            session: Box::new(sniff::Undecided),
            namespace: NamespaceId::DEFAULT,
            user: None,
            rights: None,
            pass: None,
            gate: Gate::Open,
            inflow: Inflow::Receiving,
            input: None,
            claim: Claim::None,
            unclaimed_bytes: 0,
            overdrawn_bytes: 0,
            spent: Spent::default(),
            output: Vec::new(),
            must_hold: false,
            sending: Sending::No,
            sending_bytes: 0,
            output_bytes: 0,
            is_touched: false,
            received_at_ms: now_ms,
            sent_at_ms: now_ms,
            logged_in_at_s: 0,
            received_bytes: 0,
            sent_bytes: 0,
            watched_at_ms: None,
            warnings: 0,
            receipts: None,
            consuming: None,
            client: None,
            is_greeted: false,
            last_fetch: None,
            owns_queues: false,
            parked: None,
        }
    }

    fn input(&self) -> &[u8] {
        self.input.as_deref().map_or(&[], |input| input)
    }

    fn keep_input(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.input.get_or_insert_default().extend(bytes);
        }
    }

    #[inline]
    pub fn receipts(&mut self) -> &mut Receipts {
        self.receipts.get_or_insert_default()
    }

    /// Frees what it needs only while messages flow.
    pub fn rest(&mut self) {
        self.receipts.take_if(|receipts| receipts.is_empty());
        self.consuming.take_if(|it| it.consumers.is_empty() && it.last_id == ConsumerId::SESSION);
        self.session.rest();
    }

    pub fn has_full_receipts(&self) -> bool {
        self.receipts.as_ref().is_some_and(|receipts| receipts.is_full())
    }

    #[inline]
    pub fn consuming(&mut self) -> &mut Consuming {
        self.consuming.get_or_insert_default()
    }

    #[inline]
    pub fn consumer(&self, id: ConsumerId) -> Option<&Consumer> {
        self.consuming.as_ref()?.consumers.get(&id)
    }

    pub fn consumers(&self) -> impl Iterator<Item = (&ConsumerId, &Consumer)> {
        self.consuming.iter().flat_map(|it| &it.consumers)
    }

    pub fn consumer_count(&self) -> usize {
        self.consuming.as_ref().map_or(0, |it| it.consumers.len())
    }

    #[inline]
    pub fn namespace(&self) -> NamespaceId {
        assert!(self.greeting.is_none(), "a protocol logs in before anything else");
        self.namespace
    }

    #[inline]
    pub fn dialect(&self) -> Dialect {
        self.dialect.expect("a consumer has a protocol")
    }

    /// `None` until it has logged in.
    #[inline]
    pub fn entered(&self) -> Option<NamespaceId> {
        self.greeting.is_none().then_some(self.namespace)
    }

    pub fn log_in(&mut self, namespace: NamespaceId, now_ms: u64) {
        (self.greeting, self.namespace) = (None, namespace);
        self.logged_in_at_s = (now_ms / 1000) as u32;
    }

    pub fn greeting(&mut self) -> &mut Greeting {
        self.greeting.as_mut().expect("it has not logged in")
    }

    pub fn tunnel(&self) -> Option<&Tunnel> {
        self.tunnel.as_deref()
    }

    pub fn is_blocked(&self) -> bool {
        self.session.is_blocked()
    }

    /// An id for a consumer that the engine attaches on a client session's behalf.
    pub fn next_consumer_id(&mut self) -> ConsumerId {
        let last = &mut self.consuming().last_id;
        last.0 += 1;
        *last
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

    pub fn protocol(&self) -> &'static str {
        self.dialect.map_or("unknown", Dialect::name)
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

#[inline]
fn saturated(bytes: usize) -> u32 {
    bytes.try_into().unwrap_or(u32::MAX)
}
