//! The rules of membership, on virtual time. A request is named by the client that made it.

use std::collections::BTreeMap;
use std::sync::Arc;

use trifurca_model::{JoinGroup, JoinedGroup, MemberProfile};

use super::*;

const SESSION_MS: u64 = 1000;
const REBALANCE_MS: u64 = 5000;

type Client = &'static str;

struct Rig {
    group: Membership<Client>,
    now_ms: u64,
    unique: u128,
    /// What each client would say in its next join.
    joins: BTreeMap<Client, JoinGroup>,
    generations: BTreeMap<Client, i32>,
    answers: BTreeMap<Client, GroupResult>,
    stored: Option<GroupRoll>,
}

fn subscription(stream: &str) -> Arc<[u8]> {
    [&[0, 0, 0, 0, 0, 1, 0, stream.len() as u8], stream.as_bytes()].concat().into()
}

impl Rig {
    fn new(join_delay_ms: u64) -> Self {
        let (group, (joins, generations, answers)) =
            (Membership::new(join_delay_ms), Default::default());
        Self { group, now_ms: 0, unique: 0, joins, generations, answers, stored: None }
    }

    /// A stable group that the first of `clients` leads. Those in capitals are static.
    fn stable(clients: &[Client]) -> Self {
        let mut rig = Self::new(1);
        clients.iter().for_each(|client| rig.join(client));
        rig.pass(1);
        clients.iter().for_each(|client| rig.sync(client));
        assert_eq!(rig.group.state(), GroupState::Stable);
        rig.answers.clear();
        rig
    }

    fn call<T>(
        &mut self,
        call: impl FnOnce(&mut Membership<Client>, &mut Moment<Client>) -> T,
    ) -> T {
        let mut moment = Moment::at(self.now_ms);
        let result = call(&mut self.group, &mut moment);
        if moment.must_store {
            self.stored = Some(self.group.roll());
        }
        for (client, answer) in moment.answers {
            match &answer {
                Ok(GroupOutcome::Invited(id)) => self.terms(client).member_id = id.clone(),
                Ok(GroupOutcome::Joined(joined)) => {
                    self.terms(client).member_id = joined.member_id.clone();
                    self.generations.insert(client, joined.roll.generation);
                }
                _ => {}
            }
            self.answers.insert(client, answer);
        }
        result
    }

    /// A static client's instance id is its name up to any apostrophe.
    fn terms(&mut self, client: Client) -> &mut JoinGroup {
        self.joins.entry(client).or_insert_with(|| JoinGroup {
            member_id: String::new(),
            protocol_type: CONSUMER.into(),
            profile: MemberProfile {
                instance_id: client
                    .starts_with(char::is_uppercase)
                    .then(|| client.trim_end_matches('\'').into()),
                client_id: client.into(),
                host: String::new(),
                session_timeout_ms: SESSION_MS as u32,
                rebalance_timeout_ms: REBALANCE_MS as u32,
                protocols: vec![("range".into(), subscription("s"))],
            },
            takes_invitation: false,
            can_keep_assignment: true,
        })
    }

    fn speak(&mut self, client: Client, protocols: &[&str]) {
        let protocols = protocols.iter().map(|&name| (name.into(), subscription("s")));
        self.terms(client).profile.protocols = protocols.collect();
    }

    fn claim(&mut self, client: Client) -> MemberClaim {
        let JoinGroup { member_id, profile, .. } = self.terms(client).clone();
        let name = MemberName { id: member_id, instance_id: profile.instance_id };
        MemberClaim { name, generation: self.generations.get(client).copied().unwrap_or(-1) }
    }

    fn join(&mut self, client: Client) {
        self.unique += 1;
        let (join, unique) = (self.terms(client).clone(), self.unique);
        self.answers.remove(client);
        self.call(|group, moment| group.join(join, unique, client, moment));
    }

