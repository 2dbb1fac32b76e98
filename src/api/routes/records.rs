//! Reading a stream's records.

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Deserialize;
use trifurca_kafka::batch::{self, BatchError};
use trifurca_model::{
    Fetch, FetchPart, Fetched, Kind, LogError, Offset, PartitionName, Reply, Request, TOPIC_HEADER,
    dotted, limits,
};

use super::streams::{Chosen, changed_meanwhile};
use super::{Answer, Member, member_path};
use crate::api::access::Need;
use crate::api::engine::{Engine, aside};
use crate::api::error::Error;
use crate::api::extract::{Names, Query};
use crate::api::json::{Record, Records};
use crate::api::object::Object;
use crate::api::table::Table;

const USUAL_COUNT: u32 = 10;
const FETCH_BYTES: u32 = 256 * 1024;

pub fn add(table: &mut Table) {
    let path = &member_path(Kind::Stream, "/records");
    table.get(path, Need::Admin, "Read records of one partition", read);
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Wanted {
    /// By default 0.
    partition: Option<u32>,
    /// The first record; by default `count` offsets before the end.
    offset: Option<u64>,
    /// The most records, from 1 to 1000; by default 10.
    count: Option<u32>,
}

async fn read(
    engine: State<Engine>,
    Names((namespace, stream)): Member,
    Query(Wanted { partition, offset, count }): Query<Wanted>,
) -> Answer<Records> {
    const MOST: u32 = limits::PEEK_MESSAGES;
    let (index, count) = (partition.unwrap_or_default(), count.unwrap_or(USUAL_COUNT));
    if !(1..=MOST).contains(&count) {
        return Err(Error::invalid(format!("a count of records is 1 to {MOST}, not {count}")));
    }
    let chosen = Chosen::find(&engine, &namespace, &stream, Some([index].into())).await?;
    let stats = chosen.stats().next().expect("one partition is chosen");
    let first = Offset(offset.unwrap_or(stats.end_offset.0.saturating_sub(count.into())));
    let mut reading = Reading {
        partition: PartitionName { stream, index },
        next: first.max(stats.start_offset),
        wanted: count as usize,
        items: Vec::new(),
        bytes: 0,
    };
    while !reading.is_full() && reading.next < stats.end_offset {
        let (from, batches) = (reading.next, reading.fetch(&engine, &namespace).await?);
        reading = aside(move || reading.take(&batches)).await?.map_err(|error| {
            Error::unavailable(format!("cannot decode the records at offset {from}: {error}"))
        })?;
        if reading.next == from {
            break;
        }
    }
    let (start_offset, end_offset) = (stats.start_offset, stats.end_offset.max(reading.end()));
    Ok(Json(Records { items: reading.items, start_offset, end_offset }))
}

struct Reading {
    partition: PartitionName,
    next: Offset,
    wanted: usize,
    items: Vec<Record>,
    bytes: usize,
}

impl Reading {
    fn is_full(&self) -> bool {
        self.items.len() == self.wanted || self.bytes >= limits::PEEK_BYTES
    }

    /// The offset after the last record read.
    fn end(&self) -> Offset {
        Offset(self.items.last().map_or(0, |last| last.offset.0 + 1))
    }

    async fn fetch(&self, engine: &Engine, namespace: &str) -> Result<Vec<u8>, Error> {
        let (partition, max_bytes) = (self.partition.clone(), FETCH_BYTES);
        let parts = vec![FetchPart { partition, offset: self.next, max_bytes }];
        let fetch = Fetch { parts, min_bytes: 1, max_bytes, max_wait_ms: 0 };
        let part = match engine.ask(namespace, Request::Fetch(fetch)).await? {
            Reply::Fetched(mut parts) => parts.pop().unwrap_or(Err(LogError::UnknownPartition)),
            other => unreachable!("{other:?} does not answer Fetch"),
        };
        let Fetched { batches, .. } =
            part.map_err(|error| changed_meanwhile(&self.partition.stream, error))?;
        Ok(batches)
    }

    fn take(mut self, batches: &[u8]) -> Result<Self, BatchError> {
        let (mut inflated, mut buffer) = (Vec::new(), Vec::new());
        let own = dotted::key_to_topic(self.partition.stream.as_bytes(), &mut buffer).ok();
        for batch in batch::split(batches) {
            let batch = batch?;
            for record in batch.records(&mut inflated)? {
                let record = record?;
                if self.is_full() {
                    return Ok(self);
                }
                if batch.is_control() || record.offset < self.next {
                    continue;
                }
                // Only the header that the broker has put there is sure to be true.
                let routed = record.header(TOPIC_HEADER).flatten().filter(|_| batch.is_routed());
                self.push(&record, routed.or(own.map(|topic| topic.as_bytes())));
            }
            self.next = self.next.max(batch.next_offset());
        }
        Ok(self)
    }

    fn push(&mut self, record: &batch::Record<'_>, topic: Option<&[u8]>) {
        let size = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        // Even an empty header takes room in JSON.
        let headers = record.headers().map(|it| it.name.len() + size(it.value.as_deref()) + 32);
        self.bytes += size(record.key) + size(record.value) + headers.sum::<usize>();
        self.items.push(Record {
            partition: self.partition.index,
            offset: record.offset,
            timestamp_ms: Some(record.timestamp_ms).filter(|&ms| ms >= 0),
            message: Object::default()
                .with_bytes("topic", topic)
                .with_bytes("key", record.key)
                .with_headers(record.headers())
                .with_bytes("payload", record.value),
        });
    }
}
