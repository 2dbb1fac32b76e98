//! Judging what a client publishes, and what it subscribes to.

use std::iter;

use trifurca_model::{
    DropReason, Filter, LogError, Message, NamespaceId, OpenSession, Refusal, RefusalKind, Source,
    Topic, dotted,
};

use crate::access::{Grant, Judge};
use crate::books::Spot;
use crate::ids::{ClientKey, ConnectionId};
use crate::shard::Shard;

impl Shard {
    /// Judges a publish by its own topic and those in `copies`. One that is denied is logged.
    ///
    /// The route remembers the verdict, so that further messages cost the same whatever the rules.
    #[inline(always)]
    pub(in crate::shard) fn judge_publish(
        &mut self,
        id: ConnectionId,
        message: &Message<'_>,
        copies: &[Vec<u8>],
    ) -> Result<(), Refusal> {
        let connection = &self.connections[id];
        let is_cleared = connection.pass.is_none_or(|pass| {
            let route = self.router.route(&self.catalog, connection.namespace(), message.topic);
            route.cleared.get() == Some(pass) && copies.is_empty()
        });
        if is_cleared { Ok(()) } else { self.judge_publish_in_full(id, message, copies) }
    }

    fn judge_publish_in_full(
        &mut self,
        id: ConnectionId,
        message: &Message<'_>,
        copies: &[Vec<u8>],
    ) -> Result<(), Refusal> {
        let (namespace, pass) = (self.connections[id].namespace(), self.connections[id].pass);
        let has_owners = self.judge(id).is_some_and(|judge| judge.owners.has_topics());
        let relayed =
            if has_owners { self.relayed_topics(namespace, message, copies) } else { Vec::new() };
        let judge = self.judge(id).expect("it has a pass");
        let copies = copies.iter().map(|it| Topic::from_checked(it));
        let Some(topic) = judge.forbidden(iter::once(message.topic).chain(copies), &relayed) else {
            // Where exchanges lead may differ from one message to the next.
            if relayed.is_empty() {
                self.router.route(&self.catalog, namespace, message.topic).cleared.set(pass);
            }
            return Ok(());
        };
        let (refusal, place) = (judge.publish_denial(topic), judge.rights.to_string());
        self.note_denial(id, &refusal);
        let (run, describe) =
            ((DropReason::Denied, Spot::ENTRANCE), || (place, refusal.reason.clone()));
        self.books[namespace].drops.note(run, message, self.now.wall_ms, describe);
        Err(refusal)
    }

    /// The further topics that a message would count for: those that exchanges lead it to, or that
    /// of the stream which it is sent to.
    pub(in crate::shard) fn relayed_topics(
        &mut self,
        namespace: NamespaceId,
        message: &Message<'_>,
        copies: &[Vec<u8>],
    ) -> Vec<Box<[u8]>> {
        if copies.is_empty()
            && !self.router.route(&self.catalog, namespace, message.topic).is_relayed
        {
            return Vec::from_iter(self.stream_behind(namespace, message.topic));
        }
        let mut topics = self.router.plot(&self.catalog, namespace, message, copies).topics;
        let behind = |topic: &_| self.stream_behind(namespace, Topic::from_checked(topic));
        topics.extend(Vec::from_iter(topics.iter().map(|it| &**it).filter_map(behind)));
        topics
    }

    /// The own topic of the stream that stands in for the queue which `topic` sends to.
    pub(super) fn stream_behind(
        &self,
        namespace: NamespaceId,
        topic: Topic<'_>,
    ) -> Option<Box<[u8]>> {
        let name = topic.queue_name()?;
        let is_stream = self.catalog.is_only_a_stream(namespace, str::from_utf8(&name).ok()?);
        let own = dotted::key_to_topic(&name, &mut Vec::new()).ok()?.as_bytes().into();
        is_stream.then_some(own)
    }

