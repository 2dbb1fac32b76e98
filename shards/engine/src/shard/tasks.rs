//! Work that waits for other shards or for the disk: a count of what is still to come, and what
//! to do when that reaches zero.

use trifurca_model::{
    AdminReply, Backup, ConsumerId, DestinationId, NamespaceId, Outcome, Refusal, Reply, Request,
    ShardId, ShardStatus,
};

use super::Shard;
use super::admin::Inspection;
use super::chores::{Chore, Redrive};
use super::clients::{Attempt, Subscribing};
use super::deletion::Deletion;
use super::describe::{Showing, Survey};
use super::fetch::Reads;
use super::forwarding::Transaction;
use super::groups::GroupWork;
use super::guard::Admission;
use super::lookup::Lookup;
use super::produce::Appending;
use super::readers::ReaderWork;
use super::retained::Round;
use crate::host::AdminTicket;
use crate::ids::{ClientKey, ConnectionId, ForwardId, TaskKey};
use crate::mesh::{Answer, Call, CallId, Caller, Control};
use crate::store::Waiter;

/// Who gets a request's reply.
#[derive(Clone, Copy, Debug)]
pub enum Requester {
    Connection(ConnectionId),
    Admin(AdminTicket),
    /// The broker itself, for its `$SYS` topics.
    Counters,
    /// The broker itself, for a namespace's storage quota.
    Quota(NamespaceId),
    /// The broker itself, tidying up.
    Nobody,
}

#[derive(Debug)]
pub struct Task {
    /// Answers and syncs, and one more until whoever started it has called [`Shard::step`].
    pub waiting: u32,
    pub work: Work,
}

#[derive(Debug)]
pub enum Work {
    /// Gives this reply, unless an answer brings another or a refusal.
    Reply(Requester, Result<Reply, Refusal>),
    /// Gives this answer.
    Answer(Caller, Answer),
    /// Lets the queue go on, and answers.
    Recall(Caller, DestinationId),
    Pause(ConnectionId, ConsumerId),
    /// Lets a connection in, unless the keeper of quotas refuses it.
    Admit(ConnectionId, Box<Admission>, Result<(), Refusal>),
    Inspect(Box<Inspection>),
    /// Tells an operator how its publish has ended.
    Published(Requester, Outcome),
    Append(Appending),
    Consume(ConnectionId, ConsumerId, Result<(), Refusal>),
    /// Answers the request that has opened a client session.
    Greet(ConnectionId, Reply),
    /// Stands for a will on its way, which is this session's.
    Will(ClientKey),
    Subscribe(Subscribing),
    Backfill(Round),
    Attempt(Attempt),
    Create(Requester, Result<DestinationId, Refusal>),
    Delete(Deletion),
    /// Sends the last bytes to a connection that has ended, and closes its socket.
    HangUp(ConnectionId, Vec<u8>),
    Survey(Requester, Survey),
    Status(Requester, Vec<ShardStatus>),
    Lookup(Lookup),
    Read(Requester, Reads),
    /// Makes a request again, once the connection has adopted the queue that it names.
    Retry(ConnectionId, Request),
    Commit(Transaction),
    /// Tells every shard that a lane will never send its forwards up to this one again.
    Forwarded(ForwardId),
    /// Starts a redrive, once the queues that may be full are measured.
    Redrive(Redrive),
    /// Takes the answers to the next stage of a queue's replay, if that still waits for this task.
    Replay(DestinationId, Vec<Answer>),
    Reader(ReaderWork),
    Group(GroupWork),
    /// Gathers each shard's files, and then lets all shards go on.
    Backup(Requester, Backup),
}

impl Shard {
    pub(super) fn start(&mut self, work: Work) -> TaskKey {
        self.tasks.insert(Task { waiting: 1, work })
    }

    /// Starts a task that has only one call to make.
    pub(super) fn start_call(&mut self, work: Work, to: ShardId, call: Call) {
        let task = self.start(work);
        self.call(task, to, call);
        self.step(task);
    }

    pub(super) fn call(&mut self, task: TaskKey, to: ShardId, call: Call) {
        self.call_for(CallId { task, part: 0 }, to, call);
    }

    pub(super) fn call_for(&mut self, id: CallId, to: ShardId, call: Call) {
        self.tasks[id.task].waiting += 1;
        self.outbox.control(to, Control::Call(id, call));
    }

    /// Has `task` wait until every other shard has seen all that this one has sent so far.
    pub(super) fn await_peers(&mut self, task: TaskKey) {
        self.outbox.peers().for_each(|to| self.call(task, to, Call::Ping));
    }

    /// Has `task` wait until all that this shard has appended so far is synced.
    pub(super) fn await_sync(&mut self, task: TaskKey) {
        self.tasks[task].waiting += 1;
        self.store.commits.wait(Waiter::Task(task));
    }

