//! The API's paths and bodies, which the command line shares.

mod access;
mod answers;
mod clients;
mod messages;
mod requests;
mod status;

use trifurca_model::Kind;

pub use self::access::*;
pub use self::answers::*;
pub use self::clients::*;
pub use self::messages::*;
pub use self::requests::*;
pub use self::status::*;

/// The most items in one [`Page`].
pub const PAGE_ITEMS: usize = 1000;

/// The path segment that consumer groups lie under.
pub const GROUPS: &str = "groups";

/// The path segment that destinations of `kind` lie under.
pub fn collection(kind: Kind) -> &'static str {
    match kind {
        Kind::Queue => "queues",
        Kind::Subscription => "subscriptions",
        Kind::Stream => "streams",
        Kind::Exchange => "exchanges",
        Kind::ReplayLog => "replay-log",
    }
}
