//! Taking a join: who the client is, and whether the group must rebalance for it.

use std::collections::BTreeSet;
use std::sync::Arc;

use trifurca_model::{GroupError, GroupOutcome, JoinGroup, JoinedGroup, MemberName, MemberProfile};

use super::roster::{Member, Stage, size_of_profile};
use super::{CONSUMER, Membership, Moment, Phase, consumer_protocol, limits};

/// Who a join is from.
enum Joiner {
    /// A client that has no member id.
    Stranger,
    /// A client with the id that it has just been given.
    Invited,
    Member,
    /// A static member that has restarted, with the id that it had.
    Successor(String),
}

impl<W: PartialEq> Membership<W> {
    /// `unique` goes into a new member id, and must never have been given before.
    pub fn join(&mut self, mut join: JoinGroup, unique: u128, waiter: W, moment: &mut Moment<W>) {
        let joiner = match self.check_join(&mut join) {
            Ok(joiner) => joiner,
            Err(error) => return moment.refuse(Some(waiter), error),
        };
        let JoinGroup { member_id, protocol_type, profile, .. } = join;
        let id = if member_id.is_empty() { new_member_id(&profile, unique) } else { member_id };
        let profile = Arc::new(profile);
        match joiner {
            // Else each retry of a first join that timed out would add a member.
            Joiner::Stranger if join.takes_invitation && profile.instance_id.is_none() => {
                let until_ms = moment.now_ms + u64::from(profile.session_timeout_ms);
                self.roster.invite(id.clone(), until_ms);
                return moment.answers.push((waiter, Ok(GroupOutcome::Invited(id))));
            }
            Joiner::Stranger | Joiner::Invited => {
                if self.roster.is_empty() {
                    (self.protocol_type, self.leader) = (protocol_type, id.clone());
                }
                self.roster.insert(id.clone(), Member::new(profile, moment.now_ms));
                self.gather_longer(moment.now_ms);
            }
            Joiner::Member => {
                let old = self.replace(&id, &id, &profile, GroupError::Rebalancing, moment);
                // A leader joins again to assign anew, as when a stream has gained partitions.
                let is_repeat = match self.phase {
                    Phase::Syncing { .. } => true,
                    Phase::Stable { .. } => id != self.leader,
                    Phase::Empty | Phase::Joining { .. } => false,
                };
                if is_repeat && old.protocols == profile.protocols {
                    return moment.answers.push((waiter, Ok(self.joined(&id, &self.leader))));
                }
            }
            Joiner::Successor(old_id) => {
                let old = self.replace(&old_id, &id, &profile, GroupError::Fenced, moment);
                let leader = self.leader.clone();
                if leader == old_id {
                    self.leader = id.clone();
                }
                if self.can_take_over(&old, &profile) {
                    // A client that would assign in vain is not told that it leads.
                    let leader = if join.can_keep_assignment { &self.leader } else { &leader };
                    moment.must_store = true;
                    return moment.answers.push((waiter, Ok(self.joined(&id, leader))));
                }
            }
        }
        self.rebalance(moment);
        self.roster.set_stage(&id, Stage::Joining(waiter), moment.now_ms);
        self.advance(moment);
    }

    /// What the member `id` is told of the generation.
    pub(super) fn joined(&self, id: &str, leader: &str) -> GroupOutcome {
        let mut roll = if id == leader { self.roll() } else { self.roll_without_members() };
        roll.leader = leader.into();
        let keeps_assignment = id == leader && matches!(self.phase, Phase::Stable { .. });
        GroupOutcome::Joined(Box::new(JoinedGroup { member_id: id.into(), roll, keeps_assignment }))
    }

    /// Tells who is joining, and puts the profile in the form in which it is kept.
    fn check_join(&self, join: &mut JoinGroup) -> Result<Joiner, GroupError> {
        let JoinGroup { member_id, protocol_type, profile, .. } = join;
        if !limits::SESSION_TIMEOUT_MS.contains(&profile.session_timeout_ms) {
            return Err(GroupError::InvalidSessionTimeout);
        }
        if profile.protocols.len() > limits::PROTOCOLS
            || size_of_profile(profile) > limits::MEMBER_BYTES
        {
            return Err(GroupError::TooLarge);
        }
        let mut seen = BTreeSet::new();
        profile.protocols.retain(|(protocol, _)| seen.insert(protocol.clone()));

        let instance_id = profile.instance_id.clone();
        let joiner = if member_id.is_empty() {
            let holder = instance_id.and_then(|it| self.roster.holder_of(&it));
            holder.map_or(Joiner::Stranger, |id| Joiner::Successor(id.clone()))
        } else if instance_id.is_none() && self.roster.is_invited(member_id) {
            Joiner::Invited
        } else {
            let member =
                self.roster.identify(&MemberName { id: member_id.clone(), instance_id })?;
            profile.instance_id.clone_from(&member.profile.instance_id);
            Joiner::Member
        };
        if protocol_type.is_empty() || (self.has_members() && *protocol_type != self.protocol_type)
        {
            return Err(GroupError::InconsistentProtocol);
        }
        let seat = if let Joiner::Successor(id) = &joiner { id } else { &*member_id };
        self.roster.admits(seat, profile)?;
        Ok(joiner)
    }

    /// Gives a member a new profile and perhaps a new id, and returns the old profile. A request
    /// that it has waiting gets `error`.
    fn replace(
        &mut self,
        old_id: &str,
        id: &str,
        profile: &Arc<MemberProfile>,
        error: GroupError,
        moment: &mut Moment<W>,
    ) -> Arc<MemberProfile> {
        let mut member = self.remove(old_id, error, moment);
        let old = std::mem::replace(&mut member.profile, profile.clone());
        self.roster.insert(id.into(), member);
        self.roster.hear(id, moment.now_ms);
        old
    }

    /// Whether a static member's assignment still suits it after its restart. The rest of its
    /// metadata is bound to differ, as that tells what it owns.
    fn can_take_over(&self, old: &MemberProfile, new: &MemberProfile) -> bool {
        let [old, new] = [old, new]
            .map(|it| it.metadata(&self.protocol).and_then(consumer_protocol::subscription));
        matches!(self.phase, Phase::Stable { .. })
            && self.elect_protocol() == self.protocol
            && (self.protocol_type != CONSUMER || old == new)
    }
}

/// A name and a UUID, which is the form that Kafka's tools and people are used to.
fn new_member_id(profile: &MemberProfile, unique: u128) -> String {
    let name = profile.instance_id.as_ref().unwrap_or(&profile.client_id);
    let name = &name[..name.floor_char_boundary(limits::NAME_BYTES)];
    let hex = format!("{unique:032x}");
    [name, &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