    pub(super) fn on_answer(&mut self, CallId { task, part }: CallId, answer: Answer) {
        match (&mut self.tasks[task].work, answer) {
            (Work::Group(work), answer) => work.take(part, answer),
            (_, Answer::Done) | (Work::Lookup(_), _) => {}
            (Work::Replay(_, answers), answer) => answers.push(answer),
            (Work::Redrive(redrive), Answer::Measures(measures)) => redrive.add(measures),
            (
                Work::Reply(_, result) | Work::Delete(Deletion { result, .. }),
                Answer::Reply(reply),
            ) => *result = Ok(reply),
            (
                Work::Reply(_, result) | Work::Delete(Deletion { result, .. }),
                Answer::Refused(refusal),
            ) => *result = Err(refusal),
            (Work::Inspect(inspection), Answer::Reply(Reply::Admin(share))) => {
                inspection.shares.push((part, *share))
            }
            (Work::Consume(_, _, result) | Work::Admit(_, _, result), Answer::Refused(refusal)) => {
                *result = Err(refusal)
            }
            (Work::Subscribe(subscribing), Answer::Refused(refusal)) => {
                subscribing.refuse(part as usize, refusal)
            }
            (Work::Subscribe(_), Answer::Destination(queue)) => {
                self.attach_to_share(CallId { task, part }, queue)
            }
            (Work::Backfill(round), Answer::Retained(page)) => {
                round.pages.push((ShardId(part as u16), page))
            }
            (Work::Create(_, result), Answer::Destination(id)) => *result = Ok(id),
            (Work::Create(_, result), Answer::Refused(refusal)) => *result = Err(refusal),
            (Work::Survey(_, survey), Answer::Measures(measures)) => survey.add(measures),
            (Work::Status(_, statuses), Answer::Status(status)) => {
                statuses[part as usize] = *status
            }
            (Work::Read(_, reads), Answer::Read(results)) => {
                reads.add(results);
                self.hurry(task);
            }
            (Work::Reader(work), Answer::Read(results)) => work.results.extend(results),
            (Work::Backup(_, backup), Answer::BackupFiles(files)) => backup.files.extend(files),
            (work, answer) => unreachable!("{work:?} made no call that {answer:?} answers"),
        }
        self.step(task);
    }

    /// One of the things that `task` waits for has come.
    pub(super) fn step(&mut self, task: TaskKey) {
        self.tasks[task].waiting -= 1;
        if self.tasks[task].waiting > 0 {
            return;
        }
        match self.tasks.remove(task).expect("it was just there").work {
            Work::Reply(requester, result) => self.reply(requester, result),
            Work::Answer(caller, answer) => self.outbox.answer(caller, answer),
            Work::Pause(connection, consumer) => self.finish_pause(connection, consumer),
            Work::Recall(caller, queue) => {
                self.store.queues.resume(queue);
                self.outbox.answer(caller, Answer::Done);
            }
            Work::Admit(connection, admission, result) => {
                self.finish_admission(connection, *admission, result)
            }
            Work::Inspect(inspection) => self.finish_inspection(*inspection),
            Work::Published(requester, outcome) => {
                self.reply(requester, Ok(Reply::Admin(AdminReply::Published(outcome).into())))
            }
            Work::Append(appending) => self.finish_append(appending),
            Work::Consume(connection, consumer, result) => {
                self.finish_consume(connection, consumer, result)
            }
            Work::Greet(connection, reply) => self.greet(connection, reply),
            Work::Will(_) => {}
            Work::Subscribe(subscribing) => self.finish_subscribe(subscribing),
            Work::Backfill(round) => self.finish_stage_of(round),
            Work::Attempt(attempt) => self.finish_attempt(task, attempt),
            Work::Create(requester, Ok(id)) => self.survey(requester, vec![id], Showing::One),
            Work::Create(requester, Err(refusal)) => self.reply(requester, Err(refusal)),
            Work::Delete(deletion) => self.finish_deletion(deletion),
            Work::HangUp(connection, last) => self.connections.hang_up(connection, last),
            Work::Survey(requester, survey) => self.finish_survey(requester, survey),
            Work::Status(Requester::Quota(namespace), statuses) => {
                self.take_measure(namespace, &statuses)
            }
            Work::Status(requester, statuses) => self.reply(requester, Ok(Reply::Status(statuses))),
            Work::Lookup(lookup) => self.finish_lookup(lookup),
            Work::Read(requester, reads) => self.finish_reads(task, requester, reads),
            Work::Retry(id, request) if self.connections.get(id).is_some() => {
                self.on_request(id, request)
            }
            Work::Retry(..) => {}
            Work::Commit(transaction) => self.finish_commit(transaction),
            Work::Forwarded(id) => self
                .outbox
                .everyone()
                .for_each(|to| self.outbox.control(to, Control::Forwarded(id))),
            Work::Redrive(redrive) => self.chores.push(Chore::Redrive(redrive)),
            Work::Replay(queue, answers) => self.on_replay_answers(queue, task, answers),
            Work::Reader(work) => self.finish_reader_work(work),
            Work::Group(work) => self.finish_group_work(work),
            Work::Backup(requester, backup) => self.finish_cut(requester, backup),
        }
    }

    pub(super) fn reply(&mut self, requester: Requester, result: Result<Reply, Refusal>) {
        match requester {
            Requester::Connection(id) => self.reply_to_connection(id, result),
            Requester::Admin(ticket) => self.admin_answers.push((ticket, result)),
            Requester::Counters | Requester::Quota(_) | Requester::Nobody => {}
        }
    }
}
