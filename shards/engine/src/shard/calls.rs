//! Answering other shards' calls about what this shard owns.

use trifurca_model::{DestinationId, Refusal, Reply};

use super::Shard;
use super::chores::Chore;
use super::retained::Scan;
use super::tasks::Work;
use crate::ids::{ConnectionRef, ConsumerRef, TaskKey};
use crate::mesh::{Answer, Call, Caller};

impl Shard {
    pub(super) fn on_call(&mut self, caller: Caller, call: Call) {
        match self.try_call(caller, call) {
            Ok(None) => {}
            Ok(Some(answer)) => self.outbox.answer(caller, answer),
            Err(refusal) => self.outbox.answer(caller, Answer::Refused(refusal)),
        }
    }

    /// `None` means that the answer will follow.
    fn try_call(&mut self, caller: Caller, call: Call) -> Result<Option<Answer>, Refusal> {
        let now_ms = self.now.monotonic_ms;
        let (queues, mut desk) = self.store.desk(&mut self.outbox, &mut self.books, self.now);
        // What has expired or overflowed must be gone before any of these sees the queue.
        if let Call::Attach { queue, .. }
        | Call::Purge(queue)
        | Call::Condemn { queue, .. }
        | Call::Peek { queue, .. } = call
        {
            queues.catch_up(queue, &mut desk);
        }
        match call {
            Call::Ping => return Ok(Some(Answer::Done)),
            Call::Flush => {
                let task = self.start(Work::Answer(caller, Answer::Done));
                self.await_peers(task);
                self.await_forwards(task);
                self.step(task);
            }
            Call::Drain => {
                let task = self.start(Work::Answer(caller, Answer::Done));
                for to in self.outbox.peers().filter(|&to| to != caller.shard) {
                    if !self.ledger.is_even_with(to) {
                        self.call(task, to, Call::Ping);
                    }
                }
                self.step(task);
            }
            Call::Sync => self.answer_when_synced(caller, Answer::Done),
            Call::Status(namespace, with_store) => {
                return Ok(Some(Answer::Status(self.read_status(namespace, with_store).into())));
            }
            Call::Admit(namespace) => {
                return self.admit_connection(namespace).map(|()| Some(Answer::Done));
            }
            Call::Inspect(namespace, request) => {
                return Ok(self.inspect(caller, namespace, *request));
            }
            Call::Propose(proposal) => {
                let writer = self.writer.as_mut().expect("proposals go to the writer");
                writer.propose(caller, proposal, &mut self.ids);
            }
            Call::Apply(change) => {
                let task = self.start(Work::Answer(caller, Answer::Done));
                if self.apply_change(change, task) {
                    self.await_peers(task);
                }
                self.step(task);
            }
            Call::Measure(ids) => return Ok(Some(Answer::Measures(self.measure(&ids)))),
            Call::Renew(queue) => {
                queues.renew(queue, now_ms);
                return Ok(Some(Answer::Done));
            }
            Call::Attach { queue, consumer, terms } => {
                return queues.attach(queue, consumer, terms).map(|()| Some(Answer::Done));
            }
            Call::Detach { queue, consumer } => self.on_detach(caller, queue, consumer),
            Call::Pause { queue, consumer } => {
                queues.set_paused(queue, consumer, true);
                let task = self.recall(caller, queue);
                self.step(task);
            }
            Call::Get(queue, id) => {
                queues.renew(queue, now_ms);
                queues.get(queue, caller, ConnectionRef { shard: caller.shard, id })?;
            }
            Call::Purge(queue) => self.purge(caller, queue)?,
            Call::Peek { queue, skip, count } => self.peek(caller, queue, skip, count)?,
            Call::Redrive { queue, to, count } => self.redrive(caller, queue, to, count)?,
            Call::Replay(queue, replay) => self.start_replay(caller, queue, replay)?,
            Call::CancelReplay(queue) => {
                self.cancel_replay(queue)?;
                self.answer_when_synced(caller, Answer::Done);
            }
            Call::Condemn { queue, if_unused, if_empty } => {
                let waiting = queues.condemn(queue, if_unused, if_empty)?;
                return Ok(Some(Answer::Reply(Reply::Removed(waiting))));
            }
            Call::Read(read) => self.store.streams.read(caller, read),
            Call::Trim(parts) => self.on_trim(caller, parts),
            Call::FindShare(namespace, share) => self.find_share(caller, &(namespace, share)),
            Call::Retained(query) => self.chores.push(Chore::Scan(Scan::new(caller, query))),
            Call::Group(call) => return self.on_group_call(caller, call),
            Call::Backup(id, call) => return self.on_backup_call(caller, id, call),
        }
        Ok(None)
    }

    pub(super) fn answer_when_synced(&mut self, caller: Caller, answer: Answer) {
        let task = self.start(Work::Answer(caller, answer));
        self.await_sync(task);
        self.step(task);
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

    /// Starts a task during which a queue serves nobody, so that nothing overtakes the messages on
    /// their way to the caller's shard. They come back ahead of the ping's answer.
    fn recall(&mut self, caller: Caller, queue: DestinationId) -> TaskKey {
        let task = self.start(Work::Recall(caller, queue));
        self.store.queues.suspend(queue);
        self.call(task, caller.shard, Call::Ping);
        task
    }

    fn on_detach(&mut self, caller: Caller, queue: DestinationId, consumer: ConsumerRef) {
        let task = self.recall(caller, queue);
        // When the broker stops, its consumers do not leave by choice, so their queues stay.
        if self.store.queues.detach(queue, consumer, self.now.monotonic_ms)
            && !self.lifecycle.is_stopping()
        {
            self.auto_delete(task, queue);
        }
        self.step(task);
    }
}
