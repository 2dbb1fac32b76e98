//! Turns an inquiry into an attempt: the work that is cheap and needs no shared state.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use trifurca_model::{Finding, Inquiry, Password, Proof, Secret};

use crate::crypto::{Fingerprint, Fingerprinter, random};
use crate::scram::ClientFirst;
use crate::secret::{Salted, Stored};
use crate::throttle::Origin;

/// A guess at a password.
pub struct Attempt {
    pub origin: Origin,
    /// `NAMESPACE:USER`.
    pub account: String,
    pub evidence: Evidence,
}

pub enum Evidence {
    Password(Candidate),
    /// A SCRAM proof costs little, so it has been checked already. The client is told only if it
    /// may make the guess.
    Scram(ScramOutcome),
}

/// A password, and the secret that it is to match.
#[derive(Clone)]
pub struct Candidate {
    pub fingerprint: Fingerprint,
    pub secret: Option<Secret>,
    pub password: Password,
}

pub enum ScramOutcome {
    Right {
        server_final: String,
    },
    Wrong,
    /// The user's secret is another broker's, which has no SCRAM keys.
    Imported,
}

/// The keys that an inquiry is read with.
pub struct Reader {
    fingerprints: Fingerprinter,
    fake_salts: Fingerprinter,
    /// Stands in for the secret of a user who has none, so that the same work is done.
    decoy: Secret,
}

impl Reader {
    pub fn new(salt_key: &[u8]) -> Self {
        Self {
            fingerprints: Fingerprinter::new(&random::<32>()),
            fake_salts: Fingerprinter::new(salt_key),
            decoy: Salted::decoy().spell(),
        }
    }

    /// The attempt that an inquiry makes, or else the answer to one that makes none.
    pub fn read(&self, inquiry: Inquiry) -> Result<Attempt, Finding> {
        let Inquiry { peer, account, secret, proof } = inquiry;
        let evidence = match proof {
            Proof::None | Proof::Certificate => return Err(Finding::Wrong),
            Proof::Password(password) => {
                let fingerprint = self.fingerprint(&account, secret.as_ref(), &password);
                Evidence::Password(Candidate { fingerprint, secret, password })
            }
            Proof::ScramFirst { client_first, .. } => {
                let first = ClientFirst::parse(&client_first).ok_or(Finding::Wrong)?;
                let (salted, _) = self.salted(&account, secret.as_ref());
                let nonce = BASE64_URL_SAFE_NO_PAD.encode(random::<18>());
                let challenge = first.challenge(&nonce, &salted.salt, salted.iterations);
                return Err(Finding::Challenge(challenge));
            }
            Proof::ScramFinal { hash, client_first, server_first, client_final } => {
                let first = ClientFirst::parse(&client_first).ok_or(Finding::Wrong)?;
                let (salted, failure) = self.salted(&account, secret.as_ref());
                let last = first.conclude(&server_first, &client_final.0, salted.keys(hash));
                let right = |server_final| ScramOutcome::Right { server_final };
                Evidence::Scram(last.map_or(failure, right))
            }
        };
        let origin =
            Origin { peer: peer.into(), account: self.fingerprints.of(&[account.as_bytes()]) };
        Ok(Attempt { origin, account, evidence })
    }

    /// The account is part of it, or all unknown users would share one and be answered sooner.
    pub fn fingerprint(
        &self,
        account: &str,
        secret: Option<&Secret>,
        password: &Password,
    ) -> Fingerprint {
        let secret = secret.unwrap_or(&self.decoy);
        self.fingerprints.of(&[account.as_bytes(), secret.0.as_bytes(), &password.0])
    }

    /// The user's SCRAM keys or else fake ones, and what a failure with them means.
    fn salted(&self, account: &str, secret: Option<&Secret>) -> (Salted, ScramOutcome) {
        let fake_salt = self.fake_salts.of(&[account.as_bytes()]);
        let failure = match secret.map(Stored::parse) {
            Some(Ok(Stored::Own(salted))) => return (salted, ScramOutcome::Wrong),
            Some(Ok(Stored::Imported(_))) => ScramOutcome::Imported,
            Some(Err(_)) | None => ScramOutcome::Wrong,
        };
        let Ok(Stored::Own(mut decoy)) = Stored::parse(&self.decoy) else {
            unreachable!("the decoy is in our own form");
        };
        decoy.salt = fake_salt;
        (decoy, failure)
    }
}
