//! A request about groups on its way: from the asker's shard to those of the groups, and back.

use trifurca_model::{
    GroupAction, GroupError, GroupReply, GroupRequest, GroupResult, GroupSummary, NamespaceId,
    Offset, Refusal, RefusalKind, Reply, Resource, ShardId,
};

use super::reports::Reporting;
use super::reset::Resetting;
use super::{Group, GroupKey};
use crate::ids::{ConnectionId, PartitionId, TaskKey};
use crate::mesh::{Answer, Call, CallId, Caller};
use crate::shard::Shard;
use crate::shard::tasks::{Requester, Work};
use crate::slots::Slot;

/// A question for a shard about its groups in a namespace.
#[derive(Debug)]
pub struct GroupCall(NamespaceId, Question);

#[derive(Debug)]
pub(super) enum Question {
    Act(String, GroupAction),
    /// The client of an earlier call has gone.
    Abandon(String, CallId),
    List,
    /// For reports, on one group or all, that still lack their partitions' ends.
    Report(Option<String>),
    Move {
        group: String,
        offsets: Vec<(PartitionId, Offset)>,
        is_dry_run: bool,
    },
    Remove(String),
}

/// What a task about groups does with its answers.
#[derive(Debug)]
pub struct GroupWork {
    requester: Requester,
    namespace: NamespaceId,
    job: Result<Job, Refusal>,
}

#[derive(Debug)]
pub(super) enum Job {
    Act(Vec<GroupResult>),
    List(Vec<GroupSummary>),
    Report(Reporting),
    Reset(Resetting),
}

/// A connection's join or sync, which may wait for long.
#[derive(Debug)]
pub(super) struct Waiting {
    namespace: NamespaceId,
    group: String,
    call: CallId,
}

impl GroupWork {
    pub fn take(&mut self, part: u32, answer: Answer) {
        let Ok(job) = &mut self.job else { return };
        match (job, answer) {
            (_, Answer::Refused(refusal)) => self.job = Err(refusal),
            (Job::Act(results), Answer::Reply(Reply::Group(GroupReply::Outcomes(mut one)))) => {
                results[part as usize] = one.pop().expect("an action has a result")
            }
            (Job::List(all), Answer::Reply(Reply::Group(GroupReply::Listed(some)))) => {
                all.extend(some)
            }
            (Job::Report(reporting), answer) => reporting.take(answer),
            (Job::Reset(resetting), answer) => resetting.take(answer),
            (job, answer) => unreachable!("{job:?} made no call that {answer:?} answers"),
        }
    }
}

impl Shard {
    /// Either sees to it that the requester gets a reply, or returns the refusal.
    pub(in crate::shard) fn on_group_request(
        &mut self,
        requester: Requester,
        namespace: NamespaceId,
        request: GroupRequest,
    ) -> Result<(), Refusal> {
        let asker = (requester, namespace);
        match request {
            GroupRequest::Act(actions) => self.start_actions(asker, actions),
            GroupRequest::List => self.ask_all(asker, Job::List(Vec::new()), || Question::List),
            GroupRequest::ReportAll => {
                self.ask_all(asker, Job::Report(Reporting::of_all()), || Question::Report(None))
            }
            GroupRequest::Report(name) => {
                self.ask_for_report(asker, Job::Report(Reporting::of_one()), name)
            }
            GroupRequest::Reset(reset) => self.start_reset(asker, reset)?,
            GroupRequest::Remove(name) => {
                self.relay(asker, self.shard_of_group(&name), Question::Remove(name))
            }
        }
        Ok(())
    }

    /// `None` means that the answer will follow.
    pub(in crate::shard) fn on_group_call(
        &mut self,
        caller: Caller,
        GroupCall(namespace, question): GroupCall,
    ) -> Result<Option<Answer>, Refusal> {
        let reply = match question {
            Question::Act(name, action) => {
                self.on_group_action(caller, (namespace, &name), action);
                return Ok(None);
            }
            Question::Abandon(name, call) => {
                if let Some(key) = self.groups.find(namespace, &name) {
                    let waiter = Caller { call, ..caller };
                    self.with_membership(key, |it, now| it.abandon(&waiter, now));
                    self.review_group(key);
                }
                return Ok(Some(Answer::Done));
            }
            Question::List => {
                let summarize = |group: &Group| GroupSummary {
                    name: group.name.clone(),
                    state: group.membership.state(),
                    protocol_type: group.membership.protocol_type().into(),
                };
                let groups = self.groups.list(namespace).map(summarize).collect();
                Ok(Reply::Group(GroupReply::Listed(groups)))
            }
            Question::Report(name) => self.draft_reports(namespace, name.as_deref()),
            Question::Move { group, offsets, is_dry_run } => {
                self.move_offsets((namespace, &group), offsets, is_dry_run)
            }
            Question::Remove(name) => self.remove_group(namespace, &name),
        };
        self.answer_when_synced(caller, reply.map_or_else(Answer::Refused, Answer::Reply));
        Ok(None)
    }

