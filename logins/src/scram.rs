//! The server's side of SCRAM (RFC 5802, RFC 7677) as Kafka's clients speak it: with no channel
//! binding, and with the password's bytes as they are, not put through SASLprep.

use std::num::NonZeroU32;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::{digest, hmac, pbkdf2};
use trifurca_model::ScramHash;

use crate::crypto::is_same;

/// What a server keeps of a password for one mechanism.
pub struct Keys {
    hash: ScramHash,
    /// Checks a client's proof, and cannot make one.
    pub stored: Vec<u8>,
    /// Proves the server to the client.
    server: Vec<u8>,
}

impl Keys {
    pub fn derive(hash: ScramHash, password: &[u8], salt: &[u8], iterations: NonZeroU32) -> Self {
        let salted = salted_password(hash, password, salt, iterations);
        let stored = digest_of(hash, &sign(hash, &salted, b"Client Key"));
        Self { hash, stored, server: sign(hash, &salted, b"Server Key") }
    }

    pub fn from_bytes(hash: ScramHash, bytes: &[u8]) -> Option<Self> {
        let (stored, server) = bytes.split_at_checked(key_bytes(hash))?;
        let keys = Self { hash, stored: stored.into(), server: server.into() };
        (server.len() == stored.len()).then_some(keys)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        [&self.stored[..], &self.server].concat()
    }
}

/// A client's first message.
pub struct ClientFirst<'a> {
    /// Up to and with the second comma.
    header: &'a str,
    /// The rest.
    bare: &'a str,
    nonce: &'a str,
}

impl<'a> ClientFirst<'a> {
    /// `None` if it is malformed, or wants channel binding, a mandatory extension or to act as
    /// another user.
    pub fn parse(message: &'a str) -> Option<Self> {
        let (binding, rest) = message.split_once(',')?;
        let (acts_as, bare) = rest.split_once(',')?;
        let mut attributes = bare.split(',');
        let user = attributes.next()?.strip_prefix("n=")?;
        let nonce = attributes.next()?.strip_prefix("r=")?;
        let is_valid = matches!(binding, "n" | "y")
            && (acts_as.is_empty() || acts_as.strip_prefix("a=") == Some(user))
            && !nonce.is_empty()
            && nonce.bytes().all(|byte| byte.is_ascii_graphic());
        is_valid.then(|| Self { header: &message[..message.len() - bare.len()], bare, nonce })
    }

    /// The server's first message.
    pub fn challenge(&self, server_nonce: &str, salt: &[u8], iterations: NonZeroU32) -> String {
        format!("r={}{server_nonce},s={},i={iterations}", self.nonce, BASE64_STANDARD.encode(salt))
    }

    /// The server's last message, if the client's last one proves that it knows the password.
    pub fn conclude(&self, server_first: &str, client_final: &[u8], keys: &Keys) -> Option<String> {
        let nonce = server_first.split(',').next()?.strip_prefix("r=")?;
        let (unproven, proof) = str::from_utf8(client_final).ok()?.rsplit_once(",p=")?;
        let proof = BASE64_STANDARD.decode(proof).ok()?;
        let mut attributes = unproven.split(',');
        let header = BASE64_STANDARD.decode(attributes.next()?.strip_prefix("c=")?).ok()?;
        // librdkafka before 2.6.1 puts its own nonce in front once more.
        let extra = attributes.next()?.strip_prefix("r=")?.strip_suffix(nonce)?;
        if header != self.header.as_bytes()
            || !(extra.is_empty() || extra == self.nonce)
            || proof.len() != keys.stored.len()
        {
            return None;
        }

        let transcript = [self.bare, server_first, unproven].join(",");
        let client_key = xor(&proof, &sign(keys.hash, &keys.stored, transcript.as_bytes()));
        // Signed either way, so that the time tells a throttled client nothing.
        let signature = sign(keys.hash, &keys.server, transcript.as_bytes());
        let server_final = format!("v={}", BASE64_STANDARD.encode(signature));
        is_same(&digest_of(keys.hash, &client_key), &keys.stored).then_some(server_final)
    }
}

fn algorithms(hash: ScramHash) -> (hmac::Algorithm, pbkdf2::Algorithm) {
    match hash {
        ScramHash::Sha256 => (hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256),
        ScramHash::Sha512 => (hmac::HMAC_SHA512, pbkdf2::PBKDF2_HMAC_SHA512),
    }
}

fn key_bytes(hash: ScramHash) -> usize {
    algorithms(hash).0.digest_algorithm().output_len()
}

fn salted_password(hash: ScramHash, password: &[u8], salt: &[u8], rounds: NonZeroU32) -> Vec<u8> {
    let mut salted = vec![0; key_bytes(hash)];
    pbkdf2::derive(algorithms(hash).1, rounds, salt, password, &mut salted);
    salted
}

fn sign(hash: ScramHash, key: &[u8], text: &[u8]) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(algorithms(hash).0, key), text).as_ref().into()
}

