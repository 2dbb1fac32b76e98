//! What the config APIs address, and the altering that two of them share.

use std::collections::BTreeSet;
use std::sync::Arc;

use trifurca_model::{Request, TopicDefaults};

use super::{Job, Outcome, change, for_each, respond, settings_of, warning, write_outcome};
use crate::api::plan::Plan;
use crate::api::{Action, Call, NODE_ID, THROTTLE_MS};
use crate::codec::{Decoder, Encoder};
use crate::configs::{Edit, Edited, Topic};
use crate::rejection::{Rejection, clipped};
use crate::{DecodeError, ErrorCode};

/// Something that has configs, as a client names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Resource {
    type_id: i8,
    pub name: String,
}

pub(super) enum Subject {
    Topic,
    Broker,
    /// What has been set for all brokers while they run, which is nothing.
    AllBrokers,
}

impl Resource {
    pub fn read(request: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        Ok(Self { type_id: request.i8()?, name: request.string()?.into() })
    }

    pub fn write<T>(&self, outcome: &Outcome<T>, response: &mut Encoder<'_>) {
        write_outcome(outcome, true, response);
        response.i8(self.type_id);
        response.string(&self.name);
    }

    pub fn subject(&self) -> Outcome<Subject> {
        const TOPIC: i8 = 2;
        const BROKER: i8 = 4;
        Err(bad_request(match (self.type_id, &*self.name) {
            (TOPIC, _) => return Ok(Subject::Topic),
            (BROKER, "") => return Ok(Subject::AllBrokers),
            (BROKER, id) if id == NODE_ID.to_string() => return Ok(Subject::Broker),
            (BROKER, id) => format!("the only broker is {NODE_ID}, not {:?}", clipped(id)),
            (other, _) => format!("resource type {other} has no configs; topics and brokers do"),
        }))
    }
}

/// What becomes of the configs that a request does not name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Others {
    Stay,
    AreUnset,
}

/// Serves a request to alter configs, each of which `read_edit` reads.
pub(super) fn alter<'a>(
    call: &mut Call<'a, '_>,
    others: Others,
    read_edit: fn(&mut Decoder<'_>) -> Result<Outcome<Edit>, DecodeError>,
) -> Result<Action<'a>, DecodeError> {
    let resources =
        call.request.structures(|it| Ok((Resource::read(it)?, it.structures(read_edit)?)))?;
    let (is_dry_run, defaults) = (call.request.bool()?, call.cluster.topics);

    let plan = for_each(resources, |resource, edits| {
        let edits: Vec<_> = edits.into_iter().collect::<Outcome<_>>()?;
        let mut names = BTreeSet::new();
        if let Some(edit) = edits.iter().find(|edit| !names.insert(&edit.name)) {
            return Err(bad_request(format!("config {:?} is named twice", clipped(&edit.name))));
        }
        match (resource.subject()?, edits.first()) {
            (Subject::Topic, _) => alter_topic(&resource.name, defaults, others, edits, is_dry_run),
            (_, None) => Ok(Plan::Done(Ok(Vec::new()))),
            (_, Some(Edit { name, .. })) => {
                let name = clipped(name);
                let reason = format!("broker config {name:?} cannot be set while the broker runs");
                Err(Rejection::new(ErrorCode::INVALID_CONFIG, reason))
            }
        }
    });
    respond(plan, |resources, response| {
        response.i32(THROTTLE_MS);
        response.structures(&resources, |response, (it, outcome)| it.write(outcome, response));
        response.tags();
        warning(resources.iter().filter_map(|(it, done)| Some((&*it.name, done.as_deref().ok()?))))
    })
}

/// Yields the caveats of what has been set.
fn alter_topic(
    name: &str,
    defaults: TopicDefaults,
    others: Others,
    edits: Vec<Edit>,
    is_dry_run: bool,
) -> Outcome<Job<Vec<String>>> {
    let (found, name) = (settings_of(name)?, name.to_owned());
    Ok(found.and_then(move |from| {
        let edits = Edit::unset_all().filter(|_| others == Others::AreUnset).chain(edits).collect();
        let Edited { settings, caveats } =
            Topic { name: &name, defaults }.edit((*from).clone(), edits)?;
        Ok(if is_dry_run {
            Plan::Done(Ok(Vec::new()))
        } else {
            change(Request::AlterStream { name, from, to: Arc::new(settings) }, caveats)
        })
    }))
}

pub(super) fn bad_request(reason: String) -> Rejection {
    Rejection::new(ErrorCode::INVALID_REQUEST, reason)
}
