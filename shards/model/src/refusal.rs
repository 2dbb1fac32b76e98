//! Why the engine did not do what it was asked.

/// The class of a [`Refusal`], which each protocol maps to a code of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalKind {
    /// No such destination or subscription.
    NotFound,
    /// No such namespace.
    UnknownNamespace,
    /// A destination of that kind has the name already.
    AlreadyExists,
    /// The destination is not as the request requires: other settings, not empty, or in use.
    Precondition,
    /// The queue is exclusive to another connection.
    Locked,
    /// The client may not do this: its rules, a reserved name, or an exclusive consumer forbid it.
    Denied,
    /// The user, its namespace or its proof is wrong. The reason does not tell which.
    BadLogin,
    /// The login was not checked, and may be tried again later.
    Busy,
    /// A name or value breaks a rule.
    Invalid,
    /// A bound in [`crate::limits`] or a quota was reached.
    Limit,
}

/// A request that the engine turned down.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct Refusal {
    /// What the protocol's code is chosen from.
    pub kind: RefusalKind,
    /// A sentence for people. Names from clients stand in it quoted and escaped.
    pub reason: String,
}

impl Refusal {
    /// A refusal of `kind`.
    pub fn new(kind: RefusalKind, reason: impl Into<String>) -> Self {
        Self { kind, reason: reason.into() }
    }
}
