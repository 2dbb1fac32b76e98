//! What a group's member has been told stays true across crashes: no generation means two things,
//! a member of an old one cannot commit, and no offset that was acknowledged or read goes back.

use std::collections::BTreeMap;
use std::sync::Arc;

use trifurca_model::{
    CommittedOffset, GroupAction, GroupError, GroupOutcome, GroupReply, GroupRequest, GroupResult,
    JoinGroup, JoinedGroup, MemberClaim, MemberName, MemberProfile, PartitionName, Reply, Request,
    StreamSettings, SyncGroup,
};

use crate::Outcome;
use crate::stage::{Coverage, Stage, Story};

const GROUPS: [&str; 2] = ["first", "second"];
const WORKERS: usize = 6;
const STREAM: &str = "log";

/// What a worker does next.
#[derive(Clone, Debug, Default)]
enum Step {
    #[default]
    Join,
    /// With the members' ids, if it leads.
    Sync(Vec<String>),
    Work,
}

/// A request without an answer, and what was known of the group when it was made.
struct Asked {
    ticket: u64,
    action: GroupAction,
    known: Known,
}

#[derive(Default)]
struct Worker {
    name: MemberName,
    generation: i32,
    step: Step,
    asked: Option<Asked>,
    /// It does nothing until then, on the clients' clock.
    wakes_at_ms: u64,
    /// It has not been heard since the broker started.
    is_returning: bool,
}

/// The latest that any member of a group has been told.
#[derive(Clone, Copy, Default)]
struct Known {
    generation: i32,
    /// Workers commit to the partition of their own number, each time a higher offset.
    offsets: [i64; WORKERS],
}

#[derive(Default)]
pub struct Groups {
    workers: [Worker; WORKERS],
    known: [Known; GROUPS.len()],
    /// By group and generation: the leader that assigns, and what it has assigned.
    leaders: BTreeMap<(usize, i32), String>,
    assignments: BTreeMap<(usize, i32), Arc<[u8]>>,
    serial: i64,
    coverage: Coverage,
}

impl Story for Groups {
    /// A group with no members or offsets ends after ten minutes, and its generations with it.
    const LONGEST_JUMP_MS: i64 = 60_000;

    fn set_up(stage: &mut Stage) -> Outcome<Self> {
        let partitions = WORKERS as u32;
        stage.create(STREAM, StreamSettings { partitions, ..Default::default() }, &[])?;
        let cases =
            ["a member outlasts a restart", "a commit is fenced", "a static member returns"];
        let mut story = Self { coverage: cases.map(|case| (case, 0)).into(), ..Self::default() };
        story.workers[0].name.instance_id = Some("static".into());
        Ok(story)
    }

    fn connect(&mut self, _: &mut Stage) -> Outcome {
        for worker in &mut self.workers {
            (worker.asked, worker.is_returning) = (None, true);
        }
        Ok(())
    }

    fn act(&mut self, stage: &mut Stage) {
        let (number, now_ms) = (stage.rng.usize(..WORKERS), stage.world.client_ms());
        let (worker, group) = (&mut self.workers[number], number % GROUPS.len());
        if worker.asked.is_some() || worker.wakes_at_ms > now_ms {
            return;
        }
        self.serial += 1;
        let claim = MemberClaim { name: worker.name.clone(), generation: worker.generation };
        let action = match (&worker.step, stage.rng.u16(..300)) {
            (_, 0) => return worker.wakes_at_ms = now_ms + 500,
            (_, 1..3) => return worker.start_over(),
            (Step::Join, _) => GroupAction::Join(join(&worker.name).into()),
            (Step::Sync(members), _) => {
                let assignment = Arc::<[u8]>::from(self.serial.to_be_bytes());
                let assignments =
                    members.iter().map(|id| (id.clone(), assignment.clone())).collect();
                let sync = SyncGroup { claim, protocol_type: None, protocol: None, assignments };
                GroupAction::Sync(sync.into())
            }
            (Step::Work, 3) => GroupAction::Leave(vec![claim.name]),
            (Step::Work, 4..70) => GroupAction::Heartbeat(claim),
            (Step::Work, 70..130) => GroupAction::FetchOffsets(None),
            (Step::Work, _) => {
                let partition = PartitionName { stream: STREAM.into(), index: number as u32 };
                let metadata = "m".repeat(stage.rng.usize(..500)).into();
                let offset = CommittedOffset { offset: self.serial, leader_epoch: -1, metadata };
                GroupAction::Commit(claim, vec![(partition, offset)])
            }
        };
        let ticket = stage.world.ask(request(group, action.clone()));
        worker.asked = Some(Asked { ticket, action, known: self.known[group] });
    }

    fn listen(&mut self, stage: &mut Stage) -> Outcome {
        for number in 0..WORKERS {
            let asked = &mut self.workers[number].asked;
            if let Some(answer) = asked.as_ref().and_then(|it| stage.world.take_answer(it.ticket)) {
                let asked = asked.take().unwrap();
                self.hear(number, asked, result(answer?))?;
            }
        }
        Ok(())
    }

