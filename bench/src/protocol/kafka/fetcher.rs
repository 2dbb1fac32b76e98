//! A connection that follows every partition from its end, with one fetch at a time.

use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use trifurca_kafka::ErrorCode;
use trifurca_kafka::client::{FetchFrom, FetchLimits, Requests, Response, SeekIn};
use trifurca_model::{Offset, SeekTo};

use super::{RETRY, answer, dial_leader, each_response, partition_count};
use crate::load::Deliveries;
use crate::protocol::site::Role;
use crate::protocol::{Client, Connection, Consuming};
use crate::target::Protocol;

/// The defaults of Kafka's own consumer.
const FETCH_LIMITS: FetchLimits = FetchLimits {
    max_wait_ms: 500,
    min_bytes: 1,
    max_bytes: 50 * 1024 * 1024,
    partition_max_bytes: 1024 * 1024,
};
const NOT_ASKED_FOR: &str = "the broker answered for a partition that was not asked for";

pub fn consumer(role: &Role<'_>) -> Result<Client<dyn Consuming>> {
    let mut requests = Requests::new(&*role.name);
    let mut dial = dial_leader(role, &mut requests)?;
    let seek = |partition| SeekIn { topic: &role.topic, partition, to: SeekTo::End };
    let seeks: Vec<_> = (0..partition_count(role)).map(seek).collect();
    let deadline = Instant::now() + role.timeout;
    let offsets = loop {
        requests.list_offsets(&seeks, &mut dial.out);
        match answer(&mut dial, "ListOffsets response", |it| end_offsets(it, seeks.len()))? {
            Ok(offsets) => break offsets,
            // Kafka names a new partition's leader before that has opened it.
            Err(ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
                if Instant::now() < deadline =>
            {
                std::thread::sleep(RETRY);
            }
            Err(code) => bail!("the broker did not tell a partition's end: {code}"),
        }
    };
    let fetcher = Fetcher {
        requests,
        topic: role.topic.clone(),
        offsets,
        first: 0,
        is_fetching: false,
        inflated: Vec::new(),
    };
    Ok(dial.into_client(role.index, Box::new(fetcher)))
}

fn end_offsets(response: Response<'_>, count: usize) -> Result<Result<Vec<Offset>, ErrorCode>> {
    let mut ends = response.list_offsets()?;
    ends.sort_by_key(|end| end.partition);
    ensure!(ends.iter().map(|end| end.partition as usize).eq(0..count), NOT_ASKED_FOR);
    Ok(ends.iter().map(|end| Ok(end.result?.map_or(Offset(0), |found| found.offset))).collect())
}

struct Fetcher {
    requests: Requests,
    topic: String,
    /// The next one in each partition.
    offsets: Vec<Offset>,
    /// The partition that the next fetch starts with. A broker fills its answer in that order.
    first: usize,
    is_fetching: bool,
    inflated: Vec<u8>,
}

impl Connection for Fetcher {}

impl Consuming for Fetcher {
    fn protocol(&self) -> Protocol {
        Protocol::Kafka
    }

    fn receive(
        &mut self,
        input: &[u8],
        deliveries: &mut Deliveries<'_>,
        _out: &mut Vec<u8>,
    ) -> Result<usize> {
        const REFUSED: &str = "the broker refused a fetch";
        each_response(input, |response| {
            ensure!(std::mem::take(&mut self.is_fetching), "the broker answered out of turn");
            for part in response.fetch()?.context(REFUSED)? {
                let partition = part.partition as usize;
                let offset = self.offsets.get_mut(partition).context(NOT_ASKED_FOR)?;
                for batch in part.result.context(REFUSED)?.batches() {
                    let batch = batch?;
                    for record in batch.records(&mut self.inflated)? {
                        let record = record?;
                        // A fetch may start with records from before the offset that it asked for.
                        if record.offset.0 >= offset.0 {
                            let value = record.value.unwrap_or_default();
                            deliveries.accept(value, value.len())?;
                        }
                    }
                    *offset = batch.next_offset();
                    self.first = partition + 1;
                }
            }
            Ok(())
        })
    }

    fn respond(&mut self, out: &mut Vec<u8>) {
        if !std::mem::replace(&mut self.is_fetching, true) {
            let part = |index: usize| FetchFrom {
                topic: &self.topic,
                partition: index as u32,
                offset: self.offsets[index],
            };
            let order = (self.first..self.offsets.len()).chain(0..self.first);
            self.requests.fetch(FETCH_LIMITS, &order.map(part).collect::<Vec<_>>(), out);
        }
    }
}
