//! Answering other shards' calls about what this shard owns.

use trifurca_model::{DestinationId, Reply, ShardStatus};

use super::Shard;
use super::tasks::Work;

use crate::ids::ConsumerRef;
use crate::mesh::{Answer, Call, Caller};

impl Shard {
    pub(super) fn on_call(&mut self, caller: Caller, call: Call) {
        let (queues, lanes) = (&mut self.store.queues, &mut self.store.lanes);
        let answer = match call {
            Call::Ping => Answer::Done,
            Call::Status => Answer::Status(ShardStatus {
                connections: self.connections.len() as u64,
                ..self.status
            }),
            Call::Propose(proposal) => {
                return self.writer.as_mut().expect("proposals go to the writer").propose(
                    caller,
                    proposal,
                    &mut self.ids,
                );
            }
            Call::Apply(change) => {
                let task = self.start(Work::Answer(caller, Answer::Done));
                if self.apply_change(change) {
                    self.await_peers(task);
                }
                return self.step(task);
            }
            Call::Measure(ids) => Answer::Measures(self.measure(&ids)),
            Call::Attach { queue, consumer, window, exclusive } => queues
                .attach(queue, consumer, window, exclusive)
                .map_or_else(Answer::Refused, |()| Answer::Done),
            Call::Detach { queue, consumer } => return self.on_detach(caller, queue, consumer),
            Call::Get(queue) => match queues.get(queue, caller) {
                Ok(()) => return,
                Err(refusal) => Answer::Refused(refusal),
            },
            Call::Purge(queue) => match queues.purge(queue, lanes) {
                Ok(removed) => {
                    let task =
                        self.start(Work::Answer(caller, Answer::Reply(Reply::Removed(removed))));
                    self.await_sync(task);
                    return self.step(task);
                }
                Err(refusal) => Answer::Refused(refusal),
            },
            Call::Condemn { queue, if_unused, if_empty } => queues
                .condemn(queue, if_unused, if_empty)
                .map_or_else(Answer::Refused, |ready| Answer::Reply(Reply::Removed(ready))),
            Call::Read(read) => return self.store.streams.read(caller, read),
        };
        self.outbox.answer(caller, answer);
    }

    /// On the writer: has every shard apply what is durable, and then answers whoever proposed it.
    pub(super) fn announce_rulings(&mut self) {
        while let Some(ruling) = self.writer.as_mut().and_then(|writer| writer.poll_ruling()) {
            let task = self.start(Work::Answer(ruling.caller, ruling.answer));
            for to in self.outbox.everyone() {
                ruling
                    .changes
                    .iter()
                    .for_each(|change| self.call(task, to, Call::Apply(change.clone())));
            }
            if ruling.changes.is_empty() {
                // It may rest on an earlier change that some shard has not applied yet.
                self.await_peers(task);
            }
            self.step(task);
        }
    }

    fn on_detach(&mut self, caller: Caller, queue: DestinationId, consumer: ConsumerRef) {
        let task = self.start(Work::Detach(caller, queue));
        // What is on its way to the consumer comes back ahead of the ping's answer.
        self.store.queues.suspend(queue);
        self.call(task, caller.shard, Call::Ping);
        // When the broker stops, its consumers do not leave by choice, so their queues stay.
        if self.store.queues.detach(queue, consumer) && !self.lifecycle.is_stopping() {
            self.auto_delete(task, queue);
        }
        self.step(task);
    }
}
