//! Identifiers, each a type of its own so that they cannot be mixed up.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(
            Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
        )]
        #[serde(transparent)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

id! {
    /// A namespace. Part of every routing key and stored record.
    NamespaceId(u32)
}

id! {
    /// A queue, subscription, stream or client session. Never reused, also across restarts.
    DestinationId(u64)
}

id! {
    /// A consumer within its connection, which never reuses the number.
    ConsumerId(u32)
}

id! {
    /// A shard, counted from zero.
    ShardId(u16)
}

id! {
    /// A record's place in a partition, counted from zero.
    #[derive(JsonSchema)]
    Offset(u64)
}

id! {
    /// A client's number for a message that is to be published exactly once.
    PublishId(u16)
}

impl NamespaceId {
    /// The id of [`crate::DEFAULT_NAMESPACE`].
    pub const DEFAULT: Self = Self(0);
}

impl ConsumerId {
    /// Receives what matches the filters of the connection's own client session.
    pub const SESSION: Self = Self(0);
}

impl ShardId {
    /// The shard's place in a per-shard table.
    pub fn index(self) -> usize {
        self.0.into()
    }
}
