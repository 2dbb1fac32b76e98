//! Judging what a connection asks about destinations and groups.

use trifurca_model::{
    Definition, GroupAction, GroupError, GroupRequest, Kind, Refusal, Request, Resource, Source,
    Topic, dotted,
};

use super::messages::whole;
use super::wiring::area_of;
use crate::access::Judge;
use crate::catalog::not_found;
use crate::ids::ConnectionId;
use crate::shard::Shard;
use crate::shard::tasks::Requester;

pub const STREAM: Resource = Resource::Destination(Kind::Stream);
const QUEUE: Resource = Resource::Destination(Kind::Queue);

#[derive(Clone, Copy, Debug)]
pub enum Verb {
    Consume,
    Manage,
}

impl Shard {
    pub(in crate::shard) fn judge_request(
        &mut self,
        id: ConnectionId,
        request: &Request,
    ) -> Result<(), Refusal> {
        self.rule(Requester::Connection(id), |shard, judge| shard.check_request(judge, request))
    }

    /// For a request whose parts are judged one by one.
    pub(in crate::shard) fn permit(
        &mut self,
        requester: Requester,
        verb: Verb,
        resource: Resource,
        name: &str,
    ) -> Result<(), Refusal> {
        self.rule(requester, |shard, judge| shard.check(judge, verb, resource, name))
    }

    pub(in crate::shard) fn judge_group_action(
        &mut self,
        requester: Requester,
        group: &str,
        action: &GroupAction,
    ) -> Result<(), GroupError> {
        let is_managing = matches!(
            action,
            GroupAction::Describe | GroupAction::Delete | GroupAction::DeleteOffsets(_)
        );
        if is_managing
            && self.judge_of(requester).is_some_and(|it| it.may_manage(Resource::Group, group))
        {
            return Ok(());
        }
        self.permit(requester, Verb::Consume, Resource::Group, group)
            .map_err(|_| GroupError::Denied)?;
        let streams: Vec<_> = match action {
            GroupAction::Commit(_, offsets) => offsets.iter().map(|it| &it.0.stream).collect(),
            GroupAction::FetchOffsets(streams) => {
                streams.iter().flatten().map(|it| &it.0).collect()
            }
            GroupAction::DeleteOffsets(partitions) => {
                partitions.iter().map(|it| &it.stream).collect()
            }
            _ => Vec::new(),
        };
        let permit = |stream: &String| self.permit(requester, Verb::Consume, STREAM, stream);
        streams.into_iter().try_for_each(permit).map_err(|_| GroupError::StreamDenied)
    }

    /// Whether a requester may learn that something exists: it has some right that concerns it.
    pub(in crate::shard) fn may_see(
        &self,
        requester: Requester,
        resource: Resource,
        name: &str,
    ) -> bool {
        self.judge_of(requester).is_none_or(|judge| self.is_visible(judge, resource, name))
    }

    pub(in crate::shard) fn judge_sight(
        &mut self,
        requester: Requester,
        resource: Resource,
        name: &str,
    ) -> Result<(), Refusal> {
        self.rule(requester, |shard, judge| shard.check_sight(judge, resource, name))
    }

    pub(in crate::shard) fn judge_creation(
        &mut self,
        requester: Requester,
        definition: &Definition,
    ) -> Result<(), Refusal> {
        self.rule(requester, |shard, judge| shard.check_creation(judge, definition))
    }

    pub(super) fn check_source(&self, judge: Judge<'_>, source: &Source) -> Result<(), Refusal> {
        let (kind, name) = match source {
            Source::Queue(name) => (Kind::Queue, name),
            Source::Subscription(name) => (Kind::Subscription, name),
            Source::Stream(name) => (Kind::Stream, name),
            Source::Filter(_) | Source::Shared(_) => return Ok(()),
        };
        self.check(judge, Verb::Consume, Resource::Destination(kind), name)
    }

