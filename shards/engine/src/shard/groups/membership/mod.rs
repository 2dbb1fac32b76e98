//! Who is in one group: the state machine of Kafka's classic rebalance protocol.
//!
//! A rebalance has two rounds. All members join, and are told the generation and its leader. All
//! then sync, and are told what the leader has assigned. Eager and cooperative rebalancing differ
//! only in what the members put in those bytes.
//!
//! It knows no shard and no disk. Each call gets a [`Moment`] with the time, and leaves there what
//! is to be stored and said. `W` stands for a request, and each one given is answered exactly once.

mod join;
mod rebalance;
mod roster;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use trifurca_model::{
    GroupError, GroupMember, GroupOutcome, GroupResult, GroupRoll, GroupState, MemberClaim,
    MemberName, SyncGroup,
};

use self::roster::{Member, Roster, Stage};
use super::consumer_protocol::{self, CONSUMER};
use super::limits;

/// After a restart, sessions start this much later: clients that have lost the broker back off.
const RESTART_GRACE_MS: u64 = 5000;

/// The time of a call, and what came of it.
#[derive(Debug)]
pub struct Moment<W> {
    now_ms: u64,
    /// To be given once the roll is stored, if it must be.
    pub answers: Vec<(W, GroupResult)>,
    pub must_store: bool,
    /// The members that were removed against their will, each with the reason.
    pub evicted: Vec<(String, &'static str)>,
}

impl<W> Moment<W> {
    pub fn at(now_ms: u64) -> Self {
        Self { now_ms, answers: Vec::new(), must_store: false, evicted: Vec::new() }
    }

    fn refuse(&mut self, waiter: Option<W>, error: GroupError) {
        self.answers.extend(waiter.map(|waiter| (waiter, Err(error))));
    }
}

#[derive(Clone, Copy, Debug)]
enum Phase {
    Empty,
    /// The first rebalance of an empty group gathers members for a while, even if all have joined.
    Joining {
        deadline_ms: u64,
        gathers_until_ms: Option<u64>,
    },
    Syncing {
        deadline_ms: u64,
    },
    /// Until the deadline, some members may not have asked for their assignments.
    Stable {
        deadline_ms: Option<u64>,
    },
}

#[derive(Debug)]
pub struct Membership<W> {
    phase: Phase,
    generation: i32,
    protocol_type: String,
    protocol: String,
    /// During a rebalance it may name a member that has gone.
    leader: String,
    roster: Roster<W>,
    join_delay_ms: u64,
}

impl<W: PartialEq> Membership<W> {
    pub fn new(join_delay_ms: u64) -> Self {
        Self {
            phase: Phase::Empty,
            generation: 0,
            protocol_type: String::new(),
            protocol: String::new(),
            leader: String::new(),
            roster: Roster::new(),
            join_delay_ms,
        }
    }

    /// Carries on from a stored roll. A generation that had no assignment yet rebalances.
    pub fn restore(roll: GroupRoll, join_delay_ms: u64, now_ms: u64) -> Self {
        let GroupRoll { state, generation, protocol_type, protocol, leader, members } = roll;
        let mut group =
            Self { generation, protocol_type, protocol, leader, ..Self::new(join_delay_ms) };
        let start_ms = now_ms + RESTART_GRACE_MS;
        for GroupMember { id, profile, assignment } in members {
            let mut member = Member::new(profile, start_ms);
            (member.is_new, member.assignment) = (false, assignment);
            group.roster.insert(id, member);
        }
        group.phase = match state {
            GroupState::Empty => Phase::Empty,
            GroupState::Stable => Phase::Stable { deadline_ms: None },
            GroupState::PreparingRebalance | GroupState::CompletingRebalance => Phase::Joining {
                deadline_ms: start_ms + group.rebalance_timeout_ms(),
                gathers_until_ms: None,
            },
        };
        group
    }

    pub fn state(&self) -> GroupState {
        match self.phase {
            Phase::Empty => GroupState::Empty,
            Phase::Joining { .. } => GroupState::PreparingRebalance,
            Phase::Syncing { .. } => GroupState::CompletingRebalance,
            Phase::Stable { .. } => GroupState::Stable,
        }
    }

    pub fn protocol_type(&self) -> &str {
        &self.protocol_type
    }

    pub fn has_members(&self) -> bool {
        !self.roster.is_empty()
    }

    /// Whether it has no member and expects none.
    pub fn is_idle(&self) -> bool {
        !self.has_members() && !self.roster.has_invited()
    }

    pub fn roll(&self) -> GroupRoll {
        GroupRoll { members: self.roster.list(), ..self.roll_without_members() }
    }

    /// The streams whose offsets are in use. `None` is all, for a member that does not tell.
    pub fn subscriptions(&self) -> Result<Option<BTreeSet<&str>>, GroupError> {
        if self.has_members() && self.protocol_type != CONSUMER {
            return Err(GroupError::NotEmpty);
        }
        let mut protocols = self.roster.iter().flat_map(|(_, member)| &member.profile.protocols);
        Ok(protocols.try_fold(BTreeSet::new(), |mut streams, (_, metadata)| {
            streams.extend(consumer_protocol::subscription(metadata)?);
            Some(streams)
        }))
    }

