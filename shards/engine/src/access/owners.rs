//! The topics and queues of a namespace that have an owner.

use std::sync::Arc;

use trifurca_model::{Level, Part, Rules, Topic, TopicPattern};

use super::patterns::{overlaps, parts_of, respell};
use crate::IdMap;

#[derive(Clone, Debug, Default)]
pub struct Owners {
    /// By the topic at the top of each subtree.
    topics: IdMap<Vec<u8>, Arc<str>>,
    queues: IdMap<String, Arc<str>>,
}

impl Owners {
    /// Gives `user` what its rules claim.
    pub fn claim(&mut self, user: &Arc<str>, rules: &Rules) {
        self.topics.extend(subtrees(rules).map(|top| (top, user.clone())));
        self.queues.extend(rules.owns_queues.iter().map(|queue| (queue.clone(), user.clone())));
    }

    /// Undoes [`claim`](Self::claim).
    pub fn release(&mut self, rules: &Rules) {
        subtrees(rules).for_each(|top| _ = self.topics.remove(&top));
        rules.owns_queues.iter().for_each(|queue| _ = self.queues.remove(queue));
    }

    /// What `user` claims though another has it, as a sentence.
    pub fn conflict(&self, user: &str, rules: &Rules) -> Option<String> {
        let topics = subtrees(rules)
            .map(|top| (self.topics.get(&top), format!("topic {:?}", Topic::from_checked(&top))));
        let queues =
            rules.owns_queues.iter().map(|it| (self.of_queue(it), format!("queue {it:?}")));
        topics.chain(queues).find_map(|(owner, what)| {
            owner
                .filter(|owner| &***owner != user)
                .map(|owner| format!("{what} belongs to user {owner:?}"))
        })
    }

    #[inline]
    pub fn has_topics(&self) -> bool {
        !self.topics.is_empty()
    }

    /// The owner of the smallest subtree that holds `topic`.
    #[inline]
    pub fn of_topic(&self, topic: Topic<'_>) -> Option<&Arc<str>> {
        let mut top = Some(topic.as_bytes()).filter(|_| self.has_topics())?;
        loop {
            if let Some(owner) = self.topics.get(top) {
                return Some(owner);
            }
            top = &top[..top.iter().rposition(|&byte| byte == b'/')?];
        }
    }

    /// The owners of the subtrees that reach into `area`.
    pub fn within(&self, area: &[Level<'_>]) -> impl Iterator<Item = &Arc<str>> {
        let reaches = |top: &[u8]| {
            let mut parts = parts_of(Topic::from_checked(top).levels().map(Level::Literal));
            parts.push(Part::Any);
            overlaps(&parts, area, None)
        };
        self.topics.iter().filter(move |(top, _)| reaches(top)).map(|(_, owner)| owner)
    }

    pub fn of_queue(&self, name: &str) -> Option<&Arc<str>> {
        self.queues.get(name)
    }
}

fn subtrees(rules: &Rules) -> impl Iterator<Item = Vec<u8>> {
    let tops = rules.owns_topics.iter().filter_map(|text| TopicPattern::parse_subtree(text).ok());
    tops.map(|top| respell(Topic::from_checked(&top)).unwrap_or(top))
}