    fn check_request(&self, judge: Judge<'_>, request: &Request) -> Result<(), Refusal> {
        let manage =
            |kind, name| self.check(judge, Verb::Manage, Resource::Destination(kind), name);
        let queue_named = |name| self.catalog.named(judge.namespace, Kind::Queue, name);
        match request {
            Request::Consume(consume) => self.check_source(judge, &consume.source),
            Request::Get { queue } | Request::Peek { queue, .. } => {
                self.check(judge, Verb::Consume, QUEUE, queue)
            }
            Request::Create(definition, _) => self.check_creation(judge, definition),
            Request::Bind { kind, name, is_wanted: false, .. }
            | Request::Delete { kind, name, .. } => manage(*kind, name),
            Request::Purge { queue } | Request::CancelReplay { queue } => {
                manage(Kind::Queue, queue)
            }
            Request::AlterStream { name, .. } => manage(Kind::Stream, name),
            Request::Bind { kind, name, binding, .. } => {
                manage(*kind, name)?;
                self.check_binding(judge, binding)?;
                if *kind == Kind::Exchange { self.check_feeding(judge, name) } else { Ok(()) }
            }
            Request::Aim { queue, filter, .. } => {
                self.check(judge, Verb::Consume, QUEUE, queue)?;
                match queue_named(queue) {
                    Some(entry) if entry.definition.filters.contains(filter) => Ok(()),
                    Some(entry) if entry.is_topic_endpoint() => whole(judge, filter),
                    _ => manage(Kind::Queue, queue).and_then(|()| whole(judge, filter)),
                }
            }
            Request::Replay(replay) => {
                self.check(judge, Verb::Consume, QUEUE, &replay.queue)?;
                match (&replay.stream, queue_named(&replay.queue)) {
                    (Some(stream), _) => self.check(judge, Verb::Consume, STREAM, stream),
                    (None, Some(queue)) => self.check_intake(judge, queue),
                    (None, None) => Err(not_found(Kind::Queue, &replay.queue)),
                }
            }
            Request::Show(kind, name) => {
                self.check_sight(judge, Resource::Destination(*kind), name)
            }
            // These are judged as they are carried out, or ask for nothing that a rule governs.
            Request::Login(_)
            | Request::OpenSession(_)
            | Request::Subscribe(_)
            | Request::Unsubscribe(_)
            | Request::Cancel { .. }
            | Request::Commit(..)
            | Request::List(_)
            | Request::Status
            | Request::FindStreams { .. }
            | Request::NewProducerId
            | Request::Fetch(_)
            | Request::Seek(_)
            | Request::Trim(_)
            | Request::Group(GroupRequest::Act(_) | GroupRequest::List) => Ok(()),
            Request::Rebind { .. }
            | Request::Configure(..)
            | Request::Redrive { .. }
            | Request::Group(_)
            | Request::Admin(_) => Err(judge.denial("do what only the admin API does")),
        }
    }

    pub(super) fn check(
        &self,
        judge: Judge<'_>,
        verb: Verb,
        resource: Resource,
        name: &str,
    ) -> Result<(), Refusal> {
        let is_own = || {
            let queue = self.catalog.named(judge.namespace, Kind::Queue, name);
            resource == QUEUE
                && queue.and_then(|it| it.creator.as_deref()).is_some_and(|it| judge.is(it))
        };
        match verb {
            Verb::Consume if !judge.may_consume(resource, name) && !is_own() => {
                Err(denial(judge, "consume", resource, name))
            }
            Verb::Manage if !judge.may_manage(resource, name) && !is_own() => {
                Err(denial(judge, "manage", resource, name))
            }
            _ => Ok(()),
        }
    }

    fn check_sight(&self, judge: Judge<'_>, resource: Resource, name: &str) -> Result<(), Refusal> {
        let is_visible = self.is_visible(judge, resource, name);
        is_visible.then_some(()).ok_or_else(|| denial(judge, "use", resource, name))
    }

    fn is_visible(&self, judge: Judge<'_>, resource: Resource, name: &str) -> bool {
        let mut buffer = Vec::new();
        [Verb::Consume, Verb::Manage]
            .iter()
            .any(|&verb| self.check(judge, verb, resource, name).is_ok())
            || match resource {
                QUEUE => judge.may_publish(Topic::of_queue(name.as_bytes(), &mut buffer)),
                STREAM => {
                    judge.may_publish(Topic::of_queue(name.as_bytes(), &mut buffer))
                        || dotted::key_to_topic(name.as_bytes(), &mut buffer)
                            .is_ok_and(|it| judge.may_publish(it))
                }
                Resource::Destination(Kind::Exchange) => {
                    judge.has_business_in(&area_of(name, &mut buffer))
                }
                Resource::Destination(_) | Resource::Group => false,
            }
    }
}

fn denial(judge: Judge<'_>, verb: &str, resource: Resource, name: &str) -> Refusal {
    match resource {
        Resource::Destination(kind) => judge.denial(format_args!("{verb} {kind} {name:?}")),
        Resource::Group => judge.denial(format_args!("use group {name:?}")),
    }
}
