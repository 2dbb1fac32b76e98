//! A namespace's recent drops on one shard.
//!
//! Each reason has a ring of its own, so that a flood of one sort hides no other. A drop that
//! continues a run costs a count, and only so many runs start in a second.

use std::collections::VecDeque;

use trifurca_model::{DropReason, Dropped, Message, Topic, limits};

/// How long a run goes on before the next drop starts another, with a fresh sample.
const RUN_MS: u64 = 5000;

/// How many of the latest runs a drop is compared with.
const OPEN_RUNS: usize = 4;

const RUNS_PER_SECOND: u32 = 32;

/// How much of a topic is kept.
const TOPIC_BYTES: usize = 512;

const REASONS: usize = DropReason::DeliveryLimit as usize + 1;

/// Tells one place from another, with no need to name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spot(pub u64);

impl Spot {
    /// Where a message enters the broker.
    pub const ENTRANCE: Self = Self(0);
    /// Stands for the drops that have come too fast to be listed.
    const VARIOUS: Self = Self(u64::MAX);
}

#[derive(Debug, Default)]
pub struct Drops([Ring; REASONS]);

#[derive(Debug, Default)]
struct Ring {
    runs: VecDeque<(Spot, Dropped)>,
    second: u64,
    started: u32,
}

impl Drops {
    /// Logs the drop of `message`. `describe` gives the place and the detail of a new run.
    pub fn note(
        &mut self,
        (reason, spot): (DropReason, Spot),
        message: &Message<'_>,
        now_ms: u64,
        describe: impl FnOnce() -> (String, String),
    ) {
        if !self.absorb((reason, spot), Some(message.topic), now_ms) {
            self.start((reason, spot), Some(message), now_ms, describe());
        }
    }

    /// Counts a drop into a run, and tells whether it could. If not, call [`start`](Self::start).
    pub fn absorb(
        &mut self,
        (reason, spot): (DropReason, Spot),
        topic: Option<Topic<'_>>,
        now_ms: u64,
    ) -> bool {
        let ring = &mut self.0[reason as usize];
        if std::mem::replace(&mut ring.second, now_ms / 1000) != ring.second {
            ring.started = 0;
        }
        let is_crowded = ring.started >= RUNS_PER_SECOND;
        let continues = |(at, run): &&mut (Spot, Dropped)| {
            let is_same =
                |topic| run.topic.as_deref().is_some_and(|it| it.as_bytes() == kept(topic));
            let fits =
                (*at == spot && topic.is_none_or(is_same)) || (*at == Spot::VARIOUS && is_crowded);
            fits && now_ms < run.first_at_ms + RUN_MS
        };
        if let Some((_, run)) = ring.runs.iter_mut().rev().take(OPEN_RUNS).find(continues) {
            (run.count, run.last_at_ms) = (run.count + 1, now_ms);
            return true;
        }
        if is_crowded {
            let words = ("various places".into(), "too many to list one by one".into());
            self.start((reason, Spot::VARIOUS), None, now_ms, words);
        }
        is_crowded
    }

    pub fn start(
        &mut self,
        (reason, spot): (DropReason, Spot),
        message: Option<&Message<'_>>,
        now_ms: u64,
        (place, detail): (String, String),
    ) {
        let (ring, body) = (&mut self.0[reason as usize], message.map_or(&[][..], Message::body));
        if ring.runs.len() == limits::DROPS {
            ring.runs.pop_front();
        }
        ring.started += 1;
        let run = Dropped {
            first_at_ms: now_ms,
            last_at_ms: now_ms,
            count: 1,
            reason,
            place: clipped(place),
            detail: clipped(detail),
            topic: message.map(|it| String::from_utf8_lossy(kept(it.topic)).into()),
            size: body.len() as u64,
            preview: body[..body.len().min(limits::PREVIEW_BYTES)].into(),
        };
        ring.runs.push_back((spot, run));
    }

    pub fn all(&self) -> Vec<Dropped> {
        self.0.iter().flat_map(|ring| &ring.runs).map(|(_, run)| run.clone()).collect()
    }
}

fn kept(topic: Topic<'_>) -> &[u8] {
    &topic.as_bytes()[..topic.as_bytes().len().min(TOPIC_BYTES)]
}

fn clipped(text: String) -> String {
    text[..text.floor_char_boundary(2 * TOPIC_BYTES)].into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn note(drops: &mut Drops, reason: DropReason, topic: &str, now_ms: u64) {
        let topic = Topic::from_checked(topic.as_bytes());
        let message = Message { payload: Some(&[7; 1000]), ..Message::empty(topic) };
        drops.note((reason, Spot::ENTRANCE), &message, now_ms, Default::default);
    }

    #[test]
    fn drops_of_one_topic_make_a_run_until_that_is_old() {
        let mut drops = Drops::default();
        for at_ms in [1, 2, 3, 1 + RUN_MS] {
            note(&mut drops, DropReason::NoRoute, "a", at_ms);
        }
        let runs = drops.all().into_iter().map(|it| (it.count, it.last_at_ms, it.size));
        assert_eq!(Vec::from_iter(runs), [(3, 3, 1000), (1, 1 + RUN_MS, 1000)]);
    }

    #[test]
    fn a_flood_is_counted_in_full_and_hides_no_other_reason() {
        let mut drops = Drops::default();
        note(&mut drops, DropReason::Denied, "a", 0);
        (0..10_000).for_each(|n| note(&mut drops, DropReason::NoRoute, &n.to_string(), 0));
        assert_eq!(drops.all().iter().map(|it| it.count).sum::<u64>(), 10_001);
        (0..10_000).for_each(|n| note(&mut drops, DropReason::NoRoute, &n.to_string(), 100 * n));
        assert_eq!(drops.all().len(), limits::DROPS + 1);
    }
}