    pub(in crate::shard) fn finish_group_work(&mut self, work: GroupWork) {
        let GroupWork { requester, namespace, job } = work;
        let reply = match job {
            Ok(Job::Act(results)) => {
                if let Requester::Connection(id) = requester {
                    self.groups.waiting.remove(&id);
                }
                Ok(GroupReply::Outcomes(results))
            }
            Ok(Job::List(mut all)) => {
                all.retain(|it| self.may_see(requester, Resource::Group, &it.name));
                all.sort_by(|a, b| a.name.cmp(&b.name));
                Ok(GroupReply::Listed(all))
            }
            Ok(Job::Report(it)) => return self.continue_report((requester, namespace), it),
            Ok(Job::Reset(it)) => match self.continue_reset((requester, namespace), it) {
                Ok(()) => return,
                Err(refusal) => Err(refusal),
            },
            Err(refusal) => Err(refusal),
        };
        self.reply(requester, reply.map(Reply::Group));
    }

    /// A connection's socket has closed, perhaps while it waits for a rebalance.
    pub(in crate::shard) fn stop_waiting_for_group(&mut self, connection: ConnectionId) {
        if let Some(Waiting { namespace, group, call }) = self.groups.waiting.remove(&connection) {
            let to = self.shard_of_group(&group);
            self.relay((Requester::Nobody, namespace), to, Question::Abandon(group, call));
        }
    }

    pub(super) fn shard_of_group(&self, name: &str) -> ShardId {
        self.slots.shard_of(Slot::of_name(name))
    }

    /// Makes the calls, and goes on with `job` when all are answered.
    pub(super) fn run_job(
        &mut self,
        (requester, namespace): Asker,
        job: Job,
        calls: impl IntoIterator<Item = (ShardId, Call)>,
    ) -> TaskKey {
        let task = self.start(Work::Group(GroupWork { requester, namespace, job: Ok(job) }));
        for (part, (to, call)) in (0..).zip(calls) {
            self.call_for(CallId { task, part }, to, call);
        }
        self.step(task);
        task
    }

    pub(super) fn ask_for_report(&mut self, asker: Asker, job: Job, name: String) {
        let to = self.shard_of_group(&name);
        self.run_job(asker, job, [(to, call(asker, Question::Report(Some(name))))]);
    }

    /// Asks a question whose answer is the reply.
    pub(super) fn relay(&mut self, asker: Asker, to: ShardId, question: Question) {
        self.start_call(Work::Reply(asker.0, Ok(Reply::Done)), to, call(asker, question));
    }

    /// The group that an administrator means.
    pub(super) fn named_group(
        &self,
        namespace: NamespaceId,
        name: &str,
    ) -> Result<GroupKey, Refusal> {
        let missing = || Refusal::new(RefusalKind::NotFound, format!("no group {name:?}"));
        self.groups.find(namespace, name).ok_or_else(missing)
    }

    /// Members would undo whatever an administrator did to their offsets.
    pub(super) fn require_no_members(&self, key: GroupKey) -> Result<(), Refusal> {
        let Group { name, membership, .. } = &self.groups.table[key];
        if membership.has_members() {
            let reason = format!("group {name:?} has members; stop its consumers first");
            return Err(Refusal::new(RefusalKind::Precondition, reason));
        }
        Ok(())
    }

    fn remove_group(&mut self, namespace: NamespaceId, name: &str) -> Result<Reply, Refusal> {
        let key = self.named_group(namespace, name)?;
        self.require_no_members(key)?;
        self.delete_group(key);
        Ok(Reply::Done)
    }

    fn ask_all(&mut self, asker: Asker, job: Job, question: impl Fn() -> Question) {
        let calls = self.outbox.everyone().map(|to| (to, call(asker, question())));
        self.run_job(asker, job, calls);
    }

    fn start_actions(&mut self, asker: Asker, actions: Vec<(String, GroupAction)>) {
        let awaited = match &actions[..] {
            [(group, GroupAction::Join(_) | GroupAction::Sync(_))] => Some(group.clone()),
            _ => None,
        };
        let (requester, namespace) = asker;
        let denials: Vec<_> = actions
            .iter()
            .map(|(name, it)| self.judge_group_action(requester, name, it).err())
            .collect();
        let results = denials.iter().map(|it| Err(it.unwrap_or(GroupError::Unavailable)));
        let job = Ok(Job::Act(results.collect()));
        let task = self.start(Work::Group(GroupWork { requester, namespace, job }));
        for (part, (name, action)) in
            (0..).zip(actions).filter(|it| denials[it.0 as usize].is_none())
        {
            let to = self.shard_of_group(&name);
            self.call_for(CallId { task, part }, to, call(asker, Question::Act(name, action)));
        }
        if let (Some(group), Requester::Connection(id)) = (awaited, requester) {
            let call = CallId { task, part: 0 };
            self.groups.waiting.insert(id, Waiting { namespace, group, call });
        }
        self.step(task);
    }
}

/// Who has made a request, and in which namespace.
pub(super) type Asker = (Requester, NamespaceId);

fn call((_, namespace): Asker, question: Question) -> Call {
    Call::Group(GroupCall(namespace, question))
}
