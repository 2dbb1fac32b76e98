//! The password hashes of other brokers, which serve until their user's first login here.
//!
//! | Origin | Spelling |
//! |---|---|
//! | RabbitMQ | `$rabbitmq-sha256$HASH`, or `-sha512`, or `-md5` |
//! | Mosquitto | `$6$SALT$HASH`, `$7$ITERATIONS$SALT$HASH` or `$argon2id$...`, as in its file |

use std::num::NonZeroU32;

use argon2::{Algorithm, Argon2, Params, Version};
use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use md5::{Digest, Md5};
use ring::digest::{SHA256, SHA512, SHA512_OUTPUT_LEN, digest};
use ring::pbkdf2;
use trifurca_model::Secret;

use crate::crypto::is_same;

/// A tenant chooses its users' hashes, and all tenants share the thread that checks them.
const MAX_PBKDF2_ITERATIONS: u32 = 250_000;
const MAX_ARGON2_KIB: u32 = 64 * 1024;
const MAX_ARGON2_PASSES: u32 = 4;
const MAX_SPELLING_BYTES: usize = 512;

const RABBITMQ_SALT_BYTES: usize = 4;

/// The hash function that RabbitMQ has used for a user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RabbitHash {
    /// `rabbit_password_hashing_md5`, the only one before 3.6.
    Md5,
    /// `rabbit_password_hashing_sha256`.
    Sha256,
    /// `rabbit_password_hashing_sha512`.
    Sha512,
}

/// The secret for the `password_hash` of a user in RabbitMQ's definitions.
pub fn rabbitmq_secret(hash: RabbitHash, password_hash: &str) -> Secret {
    let name = match hash {
        RabbitHash::Md5 => "md5",
        RabbitHash::Sha256 => "sha256",
        RabbitHash::Sha512 => "sha512",
    };
    Secret(format!("$rabbitmq-{name}${password_hash}"))
}

/// Another broker's hash of a password.
pub struct Imported {
    scheme: Scheme,
    salt: Vec<u8>,
    hash: Vec<u8>,
}

enum Scheme {
    /// One hash of the salt and then the password.
    Rabbit(RabbitHash),
    /// One SHA-512 of the password and then the salt.
    MosquittoSha512,
    Pbkdf2Sha512(NonZeroU32),
    Argon2id(Params),
}

impl Imported {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_SPELLING_BYTES {
            return Err(damaged());
        }
        let salted = |scheme, salt, hash| -> Result<_, String> {
            Ok(Self { scheme, salt: decode(salt)?, hash: decode(hash)? })
        };
        let imported = match text.split('$').collect::<Vec<_>>()[..] {
            ["", "rabbitmq-md5", both] => Self::rabbitmq(RabbitHash::Md5, both),
            ["", "rabbitmq-sha256", both] => Self::rabbitmq(RabbitHash::Sha256, both),
            ["", "rabbitmq-sha512", both] => Self::rabbitmq(RabbitHash::Sha512, both),
            ["", "6", salt, hash] => salted(Scheme::MosquittoSha512, salt, hash),
            ["", "7", iterations, salt, hash] => salted(pbkdf2_scheme(iterations)?, salt, hash),
            ["", "argon2id", "v=19", costs, salt, hash] => {
                salted(argon2_scheme(costs)?, salt, hash)
            }
            _ => Err("the password hash is not one of Trifurca, RabbitMQ or Mosquitto".into()),
        }?;
        if imported.is_whole() { Ok(imported) } else { Err(damaged()) }
    }

    fn rabbitmq(function: RabbitHash, both: &str) -> Result<Self, String> {
        let both = decode(both)?;
        let (salt, hash) = both.split_at_checked(RABBITMQ_SALT_BYTES).ok_or_else(damaged)?;
        Ok(Self { scheme: Scheme::Rabbit(function), salt: salt.into(), hash: hash.into() })
    }

    fn is_whole(&self) -> bool {
        let bytes = self.hash.len();
        match self.scheme {
            Scheme::Rabbit(RabbitHash::Md5) => bytes == Md5::output_size(),
            Scheme::Rabbit(RabbitHash::Sha256) => bytes == SHA256.output_len(),
            Scheme::Rabbit(RabbitHash::Sha512)
            | Scheme::MosquittoSha512
            | Scheme::Pbkdf2Sha512(_) => bytes == SHA512_OUTPUT_LEN,
            Scheme::Argon2id(_) => bytes >= 16 && self.salt.len() >= argon2::MIN_SALT_LEN,
        }
    }

    pub fn matches(&self, password: &[u8]) -> bool {
        let Self { scheme, salt, hash } = self;
        match scheme {
            Scheme::Rabbit(function) => {
                let text = [salt, password].concat();
                match function {
                    RabbitHash::Md5 => is_same(&Md5::digest(&text), hash),
                    RabbitHash::Sha256 => is_same(digest(&SHA256, &text).as_ref(), hash),
                    RabbitHash::Sha512 => is_same(digest(&SHA512, &text).as_ref(), hash),
                }
            }
            Scheme::MosquittoSha512 => {
                is_same(digest(&SHA512, &[password, salt].concat()).as_ref(), hash)
            }
            Scheme::Pbkdf2Sha512(iterations) => {
                let function = pbkdf2::PBKDF2_HMAC_SHA512;
                pbkdf2::verify(function, *iterations, salt, password, hash).is_ok()
            }
            Scheme::Argon2id(params) => {
                let mut found = vec![0; hash.len()];
                let argon2 = Argon2::new(Algorithm::Argon2id, Version::V0x13, params.clone());
                argon2.hash_password_into(password, salt, &mut found).is_ok()
                    && is_same(&found, hash)
            }
        }
    }
}

