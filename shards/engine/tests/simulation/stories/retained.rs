//! A subscriber gets each topic's latest acknowledged value, and never an older after a newer.

use std::collections::BTreeMap;

use trifurca_mqtt::QoS;

use crate::Outcome;
use crate::device::{Device, Note, quiesce, read_retained};
use crate::stage::{Coverage, Stage, Story};

/// The first of the devices publish, each to its own topics, and the others subscribe.
const PUBLISHERS: usize = 2;
const TOPICS: u8 = 4;

#[derive(Default)]
pub struct Retained {
    devices: Vec<Device>,
    /// By device: the latest value that it has had of each topic on this connection.
    seen: BTreeMap<usize, BTreeMap<String, u32>>,
    acknowledged: BTreeMap<String, u32>,
    sent: u32,
    coverage: Coverage,
}

impl Story for Retained {
    fn set_up(_: &mut Stage) -> Outcome<Self> {
        let coverage = [("a stored value", 0), ("a live value", 0)].into();
        Ok(Self { coverage, ..Self::default() })
    }

    /// No publish is tried again, as that would bring an old value back.
    fn connect(&mut self, stage: &mut Stage) -> Outcome {
        self.devices =
            (0..5).map(|at| Device::new(format!("{at}-{}", stage.rng.u8(..)), true)).collect();
        self.seen.clear();
        self.devices.iter_mut().for_each(|device| _ = device.connect(&mut stage.world));
        self.check_stored(stage)
    }

    fn act(&mut self, stage: &mut Stage) {
        let at = stage.rng.usize(..self.devices.len());
        let device = &mut self.devices[at];
        match stage.rng.u8(..100) {
            0..30 if at < PUBLISHERS => {
                let (topic, number) = (format!("r/{at}/{}", stage.rng.u8(..TOPICS)), self.sent + 1);
                let note = Note { topic, number, qos: QoS::AtLeastOnce, retain: true };
                self.sent += u32::from(device.publish(&mut stage.world, note));
            }
            0..2 if device.is_connected => {
                self.seen.remove(&at);
                device.reconnect(&mut stage.world);
                device.subscribe(&mut stage.world, "r/#", qos_of(at));
            }
            2..8 if device.subscribing == 0 => {
                let filter = stage.pick(&["r/#", "+/0/+", "r/1/1"]);
                device.subscribe(&mut stage.world, filter, qos_of(at));
            }
            30..70 => device.answer(&mut stage.world),
            _ => {}
        }
    }

    fn listen(&mut self, stage: &mut Stage) -> Outcome {
        for (at, device) in self.devices.iter_mut().enumerate() {
            for Note { topic, number, retain, .. } in device.listen(&mut stage.world)? {
                let before = self.seen.entry(at).or_default().insert(topic.clone(), number);
                ensure!(before <= Some(number), "{topic} is {number} after {before:?}");
                *self
                    .coverage
                    .entry(if retain { "a stored value" } else { "a live value" })
                    .or_default() += 1;
            }
            self.acknowledged.extend(device.acknowledged.drain(..).map(|it| (it.topic, it.number)));
        }
        Ok(())
    }

    fn audit(mut self, stage: &mut Stage) -> Outcome<Coverage> {
        self.connect(stage)?;
        // With no crash to excuse it, a subscriber that comes amid the publishes ends with the last.
        for step in 0..300 {
            if (100..100 + self.devices.len() - PUBLISHERS).contains(&step) {
                let at = step - 100 + PUBLISHERS;
                self.devices[at].subscribe(&mut stage.world, "r/#", qos_of(at));
            }
            if step < 130 {
                self.act(stage);
            }
            stage.world.step()?;
            self.listen(stage)?;
        }
        let last = quiesce(&mut stage.world, &mut self.devices)?;
        let stored = read_retained(&mut stage.world)?;
        for (at, notes) in last.into_iter().enumerate().skip(PUBLISHERS) {
            let seen = self.seen.entry(at).or_default();
            seen.extend(notes.into_iter().map(|it| (it.topic, it.number)));
            ensure!(*seen == stored, "{seen:?} is not {stored:?}");
        }
        Ok(self.coverage)
    }
}

impl Retained {
    fn check_stored(&self, stage: &mut Stage) -> Outcome {
        let stored = read_retained(&mut stage.world)?;
        let lost = self.acknowledged.iter().find(|&(topic, it)| stored.get(topic) < Some(it));
        ensure!(lost.is_none(), "{lost:?} is lost: {stored:?}");
        Ok(())
    }
}

fn qos_of(device: usize) -> QoS {
    [QoS::AtMostOnce, QoS::AtLeastOnce][device % 2]
}
