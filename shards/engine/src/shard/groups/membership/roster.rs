//! A group's members, with the sums and indexes that spare each request a look at all of them.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use trifurca_model::{GroupError, GroupMember, MemberName, MemberProfile};

use crate::shard::groups::limits;

/// Where a member is in a rebalance. `W` is a request that waits for its answer.
#[derive(Debug)]
pub enum Stage<W> {
    /// It owes nothing, unless the group has started another rebalance.
    Settled,
    Joining(W),
    /// It is in the generation, and has yet to ask for its assignment.
    Joined,
    Syncing(W),
}

impl<W> Stage<W> {
    pub fn waiter(&self) -> Option<&W> {
        match self {
            Self::Joining(waiter) | Self::Syncing(waiter) => Some(waiter),
            Self::Settled | Self::Joined => None,
        }
    }

    pub fn is_joining(&self) -> bool {
        matches!(self, Self::Joining(_))
    }
}

#[derive(Debug)]
pub struct Member<W> {
    pub profile: Arc<MemberProfile>,
    pub assignment: Arc<[u8]>,
    pub stage: Stage<W>,
    /// It has not been in any generation.
    pub is_new: bool,
    heard_at_ms: u64,
}

impl<W> Member<W> {
    pub fn new(profile: Arc<MemberProfile>, now_ms: u64) -> Self {
        let (assignment, stage) = (Arc::default(), Stage::Settled);
        Self { profile, assignment, stage, is_new: true, heard_at_ms: now_ms }
    }

    /// A member cannot send heartbeats while its connection waits for an answer.
    fn expires_at_ms(&self) -> Option<u64> {
        let timeout_ms = u64::from(self.profile.session_timeout_ms);
        self.stage.waiter().is_none().then_some(self.heard_at_ms + timeout_ms)
    }
}

#[derive(Debug)]
pub struct Roster<W> {
    members: BTreeMap<String, Member<W>>,
    /// The ids that have been given out and not used yet, each with when it lapses.
    invited: BTreeMap<String, u64>,
    /// The static members' ids, by instance id.
    instances: BTreeMap<String, String>,
    /// How many members speak each protocol.
    speakers: BTreeMap<String, usize>,
    joining: usize,
    bytes: usize,
    /// Nothing expires before this. A heartbeat leaves it too early, which costs one look.
    alarm_ms: Option<u64>,
}

