//! Some member of a shared subscription acknowledges each message, whichever of them come and go.

use std::collections::BTreeMap;

use trifurca_model::{Reply, Request};
use trifurca_mqtt::QoS;

use crate::Outcome;
use crate::device::{Device, Note, dismiss, quiesce};
use crate::stage::{Coverage, Stage, Story};

const SHARE: &str = "$share/workers/jobs/+";

/// The first device publishes. The second is the one member that lasts.
pub struct Shares {
    devices: [Device; 4],
    sent: u32,
    /// By message: the member that it was last given to.
    holders: BTreeMap<u32, usize>,
    handed_on: usize,
}

impl Story for Shares {
    fn set_up(stage: &mut Stage) -> Outcome<Self> {
        let mut devices =
            [0, 1, 2, 3].map(|at| Device::new(format!("{at}-{}", stage.rng.u8(..)), at > 1));
        devices[1].connect(&mut stage.world);
        devices[1].subscribe(&mut stage.world, SHARE, QoS::AtLeastOnce);
        quiesce(&mut stage.world, &mut devices[1..2])?;
        Ok(Self { devices, sent: 0, holders: [].into(), handed_on: 0 })
    }

    fn connect(&mut self, stage: &mut Stage) -> Outcome {
        self.devices.iter_mut().for_each(|device| _ = device.connect(&mut stage.world));
        Ok(())
    }

    fn act(&mut self, stage: &mut Stage) {
        let at = stage.rng.usize(..self.devices.len());
        let device = &mut self.devices[at];
        match stage.rng.u8(..100) {
            0..2 => device.reconnect(&mut stage.world),
            2..50 if at == 0 => {
                let (topic, number) = ("jobs/new".into(), self.sent + 1);
                let note = Note { topic, number, qos: QoS::AtLeastOnce, retain: false };
                self.sent += u32::from(device.publish(&mut stage.world, note));
            }
            2..10 if device.subscribing == 0 => {
                device.subscribe(&mut stage.world, SHARE, QoS::AtLeastOnce)
            }
            50..60 => device.answer(&mut stage.world),
            _ => {}
        }
    }

    fn listen(&mut self, stage: &mut Stage) -> Outcome {
        for (at, device) in self.devices.iter_mut().enumerate() {
            for note in device.listen(&mut stage.world)? {
                self.handed_on +=
                    usize::from(self.holders.insert(note.number, at).is_some_and(|it| it != at));
            }
        }
        Ok(())
    }

    fn audit(mut self, stage: &mut Stage) -> Outcome<Coverage> {
        self.connect(stage)?;
        quiesce(&mut stage.world, &mut self.devices)?;
        let lost = (1..=self.sent).find(|it| !self.devices.iter().any(|d| d.answered.contains(it)));
        ensure!(lost.is_none(), "{lost:?} is lost");

        dismiss(&mut stage.world, &mut self.devices)?;
        let Reply::Status(shards) = stage.world.admin(Request::Status)?? else { unreachable!() };
        let left: u64 = shards.iter().map(|it| it.shared_subscriptions + it.subscriptions).sum();
        ensure!(left == 0, "the subscription outlives its members: {shards:?}");
        Ok([("a message goes to another member", self.handed_on)].into())
    }
}
