//! Stories of logins on a clock of their own. A comparison stands in for the slow hash.

use std::net::IpAddr;

use trifurca_model::{Inquiry, Password, Proof};

use super::*;

const RIGHT: Finding = Finding::Right { server_final: None, rehashed: None };
const HOME: u32 = 1;
const ELSEWHERE: u32 = 2;

struct World {
    reader: Reader,
    /// A client is its place in `findings`.
    checker: Checker<usize>,
    findings: Vec<Option<Finding>>,
    now: Instant,
    hashes: usize,
}

impl World {
    fn new() -> Self {
        let (reader, checker) = (Reader::new(b"key"), Checker::new());
        Self { reader, checker, findings: Vec::new(), now: Instant::now(), hashes: 0 }
    }

    /// Every user's password is `right`.
    fn attempt(&self, peer: u32, user: &str, password: &str) -> Attempt {
        let inquiry = Inquiry {
            peer: IpAddr::from(peer.to_be_bytes()),
            account: user.into(),
            secret: Some(Secret("right".into())),
            proof: Proof::Password(Password(password.into())),
        };
        self.reader.read(inquiry).unwrap()
    }

    fn submit(&mut self, attempt: Attempt) -> usize {
        let client = self.findings.len();
        self.findings.push(None);
        if let Some((client, answer)) = self.checker.submit(attempt, client, self.now) {
            self.findings[client] = Some(answer.finding);
        }
        client
    }

    fn send(&mut self, peer: u32, user: &str, password: &str) -> usize {
        self.submit(self.attempt(peer, user, password))
    }

    fn step(&mut self) -> bool {
        let (client, finding) = match self.checker.next(self.now) {
            None => return false,
            Some(Step::Answer(client, answer)) => (client, answer.finding),
            Some(Step::Hash(client, job)) => {
                self.hashes += 1;
                let Candidate { secret, password, .. } = &job.candidate;
                let is_right = secret.as_ref().is_some_and(|it| it.0.as_bytes() == password.0);
                let verdict =
                    if is_right { Verdict::Right { rehashed: None } } else { Verdict::Wrong };
                (client, self.checker.settle(&job, verdict, self.now))
            }
        };
        self.findings[client] = Some(finding);
        true
    }

    fn finish(&mut self, client: usize) -> Finding {
        while self.step() {}
        self.findings[client].clone().unwrap()
    }

    fn login(&mut self, peer: u32, user: &str, password: &str) -> Finding {
        let client = self.send(peer, user, password);
        self.finish(client)
    }

    fn scram(&mut self, peer: u32, user: &str, is_right: bool) -> Finding {
        let right = ScramOutcome::Right { server_final: "v=".into() };
        let evidence = Evidence::Scram(if is_right { right } else { ScramOutcome::Wrong });
        let client = self.submit(Attempt { evidence, ..self.attempt(peer, user, "") });
        self.finish(client)
    }

    /// How many new guesses are answered before one is throttled.
    fn guesses(&mut self, peer: u32, user: &str) -> usize {
        let mut guess = || self.login(peer, user, &format!("guess {}", self.findings.len()));
        (0..1000).take_while(|_| guess() == Finding::Wrong).count()
    }

    fn count(&self, finding: &Finding) -> usize {
        self.findings.iter().flatten().filter(|it| *it == finding).count()
    }

    fn wait(&mut self, seconds: u64) {
        self.now += Duration::from_secs(seconds);
    }
}

#[test]
fn guesses_are_throttled_without_a_hash_and_come_back_with_time() {
    let mut world = World::new();
    assert_eq!((world.guesses(HOME, "a"), world.hashes), (10, 10));
    world.wait(9);
    assert_eq!(world.guesses(HOME, "a"), 0);
    world.wait(11);
    assert_eq!(world.guesses(HOME, "a"), 2);
    world.wait(1_000_000);
    assert_eq!(world.guesses(HOME, "a"), 10);
}

#[test]
fn guesses_lock_out_neither_another_user_nor_another_address() {
    let mut world = World::new();
    world.guesses(HOME, "a");
    assert_eq!([world.login(HOME, "b", "right"), world.login(ELSEWHERE, "a", "right")], [RIGHT; 2]);
}

#[test]
fn a_throttled_address_learns_nothing_from_the_cache() {
    let mut world = World::new();
    assert_eq!([world.login(HOME, "a", "right"), world.login(ELSEWHERE, "a", "right")], [RIGHT; 2]);
    world.guesses(HOME, "a");
    assert_eq!(world.login(HOME, "a", "right"), Finding::Throttled);
    assert_eq!(world.scram(HOME, "a", true), Finding::Throttled);
}

