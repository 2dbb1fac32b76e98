//! ListGroups: names the groups, or those in certain states.

use trifurca_model::{GroupReply, GroupRequest, GroupState, Reply, Request};

use super::{read_names, state_name};
use crate::api::{Action, Answer, Api, Call, THROTTLE_MS};
use crate::codec::{Decoder, Encoder};
use crate::{DecodeError, ErrorCode};

pub(crate) const API: Api =
    Api { key: 16, name: "ListGroups", versions: 0..=5, flexible_from: 3, handle };

/// Kafka's name for the kind of group whose members join and sync.
const GROUP_TYPE: &str = "classic";

/// The names that are wanted, in any case. None at all lets everything pass.
#[derive(Debug, Default)]
struct Filter(Vec<String>);

impl Filter {
    fn read(request: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        Ok(Self(read_names(request)?.into_iter().map(|name| name.trim().into()).collect()))
    }

    fn passes(&self, name: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|wanted| wanted.eq_ignore_ascii_case(name))
    }
}

#[derive(Debug)]
struct Listing {
    /// The states whose groups are wanted.
    states: Vec<GroupState>,
}

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let (version, request) = (call.version, &mut call.request);
    let states = if version >= 4 { Filter::read(request)? } else { Filter::default() };
    let types = if version >= 5 { Filter::read(request)? } else { Filter::default() };
    request.tags()?;
    let is_wanted = |&state: &_| states.passes(state_name(state)) && types.passes(GROUP_TYPE);
    let states = GroupState::ALL.into_iter().filter(is_wanted).collect();
    Ok(Action::Ask(Request::Group(GroupRequest::List), Box::new(Listing { states })))
}

impl Answer for Listing {
    fn write(self: Box<Self>, reply: Reply, version: i16, response: &mut Encoder<'_>) {
        let Reply::Group(GroupReply::Listed(mut groups)) = reply else {
            unreachable!("a listing of groups got {reply:?}")
        };
        groups.retain(|group| self.states.contains(&group.state));
        if version >= 1 {
            response.i32(THROTTLE_MS);
        }
        response.error_code(ErrorCode::NONE);
        response.array(groups.len());
        for group in groups {
            response.string(&group.name);
            response.string(&group.protocol_type);
            if version >= 4 {
                response.string(state_name(group.state));
            }
            if version >= 5 {
                response.string(GROUP_TYPE);
            }
            response.tags();
        }
        response.tags();
    }
}