    fn audit(mut self, stage: &mut Stage) -> Outcome<Coverage> {
        // Every session ends, and the offsets stay.
        stage.world.pass_time(60_000);
        stage.settle()?;
        for group in 0..GROUPS.len() {
            let mut ask =
                |action| Outcome::Ok(result(stage.world.admin(request(group, action))??)?);
            self.read_offsets(group, self.known[group], ask(GroupAction::FetchOffsets(None))?)?;
            let deleted = ask(GroupAction::Delete);
            ensure!(deleted.is_ok() || self.known[group].generation == 0, "{deleted:?}");
        }
        Ok(self.coverage)
    }
}

impl Groups {
    fn hear(&mut self, number: usize, asked: Asked, result: GroupResult) -> Outcome {
        let (worker, group) = (&mut self.workers[number], number % GROUPS.len());
        let is_stale = worker.generation < asked.known.generation;
        match (asked.action, result) {
            (_, Ok(GroupOutcome::Invited(id))) => worker.name.id = id,
            (_, Ok(GroupOutcome::Joined(joined))) => self.enter(number, asked.known, *joined)?,
            (_, Ok(GroupOutcome::Assigned { assignment, .. })) => {
                worker.step = Step::Work;
                // The leader has left out a static member that came back under another id.
                if !assignment.is_empty() {
                    let first = self.assignments.entry((group, worker.generation));
                    let first = first.or_insert(assignment.clone());
                    ensure!(*first == assignment, "a generation has two assignments");
                }
            }
            (GroupAction::Commit(_, offsets), Ok(outcome)) => {
                ensure!(outcome == GroupOutcome::Each(vec![Ok(())]), "a commit got {outcome:?}");
                ensure!(!is_stale, "generation {} has committed too late", worker.generation);
                self.known[group].offsets[number] = offsets[0].1.offset;
                if std::mem::take(&mut worker.is_returning) {
                    self.count("a member outlasts a restart");
                }
            }
            (GroupAction::FetchOffsets(_), Ok(it)) => self.read_offsets(group, asked.known, it)?,
            (GroupAction::Leave(_), Ok(_)) => worker.start_over(),
            (_, Ok(_) | Err(GroupError::Unavailable)) => {}
            (_, Err(GroupError::Rebalancing)) => worker.step = Step::Join,
            (action, Err(GroupError::UnknownMember | GroupError::StaleGeneration)) => {
                worker.start_over();
                if is_stale && matches!(action, GroupAction::Commit(..)) {
                    self.count("a commit is fenced");
                }
            }
            // Its own earlier join has taken effect, though a crash took the answer.
            (_, Err(GroupError::Fenced)) => worker.start_over(),
            (action, Err(error)) => Err(format!("{action:?} got {error:?}"))?,
        }
        Ok(())
    }

    fn enter(&mut self, number: usize, known: Known, joined: JoinedGroup) -> Outcome {
        let (worker, group) = (&mut self.workers[number], number % GROUPS.len());
        let JoinedGroup { member_id, roll, keeps_assignment } = joined;
        let generation = roll.generation;
        ensure!(generation >= known.generation, "{generation} follows {}", known.generation);
        if roll.leader == member_id && !keeps_assignment {
            let first = self.leaders.entry((group, generation)).or_insert(member_id.clone());
            ensure!(*first == member_id, "generation {generation} has two leaders");
        }
        let has_returned = worker.name.id.is_empty() && worker.generation == generation;
        (worker.name.id, worker.generation, worker.is_returning) = (member_id, generation, false);
        worker.step = Step::Sync(roll.members.into_iter().map(|member| member.id).collect());
        self.known[group].generation = self.known[group].generation.max(generation);
        if has_returned {
            self.count("a static member returns");
        }
        Ok(())
    }

    fn read_offsets(&mut self, group: usize, known: Known, outcome: GroupOutcome) -> Outcome {
        let GroupOutcome::Offsets(streams) = outcome else { unreachable!() };
        let mut offsets = [0; WORKERS];
        for (index, committed) in streams.into_iter().flat_map(|stream| stream.partitions) {
            offsets[index as usize] = committed.unwrap().offset;
        }
        for (index, offset) in offsets.into_iter().enumerate() {
            ensure!(offset >= known.offsets[index], "{offset} follows {}", known.offsets[index]);
            let latest = &mut self.known[group].offsets[index];
            *latest = offset.max(*latest);
        }
        Ok(())
    }

    fn count(&mut self, case: &'static str) {
        *self.coverage.get_mut(case).unwrap() += 1;
    }
}

impl Worker {
    /// As if its process had been started again.
    fn start_over(&mut self) {
        (self.name.id, self.step) = (String::new(), Step::Join);
    }
}

fn join(name: &MemberName) -> JoinGroup {
    JoinGroup {
        member_id: name.id.clone(),
        protocol_type: "work".into(),
        profile: MemberProfile {
            instance_id: name.instance_id.clone(),
            client_id: "worker".into(),
            host: String::new(),
            session_timeout_ms: 150,
            rebalance_timeout_ms: 100,
            protocols: vec![("any".into(), Arc::default())],
        },
        takes_invitation: true,
        can_keep_assignment: true,
    }
}

fn request(group: usize, action: GroupAction) -> Request {
    Request::Group(GroupRequest::Act(vec![(GROUPS[group].into(), action)]))
}

fn result(reply: Reply) -> GroupResult {
    let Reply::Group(GroupReply::Outcomes(mut results)) = reply else { unreachable!() };
    results.pop().unwrap()
}
