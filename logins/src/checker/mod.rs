//! Decides which attempts are answered at once, which are hashed and in what order, and which are
//! throttled. It has no thread and no clock.
//!
//! Even a look into the cache of right passwords is a guess, and is paid for first. Otherwise the
//! cache would tell a throttled client, in microseconds, which of its guesses is right.

mod attempt;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use lru::LruCache;
use trifurca_model::{Finding, Secret, limits};

pub use self::attempt::{Attempt, Candidate, Reader};
use self::attempt::{Evidence, ScramOutcome};
use crate::crypto::Fingerprint;
use crate::fair_queue::FairQueue;
use crate::secret::Verdict;
use crate::throttle::{Bucket, Charge, FAILURES, Origin, PER_ACCOUNT, Peer, SUCCESSES, Throttle};

/// The most attempts that wait for a hash.
const WAITING: usize = 4096;

/// By then the connection has been closed.
const PATIENCE: Duration = Duration::from_millis(limits::HANDSHAKE_MS);

/// The state of all logins. `T` says who is waiting for the answer to one.
pub struct Checker<T> {
    throttle: Throttle,
    /// The passwords that were right, each with the secret that replaces an imported one.
    right: LruCache<Fingerprint, Option<Secret>>,
    /// The passwords that each address has paid for. To send one again is no new guess, so a device
    /// that repeats a stale password uses up nothing of its neighbours'.
    guesses: LruCache<(Peer, Fingerprint), Guess>,
    waiting: FairQueue<Waiting<T>>,
    /// Whose password is being hashed.
    in_hand: Option<Peer>,
}

enum Guess {
    Open(Charge),
    /// With a limit of its own on being repeated.
    Wrong(Bucket),
}

struct Waiting<T> {
    attempt: Attempt,
    since: Instant,
    client: T,
}

/// What is to be done for a client.
pub enum Step<T> {
    Answer(T, Answer),
    /// Hash the password, then call [`Checker::settle`].
    Hash(T, Job),
}

/// A finding, and what the operator should hear of it.
pub struct Answer {
    pub finding: Finding,
    /// An account that has tried SCRAM with an imported secret.
    pub lacks_scram_keys: Option<String>,
}

impl From<Finding> for Answer {
    fn from(finding: Finding) -> Self {
        Self { finding, lacks_scram_keys: None }
    }
}

/// A password that has been paid for, and must be hashed.
pub struct Job {
    origin: Origin,
    pub account: String,
    pub candidate: Candidate,
}

enum Screening<'a> {
    Decided(Answer),
    NeedsHash(&'a Candidate),
    Unpaid,
}

impl<T> Checker<T> {
    pub fn new() -> Self {
        Self {
            throttle: Throttle::new(),
            right: LruCache::sparse(SUCCESSES),
            guesses: LruCache::sparse(FAILURES),
            waiting: FairQueue::new(WAITING),
            in_hand: None,
        }
    }

    /// Takes an attempt. Returns an answer for it, or for the one whose place it has taken.
    pub fn submit(&mut self, attempt: Attempt, client: T, now: Instant) -> Option<(T, Answer)> {
        let peer = attempt.origin.peer;
        // What the peer has paid for and is not yet hashed may be refunded, so it is worth a wait.
        let may_be_refunded = self.in_hand == Some(peer) || self.waiting.holds(peer);
        match self.screen(&attempt, now) {
            Screening::Decided(answer) => Some((client, answer)),
            Screening::Unpaid if !may_be_refunded => Some((client, Finding::Throttled.into())),
            Screening::Unpaid | Screening::NeedsHash(_) => {
                let displaced = self.waiting.push(peer, Waiting { attempt, since: now, client })?;
                Some((displaced.client, Finding::Throttled.into()))
            }
        }
    }

    /// Turns to the next attempt that waits. The hashes since it came may have decided it.
    pub fn next(&mut self, now: Instant) -> Option<Step<T>> {
        let Waiting { attempt, since, client } = self.waiting.pop()?;
        Some(match self.screen(&attempt, now) {
            Screening::Decided(answer) => Step::Answer(client, answer),
            Screening::NeedsHash(candidate) if now - since < PATIENCE => {
                let (origin, candidate) = (attempt.origin, candidate.clone());
                self.in_hand = Some(origin.peer);
                Step::Hash(client, Job { origin, account: attempt.account, candidate })
            }
            _ => Step::Answer(client, Finding::Throttled.into()),
        })
    }

    /// Records what a hash has shown.
    pub fn settle(&mut self, job: &Job, verdict: Verdict, now: Instant) -> Finding {
        self.in_hand = None;
        let (origin, fingerprint) = (job.origin, job.candidate.fingerprint);
        match verdict {
            Verdict::Right { rehashed } => {
                self.right.put(fingerprint, rehashed.clone());
                self.admit(origin, fingerprint, rehashed)
            }
            Verdict::Wrong => {
                let mut repeats = Bucket::new(now);
                repeats.take(PER_ACCOUNT, now);
                self.guesses.put((origin.peer, fingerprint), Guess::Wrong(repeats));
                Finding::Wrong
            }
        }
    }

    /// Notes that a password is right for a secret that has just been made from it.
    pub fn remember(&mut self, fingerprint: Fingerprint) {
        self.right.put(fingerprint, None);
    }

    fn screen<'a>(&mut self, attempt: &'a Attempt, now: Instant) -> Screening<'a> {
        let origin = attempt.origin;
        let outcome = match &attempt.evidence {
            Evidence::Password(candidate) => return self.screen_password(origin, candidate, now),
            Evidence::Scram(outcome) => outcome,
        };
        let Some(charge) = self.throttle.charge(origin, now) else { return Screening::Unpaid };
        Screening::Decided(match outcome {
            ScramOutcome::Right { server_final } => {
                self.throttle.refund(origin, charge);
                Finding::Right { server_final: Some(server_final.clone()), rehashed: None }.into()
            }
            ScramOutcome::Wrong => Finding::Wrong.into(),
            ScramOutcome::Imported => {
                Answer { finding: Finding::Wrong, lacks_scram_keys: Some(attempt.account.clone()) }
            }
        })
    }

    fn screen_password<'a>(
        &mut self,
        origin: Origin,
        candidate: &'a Candidate,
        now: Instant,
    ) -> Screening<'a> {
        let fingerprint = candidate.fingerprint;
        match self.guesses.get_mut(&(origin.peer, fingerprint)) {
            Some(Guess::Wrong(repeats)) => {
                let is_told = repeats.take(PER_ACCOUNT, now);
                let finding = if is_told { Finding::Wrong } else { Finding::Throttled };
                return Screening::Decided(finding.into());
            }
            Some(Guess::Open(_)) => {}
            None => match self.throttle.charge(origin, now) {
                Some(charge) => {
                    self.guesses.put((origin.peer, fingerprint), Guess::Open(charge));
                }
                None => return Screening::Unpaid,
            },
        }
        match self.right.get(&fingerprint).cloned() {
            Some(rehashed) => Screening::Decided(self.admit(origin, fingerprint, rehashed).into()),
            None => Screening::NeedsHash(candidate),
        }
    }

    fn admit(
        &mut self,
        origin: Origin,
        password: Fingerprint,
        rehashed: Option<Secret>,
    ) -> Finding {
        if let Some(Guess::Open(charge)) = self.guesses.pop(&(origin.peer, password)) {
            self.throttle.refund(origin, charge);
        }
        Finding::Right { server_final: None, rehashed }
    }
}
