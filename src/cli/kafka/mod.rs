//! Reading a stream, as a Kafka consumer without a group.

mod connection;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, ensure};
use trifurca_kafka::ErrorCode;
use trifurca_kafka::batch::Record;
use trifurca_kafka::client::{FetchFrom, FetchLimits, FetchedRecords};
use trifurca_model::{Kind, Offset, SeekTo, TOPIC_HEADER, dotted};

use self::connection::Connection;
use super::client::Target;
use super::printer::Printer;
use super::{Exit, output};
use crate::api::json::Partitions;
use crate::api::object::Object;
use crate::place::{Place, no_partition};

/// How soon added partitions are noticed.
const LOOK_UP_INTERVAL: Duration = Duration::from_secs(1);

const LIMITS: FetchLimits = FetchLimits {
    max_wait_ms: LOOK_UP_INTERVAL.as_millis() as u32,
    min_bytes: 1,
    max_bytes: 8 * 1024 * 1024,
    partition_max_bytes: 1024 * 1024,
};

/// What to read of a stream.
#[derive(Debug)]
pub struct Reading<'a> {
    pub stream: &'a str,
    pub partitions: Partitions,
    pub from: Place,
    /// Wait for more at the end.
    pub follows: bool,
}

/// What the first record that is printed from a partition has to reach.
#[derive(Clone, Copy, Debug)]
enum Threshold {
    None,
    Offset(Offset),
    Time(i64),
}

/// How far one partition has been read.
#[derive(Clone, Copy, Debug)]
struct Cursor {
    next: Offset,
    /// A partition that has not got this far yet is read from its end, in silence until it does.
    threshold: Threshold,
    /// Where to stop, unless the stream is followed.
    end: Option<Offset>,
}

impl Cursor {
    /// Whether to print `record`. A fetch brings whole batches, so also records that lie before
    /// the offset that was asked for, and even before the partition's start.
    fn admits(&mut self, record: &Record<'_>) -> bool {
        let is_reached = match self.threshold {
            Threshold::None => true,
            Threshold::Offset(offset) => record.offset >= offset,
            Threshold::Time(timestamp_ms) => record.timestamp_ms >= timestamp_ms,
        };
        let is_due = record.offset >= self.next && self.end.is_none_or(|end| record.offset < end);
        if is_due && is_reached {
            self.threshold = Threshold::None;
        }
        is_due && is_reached
    }

    fn is_done(&self) -> bool {
        self.end.is_some_and(|end| self.next >= end)
    }
}

struct Reader<'a> {
    connection: Connection<'a>,
    stream: &'a str,
    threshold: Threshold,
    cursors: BTreeMap<u32, Cursor>,
}

impl Reading<'_> {
    /// Prints records until the printer has enough, or there are no more to wait for.
    pub fn run(self, target: &Target, mut printer: Printer) -> Result<()> {
        Kind::Stream.check_name(self.stream)?;
        let mut reader = Reader::open(target, &self)?;
        output::note(format_args!("subscribed to stream {}", self.stream));

        let mut looked_up_at = Instant::now();
        for round in 0.. {
            reader.cursors.retain(|_, cursor| !cursor.is_done());
            if reader.cursors.is_empty() {
                return Ok(());
            }
            if self.follows
                && self.partitions.is_none()
                && looked_up_at.elapsed() >= LOOK_UP_INTERVAL
            {
                reader.add_partitions()?;
                looked_up_at = Instant::now();
            }
            if !reader.fetch(round, &mut printer)? {
                break;
            }
        }
        printer.finish()
    }
}

impl<'a> Reader<'a> {
    fn open(target: &'a Target, reading: &Reading<'a>) -> Result<Self> {
        let &Reading { stream, from, follows, .. } = reading;
        let mut connection = Connection::open(target)?;
        let Some(count) = connection.partitions(stream)? else {
            return Err(Exit::NotFound.error(format_args!(
                "there is no stream {stream:?}; create it with `trifurca stream create`"
            )));
        };
        let partitions: Vec<_> = match &reading.partitions {
            Some(chosen) => chosen.iter().copied().collect(),
            None => (0..count).collect(),
        };
        if let Some(&index) = partitions.iter().find(|&&index| index >= count) {
            return Err(Exit::NotFound.error(no_partition(stream, index, count)));
        }

        let threshold = match from {
            Place::Offset(offset) => Threshold::Offset(offset),
            _ => from.timestamp_ms().map_or(Threshold::None, Threshold::Time),
        };
        // The ends come first, so that none lies behind a record that a search by time has missed.
        let ends = connection.bounds(stream, &partitions, SeekTo::End)?;
        let starts = match threshold {
            Threshold::None if from == Place::End => ends.clone(),
            Threshold::None => connection.bounds(stream, &partitions, SeekTo::Start)?,
            Threshold::Offset(wanted) => {
                let last = ends.iter().copied().max().unwrap_or_default();
                ensure!(
                    wanted <= last,
                    "cannot read stream {stream:?} from offset {wanted}: the end is at {last}"
                );
                let starts = connection.bounds(stream, &partitions, SeekTo::Start)?;
                starts
                    .into_iter()
                    .zip(&ends)
                    .map(|(start, &end)| wanted.min(end).max(start))
                    .collect()
            }
            Threshold::Time(timestamp_ms) => {
                let found = connection.seek(stream, &partitions, SeekTo::Time(timestamp_ms))?;
                found.into_iter().zip(&ends).map(|(found, &end)| found.unwrap_or(end)).collect()
            }
        };
        let cursor = |(next, end)| Cursor { next, threshold, end: (!follows).then_some(end) };
        let cursors =
            partitions.into_iter().zip(starts.into_iter().zip(ends).map(cursor)).collect();
        Ok(Self { connection, stream, threshold, cursors })
    }

