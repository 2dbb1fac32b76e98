//! Looking streams up for a Kafka client, and creating those that it may.

use trifurca_model::{
    Cleanup, Definition, IfExists, Kind, NamespaceId, Refusal, Reply, StreamSummary, TopicDefaults,
};

use super::Shard;
use super::guard::STREAM;
use super::tasks::{Requester, Work};
use crate::catalog::{Action, Proposal, WRITER};
use crate::mesh::Call;

/// A lookup that waits for the streams that were missing.
#[derive(Debug)]
pub struct Lookup {
    requester: Requester,
    namespace: NamespaceId,
    /// Each with why it is not to be looked up, if it is not.
    names: Vec<(String, Result<(), Refusal>)>,
}

impl Shard {
    pub(super) fn find_streams(
        &mut self,
        requester: Requester,
        namespace: NamespaceId,
        names: Option<Vec<String>>,
        create: Option<TopicDefaults>,
    ) {
        let names = names.unwrap_or_else(|| {
            let all = self.catalog.list(namespace, Kind::Stream).map(|it| &it.definition.name);
            all.filter(|name| self.may_see(requester, STREAM, name)).cloned().collect()
        });
        let mut missing = Vec::new();
        let mut admit = |name: &str| {
            Kind::Stream.check_name(name)?;
            self.judge_sight(requester, STREAM, name)?;
            if let Some(defaults) = create
                && self.catalog.named(namespace, Kind::Stream, name).is_none()
            {
                let definition =
                    Definition::kafka_topic(name, defaults.settings_for(name, Cleanup::Delete))?;
                self.judge_creation(requester, &definition)?;
                missing.push(definition);
            }
            Ok(())
        };
        let results: Vec<_> = names.iter().map(|name| admit(name)).collect();
        let names = names.into_iter().zip(results).collect();
        let task = self.start(Work::Lookup(Lookup { requester, namespace, names }));
        for definition in missing {
            let action = Action::Create(definition, IfExists::Match, None);
            self.call(task, WRITER, Call::Propose(Proposal { namespace, user: None, action }));
        }
        self.step(task);
    }

    pub(super) fn finish_lookup(&mut self, Lookup { requester, namespace, names }: Lookup) {
        let summarize = |(name, admitted): (String, Result<(), Refusal>)| {
            let entry =
                admitted.and_then(|()| self.catalog.find(namespace, Kind::Stream, &name, None));
            StreamSummary { partitions: entry.map(|entry| entry.lanes.len() as u32), name }
        };
        self.reply(requester, Ok(Reply::Streams(names.into_iter().map(summarize).collect())));
    }
}
