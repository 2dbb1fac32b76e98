//! What is stored of a password: how it is made, spelled and checked.
//!
//! Our own form is `$trifurca-1$ITERATIONS$SALT$SHA-256 KEYS$SHA-512 KEYS`, in base64. The keys are
//! SCRAM's stored key and server key, so one secret serves PLAIN and both SCRAM mechanisms.

use std::hint::black_box;
use std::num::NonZeroU32;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use trifurca_model::{ScramHash, Secret};

use crate::crypto::{is_same, random};
use crate::imported::Imported;
use crate::scram::Keys;

const PREFIX: &str = "$trifurca-1$";

/// The most that Kafka's Java client accepts in a SCRAM challenge.
pub const ITERATIONS: NonZeroU32 = NonZeroU32::new(16_384).unwrap();

/// The least that RFC 7677 allows.
const MIN_ITERATIONS: u32 = 4096;

pub type Salt = [u8; 16];

/// A password of 144 random bits, which needs no escaping in a URL, a shell or a command line.
pub fn generate_password() -> String {
    loop {
        let password = BASE64_URL_SAFE_NO_PAD.encode(random::<18>());
        // It would be taken for an option.
        if !password.starts_with('-') {
            return password;
        }
    }
}

/// Makes the secret for a password, with a salt of its own. This takes many milliseconds.
pub fn hash_password(password: &[u8]) -> Secret {
    Salted::derive(password, random(), ITERATIONS).spell()
}

/// Checks that logins can be verified against a secret. The error does not quote it.
pub fn check_secret(secret: &Secret) -> Result<(), String> {
    Stored::parse(secret).map(drop)
}

/// A secret that has been read.
pub enum Stored {
    Own(Salted),
    Imported(Imported),
}

/// Our own form of secret.
pub struct Salted {
    pub iterations: NonZeroU32,
    pub salt: Salt,
    sha256: Keys,
    sha512: Keys,
}

/// What hashing a password has shown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Right { rehashed: Option<Secret> },
    Wrong,
}

impl Stored {
    pub fn parse(secret: &Secret) -> Result<Self, String> {
        match secret.0.strip_prefix(PREFIX) {
            Some(fields) => Salted::parse(fields)
                .map(Self::Own)
                .ok_or_else(|| "the password hash is damaged".to_owned()),
            None => Imported::parse(&secret.0).map(Self::Imported),
        }
    }
}

/// Hashes a password. A wrong one costs no less for a user who is unknown or was imported.
pub fn verify(secret: Option<&Secret>, password: &[u8]) -> Verdict {
    let derive = |salt, iterations| Keys::derive(ScramHash::Sha256, password, salt, iterations);
    match secret.map(Stored::parse) {
        Some(Ok(Stored::Own(own))) => {
            let is_right = is_same(&derive(&own.salt, own.iterations).stored, &own.sha256.stored);
            if is_right { Verdict::Right { rehashed: None } } else { Verdict::Wrong }
        }
        Some(Ok(Stored::Imported(imported))) if imported.matches(password) => {
            Verdict::Right { rehashed: Some(hash_password(password)) }
        }
        _ => {
            black_box(derive(&Salt::default(), ITERATIONS));
            Verdict::Wrong
        }
    }
}

impl Salted {
    pub fn derive(password: &[u8], salt: Salt, iterations: NonZeroU32) -> Self {
        let keys = |hash| Keys::derive(hash, password, &salt, iterations);
        Self { iterations, salt, sha256: keys(ScramHash::Sha256), sha512: keys(ScramHash::Sha512) }
    }

    /// One that no known password matches.
    pub fn decoy() -> Self {
        Self { iterations: ITERATIONS, ..Self::derive(&random::<32>(), random(), NonZeroU32::MIN) }
    }

    pub fn keys(&self, hash: ScramHash) -> &Keys {
        match hash {
            ScramHash::Sha256 => &self.sha256,
            ScramHash::Sha512 => &self.sha512,
        }
    }

    pub fn spell(&self) -> Secret {
        let fields = [self.salt.to_vec(), self.sha256.to_bytes(), self.sha512.to_bytes()];
        let fields = fields.map(|bytes| BASE64_STANDARD_NO_PAD.encode(bytes));
        Secret(format!("{PREFIX}{}${}", self.iterations, fields.join("$")))
    }

    fn parse(fields: &str) -> Option<Self> {
        let fields: Vec<_> = fields.split('$').collect();
        let [iterations, salt, sha256, sha512] = fields[..] else { return None };
        let decode = |text| BASE64_STANDARD_NO_PAD.decode(text).ok();
        let is_allowed = |it: &NonZeroU32| it.get() >= MIN_ITERATIONS && *it <= ITERATIONS;
        Some(Self {
            iterations: iterations.parse().ok().filter(is_allowed)?,
            salt: decode(salt)?.try_into().ok()?,
            sha256: Keys::from_bytes(ScramHash::Sha256, &decode(sha256)?)?,
            sha512: Keys::from_bytes(ScramHash::Sha512, &decode(sha512)?)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_salted_and_admits_its_password_alone() {
        let secret = hash_password(b"pencil");
        assert_ne!(secret, hash_password(b"pencil"));
        assert_eq!(verify(Some(&secret), b"pencil"), Verdict::Right { rehashed: None });
        assert_eq!(verify(Some(&secret), b"Pencil"), Verdict::Wrong);
        assert_eq!(verify(None, b""), Verdict::Wrong);
    }

    #[test]
    fn no_part_of_a_secret_is_one_and_nor_is_one_of_another_cost() {
        let Secret(text) = hash_password(b"pencil");
        let costs = ["$1$", "$16385$"].map(|cost| text.replace("$16384$", cost));
        for bad in (0..text.len()).map(|end| text[..end].to_owned()).chain(costs) {
            assert!(check_secret(&Secret(bad.clone())).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_generated_password_is_new_and_needs_no_escape() {
        let password = generate_password();
        assert!(password.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it)));
        assert!(password.len() == 24 && password != generate_password());
    }
}