fn digest_of(hash: ScramHash, text: &[u8]) -> Vec<u8> {
    digest::digest(algorithms(hash).0.digest_algorithm(), text).as_ref().into()
}

fn xor(a: &[u8], b: &[u8]) -> Vec<u8> {
    a.iter().zip(b).map(|(a, b)| a ^ b).collect()
}

/// The client's last message for `unproven`, which is all of that but the proof.
#[cfg(test)]
pub fn prove(
    hash: ScramHash,
    password: &str,
    bare: &str,
    challenge: &str,
    unproven: &str,
) -> String {
    let field = |key| challenge.split(',').find_map(|it| it.strip_prefix(key)).unwrap();
    let (salt, rounds) =
        (BASE64_STANDARD.decode(field("s=")).unwrap(), field("i=").parse().unwrap());
    let key = sign(hash, &salted_password(hash, password.as_bytes(), &salt, rounds), b"Client Key");
    let transcript = [bare, challenge, unproven].join(",");
    let proof = xor(&key, &sign(hash, &digest_of(hash, &key), transcript.as_bytes()));
    format!("{unproven},p={}", BASE64_STANDARD.encode(proof))
}

#[cfg(test)]
mod tests {
    use super::*;

    // The exchange in section 3 of RFC 7677.
    const CLIENT_NONCE: &str = "rOprNGfwEbeRWgbNEkqO";
    const SERVER_NONCE: &str = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
    const CLIENT_FIRST: &str = "n,,n=user,r=rOprNGfwEbeRWgbNEkqO";
    const SALT: &str = "W22ZaJ0SNY7soEsUEjb6gQ==";
    const ROUNDS: NonZeroU32 = NonZeroU32::new(4096).unwrap();

    fn challenge() -> String {
        let salt = BASE64_STANDARD.decode(SALT).unwrap();
        ClientFirst::parse(CLIENT_FIRST).unwrap().challenge(SERVER_NONCE, &salt, ROUNDS)
    }

    fn conclude(hash: ScramHash, client_final: &str) -> Option<String> {
        let keys = Keys::derive(hash, b"pencil", &BASE64_STANDARD.decode(SALT).unwrap(), ROUNDS);
        ClientFirst::parse(CLIENT_FIRST)?.conclude(&challenge(), client_final.as_bytes(), &keys)
    }

    #[test]
    fn the_exchange_of_rfc_7677_goes_as_printed() {
        let nonce = format!("r={CLIENT_NONCE}{SERVER_NONCE}");
        assert_eq!(challenge(), format!("{nonce},s={SALT},i=4096"));
        let last = format!("c=biws,{nonce},p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=");
        let signature = "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";
        assert_eq!(conclude(ScramHash::Sha256, &last).unwrap(), signature);
        assert_eq!(conclude(ScramHash::Sha512, &last), None);
    }

    #[test]
    fn with_sha_512_it_goes_as_pythons_hashlib_computes_it() {
        let proof = "gMGXRcevScNtxZ6/8lQYpGtnsNAc3mGcmNomv+xnoOMw+3R2xNJdMNnzMlTN8PPC6wdp6dybEmDYXYTxwnYPJQ==";
        let signature = "v=ZQnYEgWQMFmmsM8aQMF0nDDCy/AgCzkwk8CmMZYcMg0vSVlKDanekLtifDSeVGT4+5ZxXnJq199RVG2rR7N7Zw==";
        let last = format!("c=biws,r={CLIENT_NONCE}{SERVER_NONCE},p={proof}");
        assert_eq!(conclude(ScramHash::Sha512, &last).unwrap(), signature);
    }

    #[test]
    fn a_proof_counts_only_with_this_exchanges_password_nonce_and_header() {
        let nonce = format!("{CLIENT_NONCE}{SERVER_NONCE}");
        for (password, unproven, is_right) in [
            ("pencil", format!("c=biws,r={nonce},x=extension"), true),
            ("pencil", format!("c=biws,r={CLIENT_NONCE}{nonce}"), true),
            ("pen", format!("c=biws,r={nonce}"), false),
            ("pencil", format!("c=biws,r=other{nonce}"), false),
            ("pencil", format!("c=biws,r={CLIENT_NONCE}stale"), false),
            ("pencil", format!("c=eSws,r={nonce}"), false),
        ] {
            let last =
                prove(ScramHash::Sha256, password, &CLIENT_FIRST[3..], &challenge(), &unproven);
            assert_eq!(conclude(ScramHash::Sha256, &last).is_some(), is_right, "{unproven}");
        }
    }

    #[test]
    fn a_first_message_may_ask_for_nothing_that_is_not_offered() {
        for good in ["y,,n=u,r=1", "n,a=u,n=u,r=1", "n,,n=u,r=1,tokenauth=false"] {
            assert!(ClientFirst::parse(good).is_some(), "{good}");
        }
        for bad in ["", "p=tls-unique,,n=u,r=1", "n,a=v,n=u,r=1", "n,,m=x,n=u,r=1", "n,,n=u,r="] {
            assert!(ClientFirst::parse(bad).is_none(), "{bad}");
        }
    }
}
