//! CreateTopics: creates streams with the partitions and configs that a client asks for.

use trifurca_model::{
    Definition, IfExists, Kind, RefusalKind, Request, StreamSettings, TopicDefaults, limits,
};

use super::{
    Job, Outcome, assigned_elsewhere, change, check_name, for_each, misassigned, read_replicas,
    respond, warning, write_outcome,
};
use crate::api::plan::Plan;
use crate::api::{Action, Api, Call, THROTTLE_MS};
use crate::codec::{Decoder, Encoder};
use crate::configs::{Edit, Edited, Topic};
use crate::rejection::Rejection;
use crate::{DecodeError, ErrorCode};

pub(super) const API: Api =
    Api { key: 19, name: "CreateTopics", versions: 0..=6, flexible_from: 5, handle };

/// A number of partitions or replicas that is left to the broker.
const UNSET: i32 = -1;

struct Wanted {
    partitions: i32,
    replicas: i32,
    /// Partitions by index, and whether each is assigned to this broker alone.
    assignments: Vec<(i32, bool)>,
    configs: Vec<Edit>,
}

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let (version, defaults) = (call.version, call.cluster.topics);
    let topics = call.request.structures(read_topic)?;
    let _timeout_ms = call.request.i32()?;
    let is_dry_run = version >= 1 && call.request.bool()?;

    let plan =
        for_each(topics, |name, wanted| create(Topic { name, defaults }, wanted, is_dry_run));
    respond(plan, move |topics, response| {
        if version >= 2 {
            response.i32(THROTTLE_MS);
        }
        response.structures(&topics, |response, (name, outcome)| {
            response.string(name);
            write_outcome(outcome, version >= 1, response);
            if version >= 5 {
                write_created(
                    name,
                    defaults,
                    outcome.as_ref().ok().map(|it| &it.settings),
                    response,
                );
            }
        });
        response.tags();
        let created = topics.iter().filter(|_| !is_dry_run);
        warning(created.filter_map(|(name, it)| Some((&**name, &*it.as_ref().ok()?.caveats))))
    })
}

fn read_topic(request: &mut Decoder<'_>) -> Result<(String, Wanted), DecodeError> {
    let name = request.string()?.into();
    let wanted = Wanted {
        partitions: request.i32()?,
        replicas: request.i16()?.into(),
        assignments: request.structures(|it| Ok((it.i32()?, read_replicas(it)?)))?,
        configs: request.structures(|it| Ok(Edit::to(it.string()?, it.nullable_string()?)))?,
    };
    Ok((name, wanted))
}

fn create(topic: Topic<'_>, mut wanted: Wanted, is_dry_run: bool) -> Outcome<Job<Edited>> {
    check_name(topic.name)?;
    let partitions = wanted.count_partitions()?;
    let mut edited = topic.create(wanted.configs)?;
    edited.settings.partitions = partitions.unwrap_or(edited.settings.partitions);
    match wanted.replicas {
        UNSET | 1 => {}
        count @ 2.. => edited
            .caveats
            .insert(0, format!("replication factor {count}, but there is one copy of the data")),
        count => {
            let reason = format!("a replication factor is at least 1, not {count}");
            return Err(Rejection::new(ErrorCode::INVALID_REPLICATION_FACTOR, reason));
        }
    }
    let definition = Definition::kafka_topic(topic.name, edited.settings.clone())?;
    if !is_dry_run {
        return Ok(change(Request::Create(definition, IfExists::Refuse), edited));
    }
    let name = definition.name;
    Ok(Plan::ask(Request::Show(Kind::Stream, name.clone())).map(move |found| match found {
        Ok(_) => {
            let reason = format!("stream {name:?} exists already");
            Err(Rejection::new(ErrorCode::TOPIC_ALREADY_EXISTS, reason))
        }
        Err(refusal) if refusal.kind == RefusalKind::NotFound => Ok(edited),
        Err(refusal) => Err(refusal.into()),
    }))
}

impl Wanted {
    /// None leaves it to the broker.
    fn count_partitions(&mut self) -> Outcome<Option<u32>> {
        self.assignments.sort_unstable();
        let count = match (self.assignments.len() as i32, self.partitions, self.replicas) {
            (0, UNSET, _) => return Ok(None),
            (0, count, _) | (count, UNSET, UNSET) => count,
            _ => {
                let reason = "with an assignment, the partitions and the replication factor are -1";
                return Err(Rejection::new(ErrorCode::INVALID_REQUEST, reason));
            }
        };
        if self.assignments.iter().zip(0..).any(|(&(index, _), place)| index != place) {
            return Err(misassigned("an assignment names each partition once, counting from 0"));
        }
        if self.assignments.iter().any(|&(_, is_here)| !is_here) {
            return Err(assigned_elsewhere());
        }
        check_partitions(count).map(Some)
    }
}

pub(super) fn check_partitions(count: i32) -> Outcome<u32> {
    count.try_into().ok().filter(|it| (1..=limits::PARTITIONS).contains(it)).ok_or_else(|| {
        let reason = format!("a topic has 1 to {} partitions, not {count}", limits::PARTITIONS);
        Rejection::new(ErrorCode::INVALID_PARTITIONS, reason)
    })
}

fn write_created(
    name: &str,
    defaults: TopicDefaults,
    settings: Option<&StreamSettings>,
    response: &mut Encoder<'_>,
) {
    response.i32(settings.map_or(-1, |it| it.partitions.cast_signed()));
    response.i16(settings.map_or(-1, |_| 1)); // replication factor
    let configs = settings.into_iter().flat_map(|it| Topic { name, defaults }.describe(it));
    response.structures(configs.collect::<Vec<_>>(), |response, entry| {
        response.string(entry.name);
        response.string(entry.value());
        response.bool(false); // read-only
        response.i8(entry.source() as i8);
        response.bool(false); // sensitive
    });
}
