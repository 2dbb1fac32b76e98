//! A QoS 2 message reaches each persistent subscriber and a stream once, in its publisher's order.
//! Some are retained, and others go to a queue that refuses nearly all of them.

use trifurca_model::{Kind, Overflow, QueueSettings};
use trifurca_mqtt::QoS;

use crate::Outcome;
use crate::device::{Device, Note, dismiss, quiesce, read_retained};
use crate::stage::{Coverage, Stage, Story, delete};

/// The first of the devices publish, and the others subscribe.
const PUBLISHERS: usize = 2;
const ROOM: u64 = 3;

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
        let (max_length, overflow) = (Some(ROOM), Overflow::RejectPublish);
        stage.create(
            "full",
            QueueSettings { max_length, overflow, ..Default::default() },
            &["full"],
        )?;
        let mut devices =
            [0, 1, 2, 3].map(|at| Device::new(format!("{at}-{}", stage.rng.u8(..)), false));
        for device in &mut devices[PUBLISHERS..] {
            device.connect(&mut stage.world);
            device.subscribe(&mut stage.world, "t/#", QoS::ExactlyOnce);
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
            1..8 if at < PUBLISHERS => {
                let note =
                    Note { topic: "full".into(), number: 1, qos: QoS::ExactlyOnce, retain: false };
                device.publish(&mut stage.world, note);
            }
            8..40 if at < PUBLISHERS => {
                let number = self.sent + 1;
                let (topic, retain) = (format!("t/{at}/{number}"), is_retained(number));
                let note = Note { topic, number, qos: QoS::ExactlyOnce, retain };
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
            let notes = [seen, last].concat();
            arrivals.push(notes.iter().map(|note| note.number).collect());
            for prefix in (0..PUBLISHERS).map(|at| format!("t/{at}/")) {
                let own = notes.iter().filter(|it| it.topic.starts_with(&prefix));
                ensure!(own.map(|it| it.number).is_sorted(), "out of order: {notes:?}");
            }
        }
        for mut numbers in arrivals {
            numbers.sort_unstable();
            ensure!(numbers.iter().copied().eq(1..=self.sent), "of {}: {numbers:?}", self.sent);
        }
        let taken =
            self.devices.iter().flat_map(|it| &it.acknowledged).filter(|it| it.topic == "full");
        let (taken, held) = (taken.count() as u64, stage.stats("full")?.ready);
        ensure!(taken == held, "the queue has {held} messages, and has acknowledged {taken}");
        stage.world.admin(delete(Kind::Queue, "full"))??;

        let retained = read_retained(&mut stage.world)?;
        let expected = (1..=self.sent).filter(|&number| is_retained(number));
        ensure!(retained.len() == expected.count(), "of {}: {retained:?}", self.sent);

        let repeats = self.devices.iter().map(|device| device.repeats).sum();
        dismiss(&mut stage.world, &mut self.devices)?;
        for topic in retained.into_keys() {
            let removal = Note { topic, number: 0, qos: QoS::AtMostOnce, retain: true };
            self.devices[0].publish(&mut stage.world, removal);
        }
        stage.settle()?;
        Ok([("a publish is tried again", self.retries), ("a delivery comes again", repeats)].into())
    }
}

fn is_retained(number: u32) -> bool {
    number.is_multiple_of(2)
}
