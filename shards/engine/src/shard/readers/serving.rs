//! The readers' share of a turn: delivering what there is room for, and asking for more.

use trifurca_model::{Delivery, Lease, Offset, RecordPlace};

use super::{Purpose, ReaderId, Standing, sequence_of};
use crate::mesh::Call;
use crate::shard::Shard;
use crate::shard::tailoring::Tailoring;

/// What a message or a partition in a read counts for besides its bytes, so that empty ones add up.
const OVERHEAD_BYTES: usize = 64;

/// Why a reader has stopped delivering.
enum Halt {
    /// It has no more records.
    Starved,
    /// Its own window is full.
    Full,
    /// What it shares with its connection's other consumers is full.
    Crowded { has_delivered: bool },
    /// It has had its share of the turn.
    Spent,
}

impl Shard {
    /// Serves the readers that are due, each at most once, until the turn has had its work.
    pub(in crate::shard) fn serve_readers(&mut self) {
        for _ in 0..self.readers.due.len() {
            if self.readers.turn_work_bytes as u64 >= self.config.sizes.turn_output_bytes {
                return;
            }
            let id = self.readers.due.pop_front().expect("it was counted");
            let Some(reader) = self.readers.table.get_mut(&id) else { continue };
            reader.standing = Standing::Resting;
            if !reader.has_start || !reader.is_listening || self.lifecycle.is_stopping() {
                continue;
            }
            let halt = self.deliver_records(id);
            let readers = &mut self.readers;
            let reader = readers.table.get_mut(&id).expect("delivering ends no consumer");
            match halt {
                Halt::Starved => reader.is_lean = false,
                Halt::Full => {}
                Halt::Crowded { has_delivered } => {
                    reader.standing = Standing::Crowded;
                    readers.crowded.entry(id.0).or_default()[usize::from(has_delivered)].push(id.1);
                }
                Halt::Spent => {
                    reader.standing = Standing::Due;
                    readers.due.push_back(id);
                }
            }
            readers.moved.extend(reader.has_moved().then_some(id));
            readers.count(id);
            if matches!(halt, Halt::Full | Halt::Crowded { .. })
                && readers.held_bytes > self.connections.budget.read_ahead_bytes
            {
                self.give_up_read_ahead(id);
            }
            if !self.readers.table[&id].is_lean {
                self.ask_for_records(id);
            }
        }
    }

    fn deliver_records(&mut self, id @ (connection, consumer): ReaderId) -> Halt {
        let reader = self.readers.table.get_mut(&id).expect("it is being served");
        let share_bytes = self.connections.consumer_window() as usize;
        let entry = self.catalog.get(reader.stream);
        let status = &mut self.books[self.connections[connection].namespace()].status;
        let is_partitioned = entry.is_some_and(|it| it.lanes.len() > 1);
        let key_level = entry.and_then(|it| it.as_stream()?.key_level);
        let (work_bytes, mut has_delivered) = (&mut self.readers.turn_work_bytes, false);
        let options = self.connections[connection].consumer(consumer).expect("it reads").options;
        let mut buffer = Vec::new();
        let most_bytes = *work_bytes + share_bytes;
        while *work_bytes < most_bytes {
            let front = reader.stage.front();
            if front.is_some() || reader.is_lean {
                // This comes first, or its own ack would wake it ahead of those that stand in line.
                if !self.connections.has_room(connection, reader.window.map(|_| consumer)) {
                    return Halt::Crowded { has_delivered };
                }
                if reader.window.is_some_and(|window| reader.unacked.len() >= window as usize) {
                    return Halt::Full;
                }
            }
            let Some((partition, offset, message)) = front else {
                let Some((partition, bytes)) =
                    reader.stage.refill(&mut reader.feed, key_level, share_bytes)
                else {
                    return Halt::Starved;
                };
                reader.note_move(partition);
                *work_bytes += bytes;
                continue;
            };
            let sequence = Offset(sequence_of(partition, offset));
            let lease = Lease { queue: reader.stream, sequence, consumer, shard: self.me };
            let sent = reader.subscriber.as_ref().and_then(|it| it.sent.get(&partition));
            let delivery = Delivery {
                consumer,
                message: Tailoring::new(&message, options).apply(message, &mut buffer),
                lease: reader.window.map(|_| lease),
                delivery_count: sent.is_some_and(|&end| offset < end).into(),
                age_ms: 0,
            };
            let place = RecordPlace { partition, offset, is_partitioned };
            *work_bytes += message.size() + OVERHEAD_BYTES;
            if self
                .connections
                .speak(connection, |it, out| it.deliver_record(&delivery, place, out))
            {
                reader.unacked.extend(reader.window.map(|_| sequence.0));
                status.delivered += 1;
                has_delivered = true;
            } else {
                status.dropped_too_large += 1;
            }
            reader.stage.pop();
            if !reader.unacked.contains(&sequence.0) {
                reader.note_move(partition);
            }
        }
        Halt::Spent
    }

    fn ask_for_records(&mut self, id: ReaderId) {
        while let Some(owner) = self.readers.table[&id].feed.idle_owner() {
            let task = self.start_reader_work(id, Purpose::Feed(owner));
            let feed = &mut self.readers.table.get_mut(&id).expect("it is being served").feed;
            let read = feed.ask(owner, task, self.connections.consumer_window() as usize);
            self.readers.turn_work_bytes += read.parts.len() * OVERHEAD_BYTES;
            self.call(task, owner, Call::Read(read));
            self.step(task);
        }
    }
}