impl<W> Roster<W> {
    pub fn new() -> Self {
        Self {
            members: BTreeMap::new(),
            invited: BTreeMap::new(),
            instances: BTreeMap::new(),
            speakers: BTreeMap::new(),
            joining: 0,
            bytes: 0,
            alarm_ms: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn get(&self, id: &str) -> Option<&Member<W>> {
        self.members.get(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &Member<W>)> {
        self.members.iter()
    }

    pub fn ids_where(&self, is_wanted: impl Fn(&Member<W>) -> bool) -> Vec<String> {
        self.iter().filter(|(_, member)| is_wanted(member)).map(|(id, _)| id.clone()).collect()
    }

    pub fn list(&self) -> Vec<GroupMember> {
        let members = self.iter().map(|(id, member)| GroupMember {
            id: id.clone(),
            profile: member.profile.clone(),
            assignment: member.assignment.clone(),
        });
        members.collect()
    }

    pub fn holder_of(&self, instance_id: &str) -> Option<&String> {
        self.instances.get(instance_id)
    }

    /// Checks that `name` is a member's, and that no other has taken its instance id over.
    pub fn identify(&self, name: &MemberName) -> Result<&Member<W>, GroupError> {
        match name.instance_id.as_deref().map(|instance_id| self.holder_of(instance_id)) {
            Some(Some(holder)) if *holder != name.id => Err(GroupError::Fenced),
            Some(None) => Err(GroupError::UnknownMember),
            _ => self.get(&name.id).ok_or(GroupError::UnknownMember),
        }
    }

    /// Whether a rebalance has nobody left to wait for.
    pub fn have_all_joined(&self) -> bool {
        self.joining == self.members.len() && self.invited.is_empty()
    }

    pub fn is_spoken_by_all(&self, protocol: &str) -> bool {
        self.speakers.get(protocol) == Some(&self.members.len())
    }

    /// Checks that `profile` fits in, as a further member or in place of the one called `id`.
    pub fn admits(&self, id: &str, profile: &MemberProfile) -> Result<(), GroupError> {
        let old = self.get(id).map(|member| &*member.profile);
        let others = self.members.len() - usize::from(old.is_some());
        let suits_the_others = |(protocol, _): &(String, _)| {
            let own = usize::from(old.is_some_and(|old| old.metadata(protocol).is_some()));
            self.speakers.get(protocol).map_or(0, |speakers| speakers - own) == others
        };
        if !profile.protocols.iter().any(suits_the_others) {
            return Err(GroupError::InconsistentProtocol);
        }
        let seats = others + self.invited.len() - usize::from(self.is_invited(id));
        let bytes = self.bytes - old.map_or(0, size_of_profile) + size_of_profile(profile);
        if seats >= limits::MEMBERS || bytes > limits::GROUP_BYTES {
            return Err(GroupError::Full);
        }
        Ok(())
    }

    pub fn insert(&mut self, id: String, member: Member<W>) {
        let profile = &member.profile;
        self.instances.extend(profile.instance_id.clone().map(|instance| (instance, id.clone())));
        for (protocol, _) in &profile.protocols {
            *self.speakers.entry(protocol.clone()).or_default() += 1;
        }
        self.joining += usize::from(member.stage.is_joining());
        self.bytes += size_of_profile(profile);
        self.ring_by(member.expires_at_ms());
        self.invited.remove(&id);
        self.members.insert(id, member);
    }

    pub fn remove(&mut self, id: &str) -> Option<Member<W>> {
        let member = self.members.remove(id)?;
        let profile = &member.profile;
        profile.instance_id.iter().for_each(|instance_id| _ = self.instances.remove(instance_id));
        for (protocol, _) in &profile.protocols {
            match self.speakers.get_mut(protocol).expect("it was counted") {
                1 => _ = self.speakers.remove(protocol),
                speakers => *speakers -= 1,
            }
        }
        self.joining -= usize::from(member.stage.is_joining());
        self.bytes -= size_of_profile(profile);
        Some(member)
    }

    /// Starts a member's session anew.
    pub fn hear(&mut self, id: &str, now_ms: u64) {
        let member = self.member(id);
        member.heard_at_ms = now_ms;
        let expires_at_ms = member.expires_at_ms();
        self.ring_by(expires_at_ms);
    }

    /// Moves a member on, and returns the request that it had waiting. The end of a wait starts
    /// its session anew.
    pub fn set_stage(&mut self, id: &str, stage: Stage<W>, now_ms: u64) -> Option<W> {
        self.joining += usize::from(stage.is_joining());
        let old = mem::replace(&mut self.member(id).stage, stage);
        self.joining -= usize::from(old.is_joining());
        let (Stage::Joining(waiter) | Stage::Syncing(waiter)) = old else { return None };
        self.hear(id, now_ms);
        Some(waiter)
    }

    /// Makes every member part of a generation in which nothing is assigned yet.
    pub fn enrol_all(&mut self) {
        for member in self.members.values_mut() {
            (member.is_new, member.assignment) = (false, Arc::default());
        }
    }

    /// A leader may name a member that the group does not have.
    pub fn assign(&mut self, id: &str, assignment: Arc<[u8]>) {
        if let Some(member) = self.members.get_mut(id) {
            member.assignment = assignment;
        }
    }

    pub fn invite(&mut self, id: String, until_ms: u64) {
        self.invited.insert(id, until_ms);
        self.ring_by(Some(until_ms));
    }

    pub fn is_invited(&self, id: &str) -> bool {
        self.invited.contains_key(id)
    }

    pub fn has_invited(&self) -> bool {
        !self.invited.is_empty()
    }

    pub fn uninvite(&mut self, id: &str) -> bool {
        self.invited.remove(id).is_some()
    }

    pub fn alarm_ms(&self) -> Option<u64> {
        self.alarm_ms
    }

    /// Drops the invitations that have lapsed, and names the members that the caller must remove.
    pub fn expire(&mut self, now_ms: u64) -> Vec<String> {
        self.invited.retain(|_, until_ms| *until_ms > now_ms);
        let sessions = self.members.values().filter_map(Member::expires_at_ms);
        let deadlines = sessions.chain(self.invited.values().copied());
        self.alarm_ms = deadlines.filter(|&at_ms| at_ms > now_ms).min();
        self.ids_where(|member| member.expires_at_ms().is_some_and(|at_ms| at_ms <= now_ms))
    }

    fn member(&mut self, id: &str) -> &mut Member<W> {
        self.members.get_mut(id).expect("the caller has identified it")
    }

    fn ring_by(&mut self, at_ms: Option<u64>) {
        self.alarm_ms = self.alarm_ms.into_iter().chain(at_ms).min();
    }
}

pub fn size_of_profile(profile: &MemberProfile) -> usize {
    let protocols = profile.protocols.iter().map(|(name, metadata)| name.len() + metadata.len());
    let instance_bytes = profile.instance_id.as_ref().map_or(0, String::len);
    instance_bytes + profile.client_id.len() + protocols.sum::<usize>()
}
