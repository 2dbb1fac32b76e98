//! A QoS 2 message reaches each persistent subscriber and a stream once, in its publisher's order.

use trifurca_mqtt::QoS;

use crate::Outcome;
use crate::device::{Device, Note, dismiss, quiesce};
use crate::stage::{Coverage, Stage, Story};

/// The first of the devices publish, and the others subscribe.
const PUBLISHERS: usize = 2;

pub struct ExactlyOnce {
    devices: [Device; 4],
    /// By device.
    seen: [Vec<Note>; 4],
    sent: u32,
    retries: usize,
}

impl Story for ExactlyOnce {
    fn set_up(stage: &mut Stage) -> Outcome<Self> {
        stage.create_stream("log", "t/#")?;
        let mut devices =
            [0, 1, 2, 3].map(|at| Device::new(format!("{at}-{}", stage.rng.u8(..)), false));
        for device in &mut devices[PUBLISHERS..] {
            device.connect(&mut stage.world);
            device.subscribe(&mut stage.world, "t/+", QoS::ExactlyOnce);
        }
        quiesce(&mut stage.world, &mut devices[PUBLISHERS..])?;
        Ok(Self { devices, seen: Default::default(), sent: 0, retries: 0 })
    }

    fn connect(&mut self, stage: &mut Stage) -> Outcome {
        self.devices.iter_mut().for_each(|device| self.retries += device.connect(&mut stage.world));
        Ok(())
    }

    fn act(&mut self, stage: &mut Stage) {
        let at = stage.rng.usize(..self.devices.len());
        let device = &mut self.devices[at];
        match stage.rng.u8(..100) {
            0 => device.reconnect(&mut stage.world),
            1..40 if at < PUBLISHERS => {
                let (topic, number) = (format!("t/{at}"), self.sent + 1);
                let note = Note { topic, number, qos: QoS::ExactlyOnce, retain: false };
                self.sent += u32::from(device.publish(&mut stage.world, note));
            }
            40..70 => device.answer(&mut stage.world),
            _ => {}
        }
    }

    fn listen(&mut self, stage: &mut Stage) -> Outcome {
        for (device, seen) in self.devices.iter_mut().zip(&mut self.seen) {
            seen.extend(device.listen(&mut stage.world)?);
        }
        Ok(())
    }

    fn audit(mut self, stage: &mut Stage) -> Outcome<Coverage> {
        self.connect(stage)?;
        let last = quiesce(&mut stage.world, &mut self.devices)?;
        let mut arrivals = vec![stage.read_stream("log")?];
        for (seen, last) in self.seen.into_iter().zip(last).skip(PUBLISHERS) {
            let mut notes = [seen, last].concat();
            arrivals.push(notes.iter().map(|note| note.number).collect());
            notes.sort_by_key(|note| note.topic.clone());
            ensure!(notes.is_sorted_by_key(|it| (&it.topic, it.number)), "out of order: {notes:?}");
        }
        for mut numbers in arrivals {
            numbers.sort_unstable();
            ensure!(numbers.iter().copied().eq(1..=self.sent), "of {}: {numbers:?}", self.sent);
        }
        let repeats = self.devices.iter().map(|device| device.repeats).sum();
        dismiss(&mut stage.world, &mut self.devices)?;
        Ok([("a publish is tried again", self.retries), ("a delivery comes again", repeats)].into())
    }
}
