//! Wills: a session's last message, which is in its lane for as long as it may be needed.
//!
//! It leaves as a forward, in the commit that removes it. So no crash loses or doubles it, and it
//! follows its client's last QoS 2 publish.

use trifurca_model::{Publication, Will};

use crate::ids::ClientKey;
use crate::routing::Passage;
use crate::shard::Shard;
use crate::shard::tasks::Work;
use crate::shard::timers::Timer;
use crate::store::{Errand, Pin};

#[derive(Debug)]
pub struct KeptWill {
    will: Will,
    pin: Option<Pin>,
}

impl KeptWill {
    pub fn delay_s(&self) -> u32 {
        self.will.delay_s
    }
}

impl From<(Will, Pin)> for KeptWill {
    fn from((will, pin): (Will, Pin)) -> Self {
        Self { will, pin: Some(pin) }
    }
}

impl Shard {
    pub(in crate::shard) fn publish_will(&mut self, key: ClientKey) {
        let Some(will) = self.set_will(key, None) else { return };
        let (namespace, message) = (self.clients[key].namespace, will.message.view());
        let is_barred = message.topic.is_hidden()
            && self.router.route(&self.catalog, namespace, message.topic).passage
                == Passage::Internal;
        if !is_barred && self.judge_will(key, &message) {
            let publication = Publication { message: will.message, copies: Vec::new() };
            let (task, slot) = (self.start(Work::Will(key)), self.clients[key].slot);
            self.take_on((slot, task), namespace, publication, Errand::Commit);
        }
    }

    /// Replaces a session's will, and returns the one that it had.
    pub(super) fn set_will(&mut self, key: ClientKey, will: Option<Will>) -> Option<Will> {
        let client = &mut self.clients[key];
        let earlier = client.will.take();
        if earlier.is_none() && will.is_none() {
            return None;
        }
        self.timers.cancel(Timer::Will(key));
        let pin = self.store.write_will(client.slot, (client.namespace, client.id), will.as_ref());
        client.will = will.map(|will| Box::new(KeptWill { will, pin }));
        let KeptWill { will, pin } = *earlier?;
        pin.into_iter().for_each(|pin| self.store.lanes[client.slot].unpin(pin));
        Some(will)
    }
}