fn pbkdf2_scheme(iterations: &str) -> Result<Scheme, String> {
    let iterations: NonZeroU32 = iterations.parse().map_err(|_| damaged())?;
    if iterations.get() > MAX_PBKDF2_ITERATIONS {
        return Err(format!("the password hash takes over {MAX_PBKDF2_ITERATIONS} iterations"));
    }
    Ok(Scheme::Pbkdf2Sha512(iterations))
}

/// Reads `m=KIB,t=PASSES,p=LANES`.
fn argon2_scheme(costs: &str) -> Result<Scheme, String> {
    let mut costs = costs.split(',');
    let mut next = |key| {
        let cost = costs.next().and_then(|cost| cost.strip_prefix(key)?.parse::<u32>().ok());
        cost.ok_or_else(damaged)
    };
    let (kib, passes, lanes) = (next("m=")?, next("t=")?, next("p=")?);
    if costs.next().is_some() || lanes > kib {
        return Err(damaged());
    }
    if kib > MAX_ARGON2_KIB || passes > MAX_ARGON2_PASSES {
        let mib = MAX_ARGON2_KIB / 1024;
        return Err(format!(
            "the password hash takes over {mib} MiB or {MAX_ARGON2_PASSES} passes"
        ));
    }
    Params::new(kib, passes, lanes, None).map(Scheme::Argon2id).map_err(|_| damaged())
}

fn decode(text: &str) -> Result<Vec<u8>, String> {
    BASE64_STANDARD_NO_PAD.decode(text.trim_end_matches('=')).map_err(|_| damaged())
}

fn damaged() -> String {
    "the password hash is damaged".into()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// By RabbitMQ 4.2.5, by mosquitto_passwd 2.0.11, and from Argon2's own test vectors.
    const HASHES: [(&str, &str); 6] = [
        ("legacy-password", "$rabbitmq-md5$zUzF5sYEMGrAa1LbHYYk9cSEAFM="),
        ("root-password", "$rabbitmq-sha256$pgBNievAxPR146/JgZdtYMKktBv4aC3yitLRQF3a4qR1I5yn"),
        (
            "orders-password",
            "$rabbitmq-sha512$9p56bbZO+CQqzRKF6rl5y8OhsCla4jNT4zfwKtKxhCPxfpE15k5P88/1\
             Kd9e2apsFCW5FCYp5R6dc6yWbyYilgQw9UA=",
        ),
        (
            "secret",
            "$6$zUiYPi1obFyPKOpW$muCepV6nYpvP/hCSpB4eTv4DgAUPzCSIqV/h9mspFTzf+VNsyi\
             BsIyLDrRCAAmPss0jI9Uj1GlQllgj4JEKsGw==",
        ),
        (
            "secret",
            "$7$101$tFkepDXxPp2FA/hG$pPFbwentt0SbpUby5nro39ezxlrB7SZCxv3+K6tFMzvaIG\
             hd0dctG0tQeI0VuobZ69savg5Vu8ysZanDvMVb1Q==",
        ),
        (
            "password",
            "$argon2id$v=19$m=256,t=2,p=1$c29tZXNhbHQ$nf65EOgLrQMR/uIPnA4rEsF5h7TKyQwu9U1bMCHGi/4",
        ),
    ];

    #[test]
    fn each_form_admits_its_password_alone() {
        for (password, hash) in HASHES {
            let imported = Imported::parse(hash).unwrap();
            assert!(imported.matches(password.as_bytes()), "{hash}");
            assert!(!imported.matches(b"") && !imported.matches(b"other"), "{hash}");
        }
    }

    #[test]
    fn a_hash_that_is_cut_short_admits_nobody() {
        for (password, hash) in HASHES {
            for end in 0..hash.trim_end_matches('=').len() {
                let is_admitted = |it: Imported| it.matches(password.as_bytes());
                assert!(!Imported::parse(&hash[..end]).is_ok_and(is_admitted), "{hash} to {end}");
            }
        }
    }

    #[test]
    fn a_cost_out_of_bounds_is_refused() {
        let [.., (_, pbkdf2), (_, argon2)] = HASHES;
        for hash in [
            pbkdf2.replace("$101$", "$250001$"),
            pbkdf2.replace("$101$", "$0$"),
            argon2.replace("m=256", "m=65537"),
            argon2.replace("t=2", "t=5"),
            argon2.replace("p=1", "p=4294967295"),
        ] {
            assert!(Imported::parse(&hash).is_err(), "{hash}");
        }
    }
}
