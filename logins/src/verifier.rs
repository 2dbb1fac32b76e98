//! Gives the checker a clock, and a thread for the slow hashes.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Instant;
use std::{fmt, io, thread};

use trifurca_model::{Finding, Inquiry, Password, Secret};

use crate::checker::{Answer, Checker, Job, Reader, Step};
use crate::crypto::random;
use crate::secret::{self, Verdict, hash_password};

/// Gets about a tenth of a core that a shard keeps busy.
const NICENESS: i32 = 10;

type Done<T> = Box<dyn FnOnce(T) + Send>;

/// Checks proofs and hashes passwords. Its thread ends when the last clone is dropped.
#[derive(Clone)]
pub struct Verifier(Arc<Owner>);

/// Stops the thread when dropped.
struct Owner(Arc<Shared>);

struct Shared {
    reader: Reader,
    /// Never held during a hash or a callback.
    state: Mutex<State>,
    has_work: Condvar,
}

struct State {
    checker: Checker<Done<Finding>>,
    /// New passwords. Only administrators set them, and each waits for its answer.
    to_hash: VecDeque<(Password, Done<Secret>)>,
    is_stopped: bool,
}

impl Verifier {
    /// Starts one whose fake salts are its own.
    pub fn start() -> io::Result<Self> {
        Self::with_salt_key(&random::<32>())
    }

    /// Starts one that derives the SCRAM salts of unknown users from a secret key. With the same
    /// key after a restart they stay the same, as real users' salts do.
    pub fn with_salt_key(key: &[u8]) -> io::Result<Self> {
        let state = State { checker: Checker::new(), to_hash: VecDeque::new(), is_stopped: false };
        let (reader, state) = (Reader::new(key), Mutex::new(state));
        let shared = Arc::new(Shared { reader, state, has_work: Condvar::new() });
        let verifier = Self(Arc::new(Owner(shared.clone())));
        thread::Builder::new().name("logins".into()).spawn(move || shared.work())?;
        Ok(verifier)
    }

    /// Answers an inquiry, and never waits for a hash. `done` is called before this returns if no
    /// hash is needed, and else later, on any thread.
    pub fn verify(&self, inquiry: Inquiry, done: impl FnOnce(Finding) + Send + 'static) {
        let shared = &self.0.0;
        let attempt = match shared.reader.read(inquiry) {
            Ok(attempt) => attempt,
            Err(finding) => return done(finding),
        };
        let answered = shared.lock().checker.submit(attempt, Box::new(done), Instant::now());
        match answered {
            Some((done, answer)) => tell(done, answer),
            None => shared.has_work.notify_one(),
        }
    }

    /// Makes the secret for a new password, and calls `done` with it on the verifier's thread.
    pub fn hash(&self, password: Password, done: impl FnOnce(Secret) + Send + 'static) {
        let shared = &self.0.0;
        shared.lock().to_hash.push_back((password, Box::new(done)));
        shared.has_work.notify_one();
    }
}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verifier").finish_non_exhaustive()
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.lock().is_stopped = true;
        self.0.has_work.notify_one();
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics with the lock held")
    }

    /// Logins and new passwords take turns.
    fn work(&self) {
        // On Linux this is the priority of the calling thread alone.
        if let Err(error) = rustix::process::setpriority_process(None, NICENESS) {
            tracing::debug!(%error, "passwords are hashed at the broker's own priority");
        }
        let mut state = self.lock();
        while !state.is_stopped {
            let (login, new) = (state.checker.next(Instant::now()), state.to_hash.pop_front());
            if login.is_none() && new.is_none() {
                state = self.has_work.wait(state).expect("nothing panics with the lock held");
                continue;
            }
            drop(state);
            match login {
                Some(Step::Answer(done, answer)) => tell(done, answer),
                Some(Step::Hash(done, job)) => done(self.check(&job)),
                None => {}
            }
            if let Some((password, done)) = new {
                done(hash_password(&password.0));
            }
            state = self.lock();
        }
    }

    fn check(&self, job: &Job) -> Finding {
        let password = &job.candidate.password;
        let verdict = secret::verify(job.candidate.secret.as_ref(), &password.0);
        if let Verdict::Right { rehashed: Some(secret) } = &verdict {
            let fingerprint = self.reader.fingerprint(&job.account, Some(secret), password);
            self.lock().checker.remember(fingerprint);
        }
        self.lock().checker.settle(job, verdict, Instant::now())
    }
}

