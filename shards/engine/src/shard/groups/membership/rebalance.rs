//! From one generation to the next: when a rebalance starts and ends, and who is left behind.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use trifurca_model::GroupError;

use super::roster::{Member, Stage};
use super::{Membership, Moment, Phase};

impl<W: PartialEq> Membership<W> {
    /// When [`tick`](Self::tick) is due next.
    pub fn alarm_ms(&self) -> Option<u64> {
        let own_ms = match self.phase {
            Phase::Empty => None,
            Phase::Joining { deadline_ms, gathers_until_ms } => {
                gathers_until_ms.or(Some(deadline_ms))
            }
            Phase::Syncing { deadline_ms } => Some(deadline_ms),
            Phase::Stable { deadline_ms } => deadline_ms,
        };
        own_ms.into_iter().chain(self.roster.alarm_ms()).min()
    }

    /// Does what time alone brings about.
    pub fn tick(&mut self, moment: &mut Moment<W>) {
        let now_ms = moment.now_ms;
        let silent = self.roster.expire(now_ms);
        self.evict(silent, "its session timed out", moment);
        if let Phase::Syncing { deadline_ms } | Phase::Stable { deadline_ms: Some(deadline_ms) } =
            self.phase
            && deadline_ms <= now_ms
        {
            // Without an assignment the leader is among them, so that group rebalances.
            self.phase = Phase::Stable { deadline_ms: None };
            let late = self.roster.ids_where(|member| matches!(member.stage, Stage::Joined));
            self.evict(late, "it did not sync within the rebalance timeout", moment);
        }
        self.advance(moment);
    }

    /// Starts a rebalance, unless one is waiting for joins already.
    pub(super) fn rebalance(&mut self, moment: &mut Moment<W>) {
        let gathers = match self.phase {
            Phase::Joining { .. } => return,
            Phase::Empty => true,
            Phase::Syncing { .. } | Phase::Stable { .. } => false,
        };
        self.interrupt_all(GroupError::Rebalancing, moment);
        let deadline_ms = moment.now_ms + self.rebalance_timeout_ms();
        let gathers_until_ms = gathers.then_some(moment.now_ms);
        self.phase = Phase::Joining { deadline_ms, gathers_until_ms };
        self.gather_longer(moment.now_ms);
    }

    /// Starts the join delay anew, if it is running.
    pub(super) fn gather_longer(&mut self, now_ms: u64) {
        if let Phase::Joining { deadline_ms, gathers_until_ms: Some(until_ms) } = &mut self.phase {
            *until_ms = now_ms.saturating_add(self.join_delay_ms).min(*deadline_ms);
        }
    }

    /// Ends the round of joins, if it has nobody or no time left to wait for.
    pub(super) fn advance(&mut self, moment: &mut Moment<W>) {
        let Phase::Joining { deadline_ms, gathers_until_ms } = &mut self.phase else { return };
        gathers_until_ms.take_if(|until_ms| *until_ms <= moment.now_ms);
        let is_complete = gathers_until_ms.is_none() && self.roster.have_all_joined();
        if *deadline_ms <= moment.now_ms {
            // A static member keeps its place, and its share, until its session ends.
            let is_late =
                |it: &Member<W>| !it.stage.is_joining() && it.profile.instance_id.is_none();
            let late = self.roster.ids_where(is_late);
            self.evict(late, "it did not join within the rebalance timeout", moment);
        } else if !is_complete && self.has_members() {
            return;
        }

        let joined = self.roster.ids_where(|member| member.stage.is_joining());
        let deadline_ms = moment.now_ms + self.rebalance_timeout_ms();
        match joined.first() {
            None if self.has_members() => {
                self.phase = Phase::Joining { deadline_ms, gathers_until_ms: None };
                return;
            }
            None => (self.phase, self.leader) = (Phase::Empty, String::new()),
            Some(first) => {
                if !joined.contains(&self.leader) {
                    self.leader = first.clone();
                }
                self.phase = Phase::Syncing { deadline_ms };
            }
        }
        self.start_generation(moment);
    }

    /// The longest that any member has asked for. It is never zero, so time passes between ticks.
    pub(super) fn rebalance_timeout_ms(&self) -> u64 {
        let timeouts_ms = self.roster.iter().map(|(_, it)| it.profile.rebalance_timeout_ms);
        timeouts_ms.fold(1, u32::max).into()
    }

    /// Each member votes for its favourite of the protocols that all speak. The leader's order
    /// settles a tie.
    pub(super) fn elect_protocol(&self) -> &str {
        let mut votes = BTreeMap::<&str, usize>::new();
        for (_, member) in self.roster.iter() {
            let mut names = member.profile.protocols.iter().map(|(name, _)| name);
            let favourite = names.find(|name| self.roster.is_spoken_by_all(name));
            *votes.entry(favourite.expect("each was admitted with one")).or_default() += 1;
        }
        let leaders =
            self.roster.get(&self.leader).into_iter().flat_map(|it| &it.profile.protocols);
        let names = leaders.map(|(name, _)| name.as_str());
        names.min_by_key(|name| Reverse(votes.get(name))).unwrap_or_default()
    }

    fn start_generation(&mut self, moment: &mut Moment<W>) {
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        self.protocol = self.elect_protocol().into();
        self.roster.enrol_all();
        // Stored before anyone hears of it, so that no crash lets the number be used again.
        moment.must_store = true;
        for id in self.roster.ids_where(|_| true) {
            if let Some(waiter) = self.roster.set_stage(&id, Stage::Joined, moment.now_ms) {
                moment.answers.push((waiter, Ok(self.joined(&id, &self.leader))));
            }
        }
    }

    fn evict(&mut self, ids: Vec<String>, reason: &'static str, moment: &mut Moment<W>) {
        if !ids.is_empty() {
            ids.iter().for_each(|id| _ = self.remove(id, GroupError::UnknownMember, moment));
            moment.evicted.extend(ids.into_iter().map(|id| (id, reason)));
            self.rebalance(moment);
        }
    }
}
