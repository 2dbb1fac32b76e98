//! A replay's plan and progress, as its queue's lane keeps them for after a restart.

use serde::{Deserialize, Serialize};
use trifurca_model::{DestinationId, NamespaceId, Offset};

use super::queue::Rank;
use super::{Pin, Store, record};
use crate::ids::Stamp;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    /// The replay log, or a stream.
    pub source: DestinationId,
    /// Where in the queue the messages go.
    pub rank: Rank,
    /// When it was asked for. What has entered the broker since is in the source, or is live.
    pub started: Stamp,
    /// By partition: the next record to look at, and the first that is live traffic.
    pub ranges: Vec<(Offset, Offset)>,
    /// Records from before this are passed over, wherever they lie.
    pub since: Stamp,
    /// The message that was named as the start. Those before it in its partition are passed over.
    pub first: Option<(u32, Offset)>,
    pub total: u64,
    pub resent: u64,
}

impl Store {
    /// Records a plan in place of the one at `pin`, or that the replay has ended. What the replay
    /// has put in the queue this turn is part of the same commit.
    pub fn write_plan(
        &mut self,
        name: (NamespaceId, DestinationId),
        plan: Option<&Plan>,
        pin: &mut Option<Pin>,
    ) {
        let Some(slot) = self.queues.home_of(name.1).filter(|slot| slot.is_durable()) else {
            return;
        };
        let json = plan.map(|plan| serde_json::to_vec(plan).expect("a plan is plain data"));
        let lane = &mut self.lanes[slot];
        let location = lane
            .journal
            .append(|out| record::write_replay(out, name, json.as_deref().unwrap_or_default()));
        if let Some(old) = std::mem::replace(pin, plan.map(|_| lane.pin(location))) {
            lane.unpin(old);
        }
    }
}
