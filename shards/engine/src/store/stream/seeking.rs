//! Finding a place in a partition by its time.

use std::task::Poll;

use trifurca_kafka::batch;
use trifurca_model::{Found, Offset, SeekTo};

use super::partition::Partition;
use super::shelf::Shelf;
use crate::ids::PartitionId;

/// Looks `to` up among the records from `from` on. While it waits for the disk, both are left so
/// that the next try goes on from there.
pub fn seek(
    (id, partition): (PartitionId, &Partition),
    (to, from): (&mut SeekTo, &mut Offset),
    shelf: &mut Shelf,
) -> Poll<Option<Found>> {
    *from = partition.start().max(*from);
    let time_ms = match *to {
        SeekTo::Start => {
            return Poll::Ready(Some(Found { offset: partition.start(), timestamp_ms: None }));
        }
        SeekTo::End => {
            return Poll::Ready(Some(Found { offset: partition.synced_end, timestamp_ms: None }));
        }
        SeekTo::Time(time_ms) => time_ms,
        SeekTo::LatestTime => std::task::ready!(latest_time_ms(id, partition, shelf)),
    };
    *to = SeekTo::Time(time_ms);
    while let Some(chunk) = partition.index.since(*from, time_ms) {
        let Some(batches) = shelf.load(id, &partition.files, chunk) else { return Poll::Pending };
        if let found @ Some(_) = first_since(&batches, *from, time_ms) {
            return Poll::Ready(found);
        }
        *from = Offset(chunk.span.end_offset);
    }
    Poll::Ready(partition.tail_from(*from).find_map(|it| first_since(&it.bytes, *from, time_ms)))
}

/// The oldest chunk or batch is looked into, as its latest record may lie before the start.
fn latest_time_ms(id: PartitionId, partition: &Partition, shelf: &mut Shelf) -> Poll<i64> {
    let start = partition.start();
    let mut latest_ms = (partition.pieces_from(start).skip(1))
        .map(|(span, _)| span.max_timestamp_ms)
        .fold(i64::MIN, i64::max);
    let chunk = partition.index.first().map(|chunk| shelf.load(id, &partition.files, chunk));
    let oldest = match &chunk {
        Some(None) => return Poll::Pending,
        Some(Some(batches)) => &batches[..],
        None => partition.tail_from(start).next().map_or(&[][..], |batch| &batch.bytes),
    };
    let mut inflated = Vec::new();
    for batch in batch::split(oldest).flatten().filter(|batch| batch.next_offset() > start) {
        if batch.base_offset() >= start {
            latest_ms = latest_ms.max(batch.max_timestamp_ms());
            continue;
        }
        let records = batch.records(&mut inflated).expect("the batch was checked").flatten();
        latest_ms = records
            .filter(|it| it.offset >= start)
            .map(|it| it.timestamp_ms)
            .fold(latest_ms, i64::max);
    }
    Poll::Ready(latest_ms)
}

fn first_since(batches: &[u8], from: Offset, time_ms: i64) -> Option<Found> {
    let mut inflated = Vec::new();
    let mut likely = batch::split(batches)
        .flatten()
        .filter(|batch| batch.next_offset() > from && batch.max_timestamp_ms() >= time_ms);
    likely.find_map(|batch| {
        let mut records = batch.records(&mut inflated).expect("the batch was checked").flatten();
        let record = records.find(|it| it.offset >= from && it.timestamp_ms >= time_ms)?;
        Some(Found { offset: record.offset, timestamp_ms: Some(record.timestamp_ms) })
    })
}