    /// Whoever leads assigns each client its own name.
    fn sync(&mut self, client: Client) {
        let each =
            self.joins.iter().map(|(name, it)| (it.member_id.clone(), name.as_bytes().into()));
        let (assignments, claim) = (each.collect(), self.claim(client));
        let sync = SyncGroup { claim, protocol_type: None, protocol: None, assignments };
        self.answers.remove(client);
        self.call(|group, moment| group.sync(sync, client, moment));
    }

    fn heartbeat(&mut self, client: Client) -> Result<(), GroupError> {
        let claim = self.claim(client);
        self.group.heartbeat(&claim, self.now_ms)
    }

    fn commit(&mut self, client: Client) -> Result<(), GroupError> {
        let claim = self.claim(client);
        self.group.allow_commit(&claim, self.now_ms)
    }

    fn leave(&mut self, name: MemberName) -> Result<(), GroupError> {
        self.call(|group, moment| group.leave(vec![name], moment))[0]
    }

    /// The group ticks only when it has asked to.
    fn pass(&mut self, ms: u64) {
        let end_ms = self.now_ms + ms;
        while let Some(alarm_ms) = self.group.alarm_ms().filter(|&at_ms| at_ms <= end_ms) {
            self.now_ms = self.now_ms.max(alarm_ms);
            self.call(Membership::tick);
        }
        self.now_ms = end_ms;
    }

    fn pass_with_heartbeats(&mut self, ms: u64, clients: &[Client]) {
        for _ in 0..ms {
            clients.iter().for_each(|client| _ = self.heartbeat(client));
            self.pass(1);
        }
    }

    fn joined(&self, client: Client) -> &JoinedGroup {
        match self.answers.get(client) {
            Some(Ok(GroupOutcome::Joined(joined))) => joined,
            other => panic!("{client} got {other:?}"),
        }
    }

    fn assignment(&self, client: Client) -> &[u8] {
        match self.answers.get(client) {
            Some(Ok(GroupOutcome::Assigned { assignment, .. })) => assignment,
            other => panic!("{client} got {other:?}"),
        }
    }

    fn members(&self) -> Vec<String> {
        self.group.roll().members.iter().map(|it| it.profile.client_id.clone()).collect()
    }

    fn restart(&mut self) {
        self.group = Membership::restore(self.stored.clone().unwrap(), 0, self.now_ms);
    }
}

#[test]
fn a_newcomer_waits_until_all_have_joined_and_a_follower_until_the_leader_has_assigned() {
    let mut rig = Rig::stable(&["a"]);
    rig.join("b");
    assert_eq!((rig.heartbeat("a"), rig.answers.len()), (Err(GroupError::Rebalancing), 0));
    rig.join("a");
    assert_eq!([2, 0], ["a", "b"].map(|client| rig.joined(client).roll.members.len()));
    assert_eq!(rig.joined("b").roll.leader, rig.joined("a").member_id);
    rig.sync("b");
    assert!(!rig.answers.contains_key("b"));
    rig.sync("a");
    assert_eq!([b"a", b"b"], ["a", "b"].map(|client| rig.assignment(client)));
}

#[test]
fn each_newcomer_starts_the_join_delay_anew_up_to_the_rebalance_timeout() {
    let mut rig = Rig::new(3000);
    for (client, wait_ms) in [("a", 2999), ("b", REBALANCE_MS - 3000)] {
        rig.join(client);
        rig.pass(wait_ms);
        assert!(rig.answers.is_empty());
    }
    rig.pass(1);
    assert_eq!((rig.joined("a").roll.generation, rig.joined("a").roll.members.len()), (1, 2));
}

#[test]
fn an_invitation_holds_a_rebalance_up_only_until_it_lapses() {
    let mut rig = Rig::stable(&["a"]);
    rig.terms("b").takes_invitation = true;
    rig.join("b");
    assert_eq!(rig.heartbeat("a"), Ok(()));
    rig.join("a");
    rig.pass(SESSION_MS - 1);
    assert!(!rig.answers.contains_key("a"));
    rig.pass(1);
    assert_eq!(rig.joined("a").roll.members.len(), 1);
    rig.join("b");
    assert_eq!(rig.answers["b"], Err(GroupError::UnknownMember));
}

