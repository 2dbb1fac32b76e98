//! The contract between the engine and a protocol.

use crate::{
    Appended, Command, ConsumerId, Delivery, Dialect, Lease, LogError, Outcome, PublishId, Receipt,
    RecordPlace, Refusal, Reply,
};

/// The server side of one connection, without I/O: bytes in, bytes and [`Command`]s out.
///
/// Every method that takes `out` appends whole frames for the client to it. The provided methods
/// answer commands that a protocol may never issue.
pub trait Session {
    /// Reads at most one command's worth from the start of `input`.
    ///
    /// The engine calls this again, with what was not consumed, until a step neither consumes
    /// nor commands. It calls it with no input too, and after each reply,
    /// so a session can give several commands for one frame. A frame is consumed whole or not at
    /// all, and one that claims to be too large is refused from its header.
    ///
    /// # Errors
    ///
    /// The connection must close. The protocol's own error is in `out` already.
    fn receive<'a>(
        &mut self,
        input: &'a [u8],
        scratch: &'a mut Scratch,
        out: &mut Vec<u8>,
    ) -> Result<Step<'a>, Violation>;

    /// Whether it takes no input until more of its appends have ended. The engine stops the
    /// socket meanwhile, where it would read on for a session that only lacks bytes.
    fn is_blocked(&self) -> bool {
        false
    }

    /// The memory that it needs for what its client has begun to send, with `input` not consumed.
    fn footprint(&self, _input: &[u8]) -> Footprint {
        Footprint::default()
    }

    /// Takes the answer to the [`Command::Request`] that is open.
    ///
    /// # Errors
    ///
    /// As for [`receive`](Self::receive).
    fn reply(&mut self, reply: Result<Reply, Refusal>, out: &mut Vec<u8>) -> Result<(), Violation>;

    /// Takes a publish's outcome. Outcomes come in the order of the connection's publishes.
    ///
    /// # Errors
    ///
    /// The protocol has no way to tell of this outcome, so the connection must close.
    fn published(
        &mut self,
        _receipt: Receipt,
        _outcome: Outcome,
        _out: &mut Vec<u8>,
    ) -> Result<(), Violation> {
        unreachable!("this protocol publishes nothing");
    }

    /// An id is free, and `was_held` until now. What this writes is sent only when that is synced.
    fn released(&mut self, _id: PublishId, _was_held: bool, _out: &mut Vec<u8>) {
        unreachable!("this protocol publishes nothing exactly once");
    }

    /// The command that it has just given names an exchange that is missing or internal, a topic
    /// of the broker's own, or a topic that its client may not publish to.
    ///
    /// True means that the client has been told, so nothing is routed and no outcome follows.
    /// Otherwise a missing exchange's topic is like any other, an internal one's is unroutable, and
    /// a forbidden one's outcome is [`Outcome::Denied`].
    fn turned_away(&mut self, _refusal: &Refusal, _out: &mut Vec<u8>) -> bool {
        false
    }

    /// The broker has stopped reading what this client publishes, for the `reason` given, or with
    /// none has started again. The two alternate.
    fn blocked(&mut self, _reason: Option<&str>, _out: &mut Vec<u8>) {}

    /// Takes the place of an appended batch, once it is synced. These come in any order.
    fn appended(&mut self, _receipt: Receipt, _at: Result<Appended, LogError>, _out: &mut Vec<u8>) {
        unreachable!("this protocol appends nothing");
    }

    /// Whether a limit that consumers share has room for one more lease to `consumer`.
    ///
    /// Each consumer's own window is the engine's to keep. While this is false the engine holds
    /// that consumer's messages, and it asks again after it has fed the session more input.
    fn has_room(&self, _consumer: ConsumerId) -> bool {
        true
    }

    /// Which of those limits `consumer` is under. All that are under one have room, or none has.
    fn limit_of(&self, _consumer: ConsumerId) -> u16 {
        0
    }

    /// Writes a message, and tells whether it did. False means that the client could never take
    /// this message: the engine discards it, or leaves it in a named queue and ends the consumer.
    fn deliver(&mut self, _delivery: &Delivery<'_>, _out: &mut Vec<u8>) -> bool {
        unreachable!("this protocol attaches no consumers");
    }

    /// As [`deliver`](Self::deliver), for a stream's record, whose place the client is told. One
    /// that the client could never take is passed over.
    fn deliver_record(
        &mut self,
        _delivery: &Delivery<'_>,
        _place: RecordPlace,
        _out: &mut Vec<u8>,
    ) -> bool {
        unreachable!("this protocol attaches no consumers");
    }

    /// What [`deliver`](Self::deliver) writes for a message with no lease, if that is the same for
    /// other sessions. A message that fans out is then encoded once, and copied for the rest.
    fn layout(&self) -> Option<Layout> {
        None
    }

    /// The broker has ended `consumer`, for a `reason` that the client may be told.
    ///
    /// # Errors
    ///
    /// The protocol cannot go on without it, so the connection must close.
    fn cancelled(
        &mut self,
        _consumer: ConsumerId,
        _reason: &str,
        _out: &mut Vec<u8>,
    ) -> Result<(), Violation> {
        unreachable!("this protocol attaches no consumers");
    }

    /// A lease has outlasted its ack timeout. If the session still has it, it ends whatever holds
    /// it, for a `reason` that the client may be told. The engine calls
    /// [`receive`](Self::receive) soon after, for the commands that this gives rise to.
    ///
    /// # Errors
    ///
    /// It is the connection that must end.
    fn overdue(
        &mut self,
        _lease: Lease,
        _reason: &str,
        _out: &mut Vec<u8>,
    ) -> Result<(), Violation> {
        unreachable!("this protocol attaches no consumers");
    }

    /// Writes what was held back to be merged, such as confirms. Called before output is sent.
    fn flush(&mut self, _out: &mut Vec<u8>) {}

    /// The timing that has been agreed. The engine reads it again after each reply.
    fn liveness(&self) -> Liveness;

    /// The connection may be idle, so this frees what it needs only while messages flow.
    fn rest(&mut self) {}

    /// Writes a heartbeat.
    fn heartbeat(&mut self, _out: &mut Vec<u8>) {}

    /// Tells the client, if the protocol can, why the broker is closing the connection.
    fn close(&mut self, _reason: CloseReason, _out: &mut Vec<u8>) {}

    /// What the client session's next connection gets in [`Reply::Session`].
    fn memo(&self) -> u32 {
        0
    }

    /// Gives up every lease that has not been handed to the engine in a [`Command::Settle`].
    /// Called once, when the connection has ended.
    fn take_leases(&mut self) -> Vec<Lease> {
        Vec::new()
    }
}