    /// A batch is judged as a publish to its stream's own topic.
    pub(in crate::shard) fn judge_produce(
        &mut self,
        id: ConnectionId,
        stream: &str,
    ) -> Result<(), LogError> {
        if self.connections[id].rights.is_none() {
            return Ok(());
        }
        let mut buffer = Vec::new();
        let topic = dotted::key_to_topic(stream.as_bytes(), &mut buffer);
        let message = Message::empty(topic.map_err(|_| LogError::UnknownPartition)?);
        self.judge_publish(id, &message, &[]).map_err(|_| LogError::Denied)
    }

    /// Whether a will may be published, by the rules of today.
    pub(in crate::shard) fn judge_will(&mut self, key: ClientKey, will: &Message<'_>) -> bool {
        let relayed = self.relayed_topics(self.clients[key].namespace, will, &[]);
        let (client, tenants) = (&self.clients[key], &self.catalog.tenants);
        // A session that was opened with no login has none after a restart, but owners still count.
        let judge =
            client.judge(tenants).unwrap_or_else(|| tenants.judge_by_owners(client.namespace));
        let Some(topic) = judge.forbidden([will.topic], &relayed) else { return true };
        let book = &mut self.books[client.namespace];
        book.status.denied += 1;
        let describe = || (format!("the will of {client}"), judge.publish_denial(topic).reason);
        book.drops.note((DropReason::Denied, Spot(client.id.0)), will, self.now.wall_ms, describe);
        false
    }

    /// Checks that a connection may have the session of a client id, and leave its will.
    pub(in crate::shard) fn judge_opening(
        &mut self,
        id: ConnectionId,
        asked: &OpenSession,
    ) -> Result<(), Refusal> {
        let Some(judge) = self.judge(id) else { return Ok(()) };
        let judge = Judge { client_id: Some(&asked.client_id), ..judge };
        let existing = self.clients.named((judge.namespace, &asked.client_id));
        let owner = existing.and_then(|key| self.clients[key].terms.user.as_ref());
        let will = asked.will.as_ref().map(|will| will.message.view().topic);
        let refusal = if owner.is_some_and(|owner| Some(owner) != judge.rights.user.as_ref()) {
            let reason =
                format!("the session of client id {:?} is another user's", asked.client_id);
            Refusal::new(RefusalKind::Denied, reason)
        } else if let Some(topic) = will.filter(|&topic| !judge.may_publish(topic)) {
            judge.denial(format_args!("leave a will for {topic:?}"))
        } else {
            return Ok(());
        };
        self.note_denial(id, &refusal);
        Err(refusal)
    }

    /// Checks that a connection's session may subscribe to `source`, and has it screened if need be.
    pub(in crate::shard) fn judge_subscription(
        &mut self,
        id: ConnectionId,
        source: &Source,
    ) -> Result<(), Refusal> {
        let Some(judge) = self.judge(id) else { return Ok(()) };
        let grant = self.grant(judge, source).inspect_err(|it| self.note_denial(id, it))?;
        let key = self.connections[id].client.expect("a session subscribes");
        self.clients[key].is_screened |= grant == Grant::Part;
        Ok(())
    }

    /// The members of a shared subscription take turns, so none can be left out of a part of it.
    pub(super) fn grant(&self, judge: Judge<'_>, source: &Source) -> Result<Grant, Refusal> {
        match source {
            Source::Filter(filter) => Some(judge.grant(filter))
                .filter(|&grant| grant != Grant::Nothing)
                .ok_or_else(|| judge.denial(format_args!("subscribe to {filter:?}"))),
            Source::Shared(share) => whole(judge, &share.filter).map(|()| Grant::Whole),
            _ => self.check_source(judge, source).map(|()| Grant::Whole),
        }
    }
}

/// Checks that all which `filter` matches may be subscribed to.
pub(super) fn whole(judge: Judge<'_>, filter: &Filter) -> Result<(), Refusal> {
    match judge.grant(filter) {
        Grant::Whole => Ok(()),
        _ => Err(judge.denial(format_args!("subscribe to all of {filter:?}"))),
    }
}
