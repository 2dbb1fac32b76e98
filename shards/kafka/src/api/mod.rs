//! The table of APIs, and what their handlers have in common.
//!
//! Each API has a file that declares an [`Api`]. Listing that in [`ALL`] both serves and
//! advertises it.

mod admin;
mod api_versions;
pub(crate) mod denial;
pub(crate) mod fetch;
mod groups;
mod header;
pub(crate) mod init_producer_id;
pub(crate) mod list_offsets;
pub(crate) mod metadata;
pub(crate) mod plan;
pub(crate) mod produce;
pub(crate) mod sasl_authenticate;
pub(crate) mod sasl_handshake;
mod topics;

use std::fmt::Debug;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use trifurca_model::{Append, Password, Reply, Request};

use crate::cluster::{Cluster, Node};
use crate::codec::{DecodeError, Decoder, Encoder};
use crate::responses::Ticket;
use groups::find_coordinator;
pub(crate) use header::Header;
use plan::Plan;

/// Every API that is served, but for those of groups and of administration.
const ALL: &[&Api] = &[
    &produce::API,
    &fetch::API,
    &list_offsets::API,
    &metadata::API,
    &api_versions::API,
    &init_producer_id::API,
    &sasl_handshake::API,
    &sasl_authenticate::API,
];

fn all() -> impl Iterator<Item = &'static Api> + Clone {
    ALL.iter().chain(groups::ALL).chain(admin::ALL).copied()
}

/// The id of the only broker.
pub(crate) const NODE_ID: i32 = 0;

const CLUSTER_ID: &str = "trifurca";

/// Stands for authorized operations that are not reported.
const OPERATIONS_OMITTED: i32 = i32::MIN;

/// No client is throttled.
const THROTTLE_MS: i32 = 0;

/// One kind of request.
#[derive(Debug)]
pub(crate) struct Api {
    pub key: i16,
    pub name: &'static str,
    pub versions: RangeInclusive<i16>,
    /// The first version in the flexible encoding, whether that is served or not.
    pub flexible_from: i16,
    pub handle: for<'a> fn(&mut Call<'a, '_>) -> Result<Action<'a>, DecodeError>,
}

/// What a kind of request comes ahead of, in the life of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Precedes {
    /// The login, or it is part of that.
    Login,
    /// A client's real work. Its handler heeds [`Call::refusal`].
    Work,
    Nothing,
}

impl Api {
    pub fn with_key(key: i16) -> Option<&'static Self> {
        all().find(|api| api.key == key)
    }

    pub fn precedes(&self) -> Precedes {
        let is_among = |apis: [&Self; 3]| apis.iter().any(|api| api.key == self.key);
        if is_among([&api_versions::API, &sasl_handshake::API, &sasl_authenticate::API]) {
            Precedes::Login
        } else if is_among([&metadata::API, &init_producer_id::API, &find_coordinator::API]) {
            Precedes::Work
        } else {
            Precedes::Nothing
        }
    }
}

/// What a handler works with. Both headers have been dealt with.
#[derive(Debug)]
pub(crate) struct Call<'a, 's> {
    pub version: i16,
    pub request: Decoder<'a>,
    pub response: Encoder<'s>,
    pub cluster: &'s Cluster,
    pub node: &'s Node,
    /// What the client calls itself, which need not be text.
    pub client_id: &'a [u8],
    pub peer: IpAddr,
    /// Why the client may do nothing, if its login was refused.
    pub refusal: Option<&'s str>,
    /// Makes the receipts for this response.
    pub ticket: Ticket,
    /// Room for inflated records.
    pub inflated: &'s mut Vec<u8>,
    /// A line for the log.
    pub warning: &'s mut Option<String>,
}

/// How a request goes on after its handler.
#[derive(Debug)]
pub(crate) enum Action<'a> {
    /// The response is written.
    Respond,
    /// The response is to be written from the engine's reply.
    Ask(Request, Box<dyn Answer>),
    /// The response is to be written at the plan's end. It deals with refusals itself.
    Follow(Plan<Conclusion>),
    /// The response is written, with a blank for each append. Without `blanks` it is dropped.
    Append { appends: Vec<Append<'a>>, blanks: Option<produce::Blanks> },
    /// The client wants to log in with this.
    Choose { mechanism: &'a str },
    /// It has sent the next part of its login.
    Prove { token: Password },
    /// The response has no place for [`Call::refusal`], so the connection ends.
    Dismiss,
}

/// Writes the body of a response, and may return a line for the log.
pub(crate) type Conclusion = Box<dyn FnOnce(&mut Encoder<'_>) -> Option<String> + Send>;

/// What a handler remembers of a request until the engine replies.
pub(crate) trait Answer: Debug + Send {
    /// Writes the body of the response.
    fn write(self: Box<Self>, reply: Reply, version: i16, response: &mut Encoder<'_>);
}
