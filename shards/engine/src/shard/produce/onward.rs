//! Publishing a produced batch's records onward, from the shard that owns its partition.
//!
//! That keeps the copies in the partition's order, and makes none of a batch that is refused. An
//! idempotent producer is promised more: its batch goes out as a forward, so that each
//! destination gets it exactly once whatever crashes and retries come between.

use std::mem;

use trifurca_kafka::batch::{Batch, Record};
use trifurca_model::{Guarantee, LogError, PUBLISH_TO_HEADER, Topic, dotted};

use crate::crossing;
use crate::ids::{ConnectionId, ForwardId, Stamp};
use crate::mesh::{AppendItem, Origin};
use crate::routing::{Passage, Target};
use crate::shard::Shard;
use crate::shard::ledger::Payer;
use crate::shard::publish::Published;
use crate::store::Outlet;

impl Shard {
    /// Where the records of a produced batch go on to, unless that is nowhere. So a batch is
    /// unpacked only if something besides its own stream wants it, or it has a record to retain.
    pub(super) fn outlet_of(&mut self, item: &AppendItem) -> Option<Outlet> {
        let stream = item.partition.stream;
        let entry = self.catalog.get(stream).expect("the batch was appended");
        let (namespace, settings) = (entry.namespace, entry.as_stream().expect("it is a stream"));
        let topic = settings.publish_onward.then(|| {
            dotted::key_to_topic(entry.definition.name.as_bytes(), &mut self.scratch.topic)
                .expect("a stream's name spells a topic")
        });
        let is_wanted = topic.is_some_and(|topic| {
            let route = self.router.route(&self.catalog, namespace, topic);
            !route.peers.is_empty() || route.targets.iter().any(|&it| it != Target::Stream(stream))
        });
        let (topic, is_steered) = (topic.map(|it| it.as_bytes().into()), settings.allow_publish_to);
        let is_kept =
            topic.is_some() && (item.retains || self.is_logged(namespace, item.guarantee));
        (is_wanted || is_steered || is_kept).then_some(Outlet {
            namespace,
            stream,
            topic,
            is_steered,
        })
    }

    /// Publishes each record of `batch`, stamped from `first` on. As a forward, they take the numbers that end with `last`.
    pub(in crate::shard) fn publish_records(
        &mut self,
        (outlet, first, batch): (&Outlet, Stamp, Batch<'_>),
        guarantee: Guarantee,
        last: Option<ForwardId>,
        payer: Payer,
    ) -> Published {
        let (mut scratch, mut all) = (mem::take(&mut self.scratch), Published::default());
        let (namespace, own) = (outlet.namespace, outlet.topic.as_deref().map(Topic::from_checked));
        let records = batch.records(&mut scratch.payload).expect("the batch was checked").flatten();
        for (earlier, (record, later)) in
            (0..).zip(records.zip((0..batch.record_count().into()).rev()))
        {
            // A bad one gets this far only if its stream has begun to allow them since the check.
            let named = outlet.is_steered.then(|| named_topic(&record).unwrap_or(None));
            let Some(topic) = named.flatten().or(own) else { continue };
            if topic.is_hidden()
                && self.router.route(&self.catalog, namespace, topic).passage == Passage::Internal
            {
                continue;
            }
            let message = crossing::copy_of(&record, topic, guarantee, &mut scratch.metadata);
            // The quota has had its say on the batch.
            let (stream, is_over_quota) = (Some(outlet.stream), false);
            let origin =
                Origin { stream, is_over_quota, ..self.origin(namespace, first.later(earlier)) };
            let published = match last {
                None => self.publish(origin, &message, None, payer),
                Some(ForwardId { lane, number }) => {
                    let mut course = self.router.plot(&self.catalog, namespace, &message, &[]);
                    course.forward = Some(ForwardId { lane, number: number - later });
                    self.publish_along(origin, &message, course, None, payer)
                }
            };
            all.verdict.include(published.verdict);
            all.throttle = published.throttle.or(all.throttle);
        }
        self.restore_scratch(scratch);
        all
    }

    /// Checks that each topic that the records of `batch` ask for is one that their producer may
    /// publish to.
    pub(super) fn check_named_topics(
        &mut self,
        id: ConnectionId,
        batch: Batch<'_>,
    ) -> Result<(), LogError> {
        let mut scratch = mem::take(&mut self.scratch);
        let mut records =
            batch.records(&mut scratch.payload).expect("the batch was checked").flatten();
        let checked = records.try_for_each(|record| {
            let Some(topic) = named_topic(&record)? else { return Ok(()) };
            let copy =
                crossing::copy_of(&record, topic, Guarantee::AtMostOnce, &mut scratch.metadata);
            self.judge_publish(id, &copy, &[]).map_err(|_| LogError::Denied)
        });
        self.restore_scratch(scratch);
        checked
    }
}

fn named_topic<'a>(record: &Record<'a>) -> Result<Option<Topic<'a>>, LogError> {
    let parse = |value: Option<_>| Topic::parse(value?).ok();
    record.header(PUBLISH_TO_HEADER).map(|it| parse(it).ok_or(LogError::BadPublishTo)).transpose()
}
