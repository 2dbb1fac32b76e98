//! Password hashes, SCRAM and the limits on failed logins.
//!
//! A [`Verifier`] answers each [`Inquiry`](trifurca_model::Inquiry). What is cheap it answers at
//! once; what needs a slow hash waits for its one thread.

mod checker;
mod crypto;
mod fair_queue;
mod imported;
mod scram;
mod secret;
mod throttle;
mod verifier;

pub use self::imported::{RabbitHash, rabbitmq_secret};
pub use self::secret::{check_secret, generate_password, hash_password};
pub use self::verifier::Verifier;
