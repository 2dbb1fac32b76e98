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
