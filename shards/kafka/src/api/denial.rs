//! A request that is denied as a whole, which Kafka can only tell item by item.

use trifurca_model::{GroupError, GroupReply, GroupRequest, LogError, Reply, Request};

/// What must be known of a request to deny each of its items, once the engine has taken it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Denial {
    Reads(usize),
    Places(usize),
    Groups(usize),
}

impl Denial {
    /// `None` if `request` has no items.
    pub fn of(request: &Request) -> Option<Self> {
        match request {
            Request::Fetch(fetch) => Some(Self::Reads(fetch.parts.len())),
            Request::Seek(seeks) => Some(Self::Places(seeks.len())),
            Request::Trim(trims) => Some(Self::Places(trims.len())),
            Request::Group(GroupRequest::Act(actions)) => Some(Self::Groups(actions.len())),
            _ => None,
        }
    }

    pub fn reply(self) -> Reply {
        match self {
            Self::Reads(count) => Reply::Fetched(vec![Err(LogError::Denied); count]),
            Self::Places(count) => Reply::Found(vec![Err(LogError::Denied); count]),
            Self::Groups(count) => {
                Reply::Group(GroupReply::Outcomes(vec![Err(GroupError::Denied); count]))
            }
        }
    }
}
