//! An idempotent Kafka producer for the stories, which remembers what became of each record.

use std::collections::VecDeque;
use std::ops::Range;

use trifurca_kafka::batch::{self, Builder, Compression};
use trifurca_kafka::{ErrorCode, client as kafka};

use crate::Outcome;
use crate::history::{Publisher, payload};
use crate::stage::Stage;

const WINDOW: usize = 5;

#[derive(Clone, Copy, Debug)]
pub struct Sent {
    pub key: u16,
    pub is_tombstone: bool,
    pub at_ms: u64,
    pub is_acknowledged: bool,
}

/// How many of a producer's batches in flight were turned away for lack of space.
#[derive(Default)]
pub struct TurnedAway(usize);

impl TurnedAway {
    /// Takes the next answer, with this `error`, and tells how many of the oldest batches it ends.
    /// When all that are `in_flight` have been turned away, they are to be sent again.
    ///
    /// A later batch may succeed, if an older connection's copies of those have got in meanwhile.
    /// As in a real client, that counts for them too.
    pub fn ends(&mut self, error: Option<ErrorCode>, in_flight: &mut usize) -> usize {
        match error {
            Some(ErrorCode::KAFKA_STORAGE_ERROR) => {}
            Some(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER) if self.0 > 0 => {}
            _ => {
                let ended = std::mem::take(&mut self.0) + 1;
                *in_flight -= ended;
                return ended;
            }
        }
        self.0 += 1;
        if self.0 == *in_flight {
            (self.0, *in_flight) = (0, 0);
        }
        0
    }
}

/// It is its partition's only producer, so a record's offset is its number.
pub struct Producer {
    stream: &'static str,
    requests: kafka::Requests,
    wire: usize,
    /// The batches with no answer, of which the first `in_flight` are on this connection.
    batches: VecDeque<(Range<usize>, Vec<u8>)>,
    in_flight: usize,
    turned_away: TurnedAway,
    pub sent: Vec<Sent>,
    pub refusals: usize,
}

impl Producer {
    pub fn new(stream: &'static str) -> Self {
        let (requests, batches) = (kafka::Requests::new("producer"), VecDeque::new());
        let (turned_away, sent) = Default::default();
        Self { stream, requests, wire: 0, batches, in_flight: 0, turned_away, sent, refusals: 0 }
    }

    /// Sends again what has had no answer.
    pub fn connect(&mut self, stage: &mut Stage) {
        (self.wire, self.in_flight) = (stage.world.connect(), 0);
        self.turned_away = TurnedAway::default();
        self.send(stage);
    }

    pub fn reconnect(&mut self, stage: &mut Stage) {
        stage.world.wire(self.wire).is_hung_up = true;
        self.connect(stage);
    }

    /// Sends a batch unless the window is full. `pick` gives each record's key, and whether it is
    /// a tombstone.
    pub fn offer(&mut self, stage: &mut Stage, pick: impl Fn(&mut Stage) -> (u16, bool)) {
        if self.batches.len() >= WINDOW {
            return;
        }
        let (first, at_ms) = (self.sent.len(), stage.world.client_ms());
        let (mut builder, mut bytes) = (Builder::default(), Vec::new());
        for number in first..first + stage.rng.usize(1..6) {
            let (key, is_tombstone) = pick(stage);
            let value = (!is_tombstone).then(|| payload((Publisher::Kafka, number as u32)));
            builder.push(at_ms as i64, Some(&key.to_be_bytes()), value.as_deref(), &[]);
            self.sent.push(Sent { key, is_tombstone, at_ms, is_acknowledged: false });
        }
        let producer = batch::Producer { id: 7, epoch: 0, base_sequence: first as i32 };
        let compression = stage.pick(&[Compression::None, Compression::None, Compression::Snappy]);
        builder.finish_with(Some(producer), compression, &mut bytes);
        self.batches.push_back((first..self.sent.len(), bytes));
        self.send(stage);
    }

    pub fn listen(&mut self, stage: &mut Stage) -> Outcome {
        let wire = stage.world.wire(self.wire);
        while let Some((response, len)) = kafka::Response::split_first(&wire.to_client)? {
            let result = response.produce()?[0].result;
            wire.to_client.drain(..len);
            let ended = self.turned_away.ends(result.err(), &mut self.in_flight);
            // A queue may have refused the earlier ones, so they do not count as acknowledged.
            let Some((numbers, _)) = self.batches.drain(..ended).next_back() else { continue };
            match result {
                Err(ErrorCode::POLICY_VIOLATION) => self.refusals += 1,
                result => {
                    ensure!(
                        result.map(|it| it.0 as usize) == Ok(numbers.start),
                        "{numbers:?} got {result:?}"
                    );
                    self.sent[numbers].iter_mut().for_each(|sent| sent.is_acknowledged = true);
                }
            }
        }
        self.send(stage);
        Ok(())
    }

    /// Connects, and runs the broker until every batch has its answer.
    pub fn finish(&mut self, stage: &mut Stage) -> Outcome {
        self.connect(stage);
        stage.settle()?;
        self.listen(stage)?;
        ensure!(self.batches.is_empty(), "{} batches get no answer", self.batches.len());
        Ok(())
    }

    fn send(&mut self, stage: &mut Stage) {
        for (_, batch) in self.batches.range(self.in_flight..) {
            let part = kafka::ProduceTo { topic: self.stream, partition: 0, batch };
            self.requests.produce(
                kafka::Acks::All,
                &[part],
                &mut stage.world.wire(self.wire).to_broker,
            );
        }
        self.in_flight = self.batches.len();
    }
}