#[test]
fn guesses_that_come_all_at_once_learn_nothing_either() {
    let mut world = World::new();
    world.login(HOME, "a", "right");
    for guess in 0..500 {
        world.send(ELSEWHERE, "a", &guess.to_string());
    }
    assert_eq!(world.login(ELSEWHERE, "a", "right"), Finding::Throttled);
    assert_eq!((world.count(&Finding::Wrong), world.hashes), (10, 11));
}

#[test]
fn a_neighbours_logins_buy_no_guesses() {
    let mut world = World::new();
    for guess in 0..30 {
        world.login(HOME, "a", "right");
        world.login(HOME, "a", &guess.to_string());
    }
    assert_eq!(world.count(&Finding::Wrong), 10);
}

#[test]
fn an_address_that_tries_many_users_is_throttled_but_for_those_it_has_been() {
    let mut world = World::new();
    world.login(HOME, "known", "right");
    for user in 0..300 {
        world.login(HOME, &user.to_string(), "123456");
    }
    assert_eq!(world.count(&Finding::Wrong), 100);
    assert_eq!(world.login(HOME, "known", "right"), RIGHT);
    assert_eq!(world.login(HOME, "new", "right"), Finding::Throttled);
    world.wait(1);
    assert_eq!(world.login(HOME, "new", "right"), RIGHT);
}

#[test]
fn a_device_with_a_stale_password_is_throttled_and_its_namesakes_are_not() {
    let mut world = World::new();
    for _ in 0..500 {
        world.login(HOME, "fleet", "stale");
    }
    assert_eq!((world.count(&Finding::Wrong), world.hashes), (10, 1));
    assert_eq!(world.login(HOME, "fleet", "right"), RIGHT);
}

#[test]
fn scram_is_throttled_too_yet_a_retry_each_second_leaves_room_for_namesakes() {
    let mut world = World::new();
    for _ in 0..20 {
        world.scram(ELSEWHERE, "fleet", false);
    }
    assert_eq!([world.count(&Finding::Wrong), world.count(&Finding::Throttled)], [10, 10]);
    for _ in 0..100 {
        assert!(matches!(world.scram(HOME, "fleet", true), Finding::Right { .. }));
        assert_eq!(world.scram(HOME, "fleet", false), Finding::Wrong);
        world.wait(1);
    }
}

#[test]
fn a_storm_with_one_new_password_is_hashed_once() {
    let mut world = World::new();
    for peer in (0..2000).map(|n| n % 7) {
        world.send(peer, "fleet", "right");
    }
    while world.step() {}
    assert_eq!((world.count(&RIGHT), world.hashes), (2000, 1));
}

#[test]
fn more_right_logins_at_once_than_an_address_may_fail_all_succeed() {
    let mut world = World::new();
    for user in 0..500 {
        world.send(HOME, &user.to_string(), "right");
    }
    while world.step() {}
    assert_eq!(world.count(&RIGHT), 500);
}

#[test]
fn known_clients_pass_a_full_queue_and_a_new_one_waits_one_turn() {
    let mut world = World::new();
    world.login(HOME, "known", "right");
    for user in 0..WAITING + 5 {
        world.send(HOME, &user.to_string(), "right");
    }
    assert_eq!(world.count(&Finding::Throttled), 5);
    for peer in [HOME; 1000].into_iter().chain([ELSEWHERE]) {
        let client = world.send(peer, "known", "right");
        assert_eq!(world.findings[client], Some(RIGHT));
    }
    let client = world.send(ELSEWHERE, "new", "right");
    assert!(world.step() && world.step());
    assert_eq!(world.findings[client], Some(RIGHT));
}

#[test]
fn a_login_whose_client_is_gone_is_not_hashed_and_its_retry_is_free() {
    let mut world = World::new();
    for _ in 0..20 {
        let client = world.send(HOME, "a", "right");
        world.now += PATIENCE;
        assert_eq!((world.finish(client), world.hashes), (Finding::Throttled, 0));
    }
    assert_eq!(world.login(HOME, "a", "right"), RIGHT);
}

#[test]
fn the_cache_forgets_a_password_with_its_secret() {
    let mut world = World::new();
    world.login(HOME, "a", "right");
    let (peer, proof) =
        (IpAddr::from(HOME.to_be_bytes()), Proof::Password(Password("right".into())));
    for secret in [Some(Secret("changed".into())), None] {
        let inquiry = Inquiry { peer, account: "a".into(), secret, proof: proof.clone() };
        let client = world.submit(world.reader.read(inquiry).unwrap());
        assert_eq!(world.finish(client), Finding::Wrong);
    }
}