#[test]
fn a_silent_member_goes_exactly_at_its_session_timeout() {
    let mut rig = Rig::stable(&["a", "b"]);
    rig.pass_with_heartbeats(SESSION_MS - 1, &["b"]);
    assert_eq!(rig.heartbeat("b"), Ok(()));
    rig.pass(1);
    assert_eq!(rig.heartbeat("a"), Err(GroupError::UnknownMember));
    rig.join("b");
    assert_eq!(rig.joined("b").roll.leader, rig.joined("b").member_id);
}

#[test]
fn heartbeats_do_not_save_a_member_that_does_not_join_but_a_static_one_keeps_its_place() {
    let mut rig = Rig::stable(&["a", "B"]);
    rig.join("c");
    rig.pass_with_heartbeats(REBALANCE_MS - 1, &["a", "B"]);
    assert!(rig.answers.is_empty());
    rig.pass(1);
    assert_eq!(rig.joined("c").roll.leader, rig.joined("c").member_id);
    assert_eq!(rig.members(), ["B", "c"]);
}

#[test]
fn a_leader_that_never_assigns_is_removed_and_its_followers_join_again() {
    let mut rig = Rig::new(1);
    ["a", "b"].iter().for_each(|client| rig.join(client));
    rig.pass(1);
    rig.sync("b");
    rig.pass_with_heartbeats(REBALANCE_MS, &["a"]);
    assert_eq!(rig.answers["b"], Err(GroupError::Rebalancing));
    assert_eq!(rig.members(), ["b"]);
}

#[test]
fn a_member_commits_until_the_next_generation_starts_and_an_outsider_only_without_members() {
    let mut rig = Rig::stable(&["a"]);
    let old = rig.claim("a");
    rig.join("b");
    assert_eq!((rig.commit("a"), rig.commit("x")), (Ok(()), Err(GroupError::UnknownMember)));
    rig.join("a");
    assert_eq!(rig.commit("a"), Err(GroupError::Rebalancing));
    rig.sync("a");
    assert_eq!(rig.group.allow_commit(&old, 0), Err(GroupError::StaleGeneration));
    assert_eq!(rig.commit("a"), Ok(()));
    rig.pass(SESSION_MS);
    assert_eq!((rig.commit("a"), rig.commit("x")), (Err(GroupError::UnknownMember), Ok(())));
}

#[test]
fn a_repeated_join_rebalances_only_from_the_leader_or_with_other_metadata() {
    for (client, stream, state) in [
        ("b", "s", GroupState::Stable),
        ("b", "other", GroupState::PreparingRebalance),
        ("a", "s", GroupState::PreparingRebalance),
    ] {
        let mut rig = Rig::stable(&["a", "b"]);
        rig.terms(client).profile.protocols[0].1 = subscription(stream);
        rig.join(client);
        assert_eq!(rig.group.state(), state, "{client} {stream}");
    }
}

#[test]
fn a_static_member_that_restarts_keeps_its_share_and_fences_its_predecessor() {
    let mut rig = Rig::stable(&["A", "b"]);
    rig.join("A'");
    assert!(rig.joined("A'").keeps_assignment);
    rig.sync("A'");
    assert_eq!(rig.assignment("A'"), b"A");
    rig.restart();
    assert_eq!(["A'", "b"].map(|client| rig.heartbeat(client)), [Ok(()); 2]);
    assert_eq!([rig.heartbeat("A"), rig.commit("A")], [Err(GroupError::Fenced); 2]);
    rig.join("A");
    assert_eq!(rig.answers["A"], Err(GroupError::Fenced));
}