fn tell(done: Done<Finding>, answer: Answer) {
    if let Some(user) = answer.lacks_scram_keys {
        tracing::warn!(
            user,
            "SCRAM cannot check an imported password; log in once with PLAIN, or set a password"
        );
    }
    done(answer.finding);
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use trifurca_model::{Proof, ScramHash};

    use super::*;
    use crate::scram::prove;
    use crate::{RabbitHash, rabbitmq_secret};

    const CLIENT_FIRST: &str = "n,,n=u,r=abc";

    fn ask(verifier: &Verifier, account: &str, secret: Option<&Secret>, proof: Proof) -> Finding {
        let (peer, (done, finding)) = ([127, 0, 0, 1].into(), mpsc::channel());
        let inquiry = Inquiry { peer, account: account.into(), secret: secret.cloned(), proof };
        verifier.verify(inquiry, move |it| done.send(it).unwrap());
        finding.recv().unwrap()
    }

    fn challenge(verifier: &Verifier, account: &str, secret: Option<&Secret>) -> String {
        let first =
            Proof::ScramFirst { hash: ScramHash::Sha512, client_first: CLIENT_FIRST.into() };
        let Finding::Challenge(challenge) = ask(verifier, account, secret, first) else {
            panic!("everybody gets a challenge");
        };
        challenge
    }

    fn scram(
        verifier: &Verifier,
        secret: Option<&Secret>,
        hash: ScramHash,
        password: &str,
    ) -> bool {
        let server_first = challenge(verifier, "u", secret);
        let unproven = format!("c=biws,{}", server_first.split(',').next().unwrap());
        let client_final = prove(hash, password, &CLIENT_FIRST[3..], &server_first, &unproven);
        let (client_first, client_final) = (CLIENT_FIRST.into(), Password(client_final.into()));
        let last = Proof::ScramFinal { hash, client_first, server_first, client_final };
        matches!(ask(verifier, "u", secret, last), Finding::Right { server_final: Some(_), .. })
    }

    #[test]
    fn one_secret_serves_plain_and_both_kinds_of_scram() {
        let (verifier, (done, secret)) = (Verifier::start().unwrap(), mpsc::channel());
        verifier.hash(Password("pencil".into()), move |it| done.send(it).unwrap());
        let secret = secret.recv().unwrap();
        for (password, is_right) in [("pencil", true), ("pen", false)] {
            let plain =
                ask(&verifier, "u", Some(&secret), Proof::Password(Password(password.into())));
            assert_eq!(matches!(plain, Finding::Right { rehashed: None, .. }), is_right);
            for hash in [ScramHash::Sha256, ScramHash::Sha512] {
                assert_eq!(scram(&verifier, Some(&secret), hash, password), is_right);
            }
        }
        assert_eq!(ask(&verifier, "u", Some(&secret), Proof::None), Finding::Wrong);
    }

    #[test]
    fn an_imported_secret_gets_scram_from_its_first_plain_login() {
        let (verifier, password) = (Verifier::start().unwrap(), "legacy-password");
        let imported = rabbitmq_secret(RabbitHash::Md5, "zUzF5sYEMGrAa1LbHYYk9cSEAFM=");
        assert!(!scram(&verifier, Some(&imported), ScramHash::Sha256, password));
        let plain =
            || ask(&verifier, "u", Some(&imported), Proof::Password(Password(password.into())));
        let Finding::Right { rehashed: Some(own), .. } = plain() else { panic!("it is right") };
        assert!(scram(&verifier, Some(&own), ScramHash::Sha256, password));
        assert_eq!(plain(), Finding::Right { server_final: None, rehashed: Some(own) });
    }

    #[test]
    fn an_unknown_user_has_a_salt_like_a_real_one_which_outlasts_a_restart() {
        let terms = |key: &[u8], account, secret| {
            let challenge = challenge(&Verifier::with_salt_key(key).unwrap(), account, secret);
            challenge.split_once(',').unwrap().1.to_owned()
        };
        let (fake, secret) = (terms(b"key", "a", None), hash_password(b"pencil"));
        assert_eq!(fake, terms(b"key", "a", None));
        assert!(fake != terms(b"key", "b", None) && fake != terms(b"other", "a", None));
        let real = terms(b"key", "a", Some(&secret));
        assert!(real.len() == fake.len() && [real, fake].iter().all(|it| it.ends_with(",i=16384")));
    }
}