/// Stands for all that shapes a session's deliveries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout(pub Dialect, pub u64);

/// What one call of [`Session::receive`] did.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Step<'a> {
    /// How many bytes of the input are done with.
    pub consumed: usize,
    /// What the engine should do now.
    pub command: Option<Command<'a>>,
}

/// What a client's unfinished messages take up, and will by the time that they are whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    /// How long the input may have to get before the session consumes it.
    pub frame_bytes: usize,
    /// What the session has consumed, and keeps until more has come.
    pub held_bytes: usize,
    /// How much more of that has been announced.
    pub announced_bytes: usize,
}

impl Footprint {
    /// All of it.
    pub fn total_bytes(self) -> usize {
        self.frame_bytes + self.held_bytes + self.announced_bytes
    }
}

/// Buffers that a command can borrow when its bytes do not lie in the input as they are.
///
/// A shard has one set for all its connections, so nothing in it lasts to the next call.
#[derive(Debug, Default)]
pub struct Scratch {
    /// For a topic.
    pub topic: Vec<u8>,
    /// For metadata.
    pub metadata: Vec<u8>,
    /// For a payload, or inflated records.
    pub payload: Vec<u8>,
}

/// Why a session ended its connection: one line for the log, with clients' text escaped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Violation(pub String);

/// How each side shows that it is still there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Liveness {
    /// Close after receiving nothing for this long.
    pub silence_limit_ms: Option<u32>,
    /// Send a heartbeat after sending nothing for this long.
    pub heartbeat_ms: Option<u32>,
}

/// Why the broker closes a connection that broke no rule of its protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CloseReason {
    /// The broker is stopping.
    ShuttingDown,
    /// The client was silent for too long.
    Silent,
    /// Another connection has opened the same client session.
    TakenOver,
    /// Its user is gone, or may no longer do what the connection is doing.
    Revoked,
    /// An administrator has asked for it.
    Evicted,
    /// The broker cannot spare the memory that it takes.
    OverBudget(Excess),
}

/// How a connection has run into the memory budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excess {
    /// It has begun to send more than could ever fit.
    TooLarge,
    /// It has left a message unfinished, and others need the room.
    Unfinished,
    /// It is not reading, and others need the room.
    Unread,
}

impl Excess {
    /// For the client and the log.
    pub fn reason(self) -> &'static str {
        match self {
            Self::TooLarge => "a message or transaction is too large for the memory budget",
            Self::Unfinished => "memory is short, and a message was left unfinished",
            Self::Unread => "memory is short, and the client is not reading",
        }
    }
}
