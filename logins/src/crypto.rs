//! The few primitives that the rest is built from.

use ring::hmac;
use ring::rand::{SecureRandom, SystemRandom};
use subtle::ConstantTimeEq;

/// Bytes from the system's generator.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).expect("the kernel has a random generator");
    bytes
}

/// Compares in a time that depends on the lengths alone.
pub fn is_same(a: &[u8], b: &[u8]) -> bool {
    a.ct_eq(b).into()
}

/// Stands for some texts, and says nothing of them to whoever lacks the key.
pub type Fingerprint = [u8; 16];

/// The key that [`Fingerprint`]s are taken with.
#[derive(Debug)]
pub struct Fingerprinter(hmac::Key);

impl Fingerprinter {
    pub fn new(key: &[u8]) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, key))
    }

    pub fn of(&self, parts: &[&[u8]]) -> Fingerprint {
        let mut context = hmac::Context::with_key(&self.0);
        for part in parts {
            context.update(&(part.len() as u64).to_le_bytes());
            context.update(part);
        }
        *context.sign().as_ref().first_chunk().expect("SHA-256 is longer than a fingerprint")
    }
}