#[test]
fn an_older_client_that_takes_a_static_leader_over_is_not_asked_to_assign() {
    let mut rig = Rig::stable(&["A"]);
    rig.terms("A'").can_keep_assignment = false;
    rig.join("A'");
    assert_ne!(rig.joined("A'").roll.leader, rig.joined("A'").member_id);
}

#[test]
fn a_static_member_that_restarts_with_another_subscription_rebalances() {
    let mut rig = Rig::stable(&["A", "b"]);
    rig.terms("A'").profile.protocols[0].1 = subscription("other");
    rig.join("A'");
    assert_eq!(rig.heartbeat("b"), Err(GroupError::Rebalancing));
}

#[test]
fn a_static_member_is_removed_by_its_instance_id_alone() {
    let mut rig = Rig::stable(&["A"]);
    let name = MemberName { id: String::new(), instance_id: Some("A".into()) };
    assert_eq!(
        [rig.leave(name.clone()), rig.leave(name)],
        [Ok(()), Err(GroupError::UnknownMember)]
    );
    assert_eq!(rig.stored.unwrap().state, GroupState::Empty);
}

#[test]
fn the_protocol_is_the_most_wanted_of_those_that_all_speak() {
    let mut rig = Rig::new(1);
    rig.speak("a", &["own", "range", "sticky"]);
    rig.speak("b", &["sticky", "range"]);
    rig.speak("c", &["sticky", "range", "own"]);
    rig.speak("d", &["own"]);
    rig.terms("e").protocol_type = "connect".into();
    ["a", "b", "c", "d", "e"].iter().for_each(|client| rig.join(client));
    rig.pass(1);
    assert_eq!(rig.joined("a").roll.protocol, "sticky");
    assert_eq!(["d", "e"].map(|it| &rig.answers[it]), [&Err(GroupError::InconsistentProtocol); 2]);
}

#[test]
fn a_newcomer_whose_client_has_gone_is_in_no_generation() {
    let mut rig = Rig::stable(&["a"]);
    rig.join("b");
    rig.call(|group, moment| group.abandon(&"b", moment));
    rig.join("a");
    assert_eq!(rig.answers["b"], Err(GroupError::Unavailable));
    assert_eq!(rig.joined("a").roll.members.len(), 1);
}

#[test]
fn a_restart_keeps_a_stable_generation_and_gives_its_members_time_to_come_back() {
    let mut rig = Rig::stable(&["a", "b"]);
    rig.restart();
    rig.pass(RESTART_GRACE_MS + SESSION_MS - 1);
    rig.sync("b");
    assert_eq!(rig.assignment("b"), b"b");
    rig.pass(1);
    assert_eq!(rig.members(), ["b"]);
}

#[test]
fn a_restart_does_not_use_a_generation_again_that_had_no_assignment() {
    let mut rig = Rig::stable(&["a"]);
    rig.join("a");
    rig.restart();
    rig.sync("a");
    assert_eq!(rig.answers["a"], Err(GroupError::Rebalancing));
    rig.join("a");
    assert_eq!(rig.joined("a").roll.generation, 3);
}

#[test]
fn a_join_over_a_limit_is_refused_and_disturbs_nobody() {
    let mut rig = Rig::stable(&["a"]);
    rig.terms("b").profile.session_timeout_ms = limits::SESSION_TIMEOUT_MS.end() + 1;
    rig.terms("c").profile.protocols[0].1 = vec![0; limits::MEMBER_BYTES].into();
    ["b", "c"].iter().for_each(|client| rig.join(client));
    assert_eq!(rig.answers["b"], Err(GroupError::InvalidSessionTimeout));
    assert_eq!(rig.answers["c"], Err(GroupError::TooLarge));
    for _ in 0..limits::MEMBERS {
        rig.joins.remove("d");
        rig.terms("d").takes_invitation = true;
        rig.join("d");
    }
    assert_eq!(rig.answers["d"], Err(GroupError::Full));
    assert_eq!(rig.heartbeat("a"), Ok(()));
}
