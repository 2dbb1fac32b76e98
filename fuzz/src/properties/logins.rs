//! SCRAM's messages and stored password hashes.

use std::sync::{LazyLock, mpsc};

use trifurca_logins::{Verifier, check_secret, hash_password};
use trifurca_model::{Finding, Inquiry, Password, Proof, ScramHash, Secret};

use super::{fields, texts};
use crate::memory;
use crate::target::Property;

/// A challenge goes on from the client's nonce, and nothing logs in without the password.
pub const SCRAM: Property = Property {
    check: scram,
    seeds: || {
        texts(&[
            "n,,n=user,r=abc\0r=abcdef,s=c2FsdA==,i=4096\0\
             c=biws,r=abcdef,p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=",
            "y,a=u,n=u,r=abc,x=1\0r=abcd\0\
             c=eSxhPXUs,r=abcabcd,p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=",
        ])
    },
    words: &[",p=", ",r=", "p=tls-unique", "m="],
};

/// A hash is checked in bounded memory, and what is wrong with it is told without quoting it.
pub const SECRETS: Property = Property {
    check: |input| {
        let Some([text]) = fields(input) else { return };
        let checked =
            memory::within(memory::allowance(input), || check_secret(&Secret(text.into())));
        assert!(checked.err().is_none_or(|why| !why.contains('$')));
    },
    seeds: || {
        let (salt, hash) = ("A".repeat(22), "A".repeat(86));
        texts(&[
            &format!("$trifurca-1$4096${salt}${hash}${}", "A".repeat(171)),
            &format!("$7$101${salt}${hash}=="),
            &format!("$6${salt}${hash}"),
            &format!("$argon2id$v=19$m=19456,t=2,p=1${salt}${hash}"),
            &format!("$rabbitmq-sha256${}", "A".repeat(48)),
            "$rabbitmq-md5$zUzF5sYEMGrAa1LbHYYk9cSEAFM=",
        ])
    },
    words: &["rabbitmq-sha512", "4294967295", "65536"],
};

fn verify(proof: Proof) -> Finding {
    static VERIFIER: LazyLock<Verifier> = LazyLock::new(|| Verifier::start().expect("a thread"));
    static SECRET: LazyLock<Secret> = LazyLock::new(|| hash_password(b"no input has it"));
    let (peer, secret) = ([127, 0, 0, 1].into(), Some(SECRET.clone()));
    let (sender, receiver) = mpsc::channel();
    let inquiry = Inquiry { peer, account: "default:user".into(), secret, proof };
    VERIFIER.verify(inquiry, move |finding| sender.send(finding).expect("it is waited for"));
    receiver.recv().expect("every inquiry is answered")
}

fn scram(input: &[u8]) {
    let Some([first, challenge, last]) = fields(input) else { return };
    let hash = if last.len() > 100 { ScramHash::Sha512 } else { ScramHash::Sha256 };
    match verify(Proof::ScramFirst { hash, client_first: first.into() }) {
        Finding::Challenge(own) => {
            let nonce = first.split(',').nth(3).expect("it has been read");
            assert!(own.starts_with(nonce) && own.split(',').count() == 3, "{own:?}");
        }
        other => assert_eq!(other, Finding::Wrong),
    }
    let (client_first, server_first) = (first.into(), challenge.into());
    let client_final = Password(last.into());
    let finding = verify(Proof::ScramFinal { hash, client_first, server_first, client_final });
    assert!(matches!(finding, Finding::Wrong | Finding::Throttled), "{finding:?}");
}
