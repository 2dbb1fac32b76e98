//! The API's paths and bodies, which the command line shares.

mod answers;
mod requests;

use trifurca_model::Kind;

pub use self::answers::*;
pub use self::requests::*;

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