    pub fn sync(&mut self, sync: SyncGroup, waiter: W, moment: &mut Moment<W>) {
        if let Err(error) = self.check_sync(&sync, moment.now_ms) {
            return moment.refuse(Some(waiter), error);
        }
        let id = &sync.claim.name.id;
        let earlier = self.roster.set_stage(id, Stage::Syncing(waiter), moment.now_ms);
        moment.refuse(earlier, GroupError::Rebalancing);
        let Phase::Syncing { deadline_ms } = self.phase else {
            return self.hand_out(id, moment);
        };
        if *id != self.leader {
            return;
        }
        if sync.assignments.iter().map(|(_, it)| it.len()).sum::<usize>() > limits::GROUP_BYTES {
            let waiter = self.roster.set_stage(id, Stage::Joined, moment.now_ms);
            moment.refuse(waiter, GroupError::TooLarge);
            return self.rebalance(moment);
        }
        sync.assignments.into_iter().for_each(|(id, it)| self.roster.assign(&id, it));
        self.phase = Phase::Stable { deadline_ms: Some(deadline_ms) };
        moment.must_store = true;
        for id in self.roster.ids_where(|member| member.stage.waiter().is_some()) {
            self.hand_out(&id, moment);
        }
    }

    pub fn heartbeat(&mut self, claim: &MemberClaim, now_ms: u64) -> Result<(), GroupError> {
        self.hear(claim, now_ms)?;
        match self.phase {
            Phase::Joining { .. } => Err(GroupError::Rebalancing),
            _ => Ok(()),
        }
    }

    /// A member may commit until the next generation starts, which is how it hands partitions on.
    pub fn allow_commit(&mut self, claim: &MemberClaim, now_ms: u64) -> Result<(), GroupError> {
        if claim.generation < 0 && !self.has_members() {
            return Ok(());
        }
        self.hear(claim, now_ms)?;
        match self.phase {
            Phase::Syncing { .. } => Err(GroupError::Rebalancing),
            _ => Ok(()),
        }
    }

    /// An administrator names a static member by its instance id alone.
    pub fn leave(
        &mut self,
        names: Vec<MemberName>,
        moment: &mut Moment<W>,
    ) -> Vec<Result<(), GroupError>> {
        let mut has_shrunk = false;
        let leave = |mut name: MemberName| {
            if let Some(instance_id) = name.instance_id.as_ref().filter(|_| name.id.is_empty()) {
                name.id = self.roster.holder_of(instance_id).cloned().unwrap_or_default();
            }
            if !self.roster.uninvite(&name.id) {
                self.roster.identify(&name)?;
                self.remove(&name.id, GroupError::UnknownMember, moment);
                has_shrunk = true;
            }
            Ok(())
        };
        let results = names.into_iter().map(leave).collect();
        if has_shrunk {
            self.rebalance(moment);
        }
        self.advance(moment);
        results
    }

    /// Ends the wait of a request whose client has gone. A member may come back within its
    /// session, but no generation is held up for one that was never in any.
    pub fn abandon(&mut self, waiter: &W, moment: &mut Moment<W>) {
        let Some(id) = self.roster.ids_where(|it| it.stage.waiter() == Some(waiter)).pop() else {
            return;
        };
        self.interrupt(&id, GroupError::Unavailable, moment);
        if self.roster.get(&id).is_some_and(|member| member.is_new) {
            self.roster.remove(&id);
            self.advance(moment);
        }
    }

    /// Ends the wait of every request.
    pub fn interrupt_all(&mut self, error: GroupError, moment: &mut Moment<W>) {
        for id in self.roster.ids_where(|member| member.stage.waiter().is_some()) {
            self.interrupt(&id, error, moment);
        }
    }

    fn interrupt(&mut self, id: &str, error: GroupError, moment: &mut Moment<W>) {
        let waiter = self.roster.set_stage(id, Stage::Joined, moment.now_ms);
        moment.refuse(waiter, error);
    }

    /// Takes a member out. A request that it has waiting gets `error`.
    fn remove(&mut self, id: &str, error: GroupError, moment: &mut Moment<W>) -> Member<W> {
        if self.roster.get(id).is_some_and(|member| member.stage.waiter().is_some()) {
            self.interrupt(id, error, moment);
        }
        self.roster.remove(id).expect("the caller has identified it")
    }

    /// Checks that a request is from a member of this generation, whose session starts anew.
    fn hear(&mut self, claim: &MemberClaim, now_ms: u64) -> Result<(), GroupError> {
        self.roster.identify(&claim.name)?;
        if claim.generation != self.generation {
            return Err(GroupError::StaleGeneration);
        }
        self.roster.hear(&claim.name.id, now_ms);
        Ok(())
    }

    fn check_sync(&mut self, sync: &SyncGroup, now_ms: u64) -> Result<(), GroupError> {
        self.heartbeat(&sync.claim, now_ms)?;
        let differs = |said: &Option<String>, own| said.as_ref().is_some_and(|said| said != own);
        if differs(&sync.protocol_type, &self.protocol_type)
            || differs(&sync.protocol, &self.protocol)
        {
            return Err(GroupError::InconsistentProtocol);
        }
        Ok(())
    }

    /// Answers a member's sync.
    fn hand_out(&mut self, id: &str, moment: &mut Moment<W>) {
        let waiter = self.roster.set_stage(id, Stage::Settled, moment.now_ms);
        let (waiter, member) = waiter.zip(self.roster.get(id)).expect("it is syncing");
        let assigned = GroupOutcome::Assigned {
            protocol_type: self.protocol_type.clone(),
            protocol: self.protocol.clone(),
            assignment: member.assignment.clone(),
        };
        moment.answers.push((waiter, Ok(assigned)));
    }

    fn roll_without_members(&self) -> GroupRoll {
        GroupRoll {
            state: self.state(),
            generation: self.generation,
            protocol_type: self.protocol_type.clone(),
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            members: Vec::new(),
        }
    }
}