    /// Takes up the partitions that the stream has gained, in which every record is new.
    fn add_partitions(&mut self) -> Result<()> {
        let count = self.connection.partitions(self.stream)?.ok_or_else(|| deleted(self.stream))?;
        let cursor = Cursor { next: Offset(0), threshold: self.threshold, end: None };
        self.cursors.extend((self.cursors.len() as u32..count).map(|index| (index, cursor)));
        Ok(())
    }

    /// Prints what one fetch brings. Returns whether the printer wants more.
    fn fetch(&mut self, round: usize, printer: &mut Printer) -> Result<bool> {
        let topic = self.stream;
        let from = |(&partition, it): (_, &Cursor)| FetchFrom { topic, partition, offset: it.next };
        let mut parts: Vec<_> = self.cursors.iter().map(from).collect();
        // The first partitions may fill a response, so they take turns.
        parts.rotate_left(round % self.cursors.len());
        self.connection.send(|requests, out| requests.fetch(LIMITS, &parts, out))?;
        let Some(response) = self.connection.receive(printer.deadline)? else { return Ok(false) };

        let mut overtaken = Vec::new();
        for part in response.fetch()?? {
            let partition = part.partition;
            let context = || format!("cannot read partition {partition} of stream {topic:?}");
            let cursor = self.cursors.get_mut(&partition).with_context(context)?;
            match part.result {
                Err(ErrorCode::OFFSET_OUT_OF_RANGE) => overtaken.push(partition),
                Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => return Err(deleted(topic)),
                result => {
                    print(topic, partition, result.with_context(context)?, cursor, printer)?;
                }
            }
            if printer.is_full() {
                return Ok(false);
            }
        }
        if !overtaken.is_empty() {
            self.catch_up(&overtaken)?;
        }
        Ok(true)
    }

    /// Goes on from the start of partitions whose next records have been deleted.
    fn catch_up(&mut self, partitions: &[u32]) -> Result<()> {
        let starts = self.connection.bounds(self.stream, partitions, SeekTo::Start)?;
        for (partition, start) in partitions.iter().zip(starts) {
            let cursor = self.cursors.get_mut(partition).expect("it has been fetched");
            // Otherwise it was beyond the end, which is that of a new stream with the same name.
            if cursor.next >= start {
                return Err(deleted(self.stream));
            }
            output::note(format_args!(
                "partition {partition}: offsets {} to {} were deleted before they were read",
                cursor.next,
                start.0 - 1
            ));
            cursor.next = start;
        }
        Ok(())
    }
}

fn deleted(stream: &str) -> Error {
    Exit::NotFound.error(format_args!("stream {stream:?} has been deleted"))
}

fn print(
    stream: &str,
    partition: u32,
    fetched: FetchedRecords<'_>,
    cursor: &mut Cursor,
    printer: &mut Printer,
) -> Result<()> {
    let context = || format!("cannot decode partition {partition} of stream {stream:?}");
    let mut inflated = Vec::new();
    for batch in fetched.batches() {
        let batch = batch.with_context(context)?;
        for record in batch.records(&mut inflated).with_context(context)? {
            let record = record.with_context(context)?;
            if !batch.is_control() && cursor.admits(&record) {
                printer.print(record.value, || describe(stream, partition, &record))?;
            }
            if printer.is_full() {
                return Ok(());
            }
        }
        // Compaction may have left the batch without its last records, or without any.
        cursor.next = batch.next_offset().max(cursor.next);
    }
    Ok(())
}

fn describe(stream: &str, partition: u32, record: &Record<'_>) -> Object {
    // A routed message names its topic. One that a Kafka client produced has the stream's.
    let header = record.headers().find(|header| *header.name == *TOPIC_HEADER.as_bytes());
    let named = header.and_then(|header| header.value);
    let mut buffer = Vec::new();
    let own = dotted::key_to_topic(stream.as_bytes(), &mut buffer).ok();
    Object::default()
        .with_bytes("topic", named.as_deref().or(own.map(|topic| topic.as_bytes())))
        .with("partition", partition)
        .with("offset", record.offset.0)
        .with("timestamp_ms", (record.timestamp_ms >= 0).then_some(record.timestamp_ms))
        .with_bytes("key", record.key)
        .with_headers(record.headers())
}
