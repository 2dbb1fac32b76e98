//! The SASL mechanisms, as far as they are syntax: a client's tokens become logins.
//!
//! The engine has the proofs checked, and supplies what a SCRAM server says.

use trifurca_model::{Login, Password, Proof, Refusal, RefusalKind, Reply, ScramHash};

use crate::ErrorCode;
use crate::rejection::Rejection;

/// Every mechanism, with the hash function of those that are SCRAM.
pub(crate) const MECHANISMS: [(&str, Option<ScramHash>); 3] = [
    ("PLAIN", None),
    ("SCRAM-SHA-256", Some(ScramHash::Sha256)),
    ("SCRAM-SHA-512", Some(ScramHash::Sha512)),
];

/// One connection's way through a mechanism, named for the token that it is at.
#[derive(Debug)]
pub(crate) enum Exchange {
    Plain,
    ScramFirst { hash: ScramHash, client_first: String },
    ScramFinal { hash: ScramHash, client_first: String, server_first: String },
}

/// The server's answer to a token that it has accepted.
#[derive(Debug)]
pub(crate) enum Progress {
    /// Another token is due.
    Challenge(String),
    /// The client is logged in.
    Success(String),
}

impl Exchange {
    pub fn start(mechanism: &str) -> Option<Self> {
        let &(_, hash) = MECHANISMS.iter().find(|(name, _)| *name == mechanism)?;
        Some(hash.map_or(Self::Plain, |hash| Self::ScramFirst { hash, client_first: "".into() }))
    }

    /// What the engine is to be asked about the client's next token.
    pub fn login(&mut self, token: &[u8]) -> Result<Login, Rejection> {
        let (user, proof) = match self {
            Self::Plain => plain(token)?,
            Self::ScramFirst { hash, client_first } => {
                *client_first = text(token)?.into();
                let proof = Proof::ScramFirst { hash: *hash, client_first: client_first.clone() };
                (scram_user(client_first)?, proof)
            }
            Self::ScramFinal { hash, client_first, server_first } => {
                let proof = Proof::ScramFinal {
                    hash: *hash,
                    client_first: client_first.clone(),
                    server_first: server_first.clone(),
                    client_final: Password(token.into()),
                };
                (scram_user(client_first)?, proof)
            }
        };
        Ok(Login { namespace: None, user: Some(user), proof })
    }

    /// Takes the engine's reply to that login.
    pub fn advance(&mut self, reply: Result<Reply, Refusal>) -> Result<Progress, Rejection> {
        match (&mut *self, reply.map_err(refused)?) {
            (Self::Plain, Reply::Done) => Ok(Progress::Success(String::new())),
            (_, Reply::Done) => Err(failed(
                "the broker has no users yet, so it knows no password for SCRAM; \
                 use PLAIN, or no SASL",
            )),
            (Self::ScramFirst { hash, client_first }, Reply::Challenge(challenge)) => {
                let (client_first, server_first) = (client_first.clone(), challenge.clone());
                *self = Self::ScramFinal { hash: *hash, client_first, server_first };
                Ok(Progress::Challenge(challenge))
            }
            (_, Reply::Admitted { server_final, .. }) => {
                Ok(Progress::Success(server_final.unwrap_or_default()))
            }
            (exchange, reply) => unreachable!("{exchange:?} got {reply:?}"),
        }
    }
}

/// Reads the message of RFC 4616.
fn plain(token: &[u8]) -> Result<(String, Proof), Rejection> {
    let [acts_as, user, password] = *token.splitn(3, |&byte| byte == 0).collect::<Vec<_>>() else {
        return Err(failed("a PLAIN token has three parts, with a zero byte between them"));
    };
    if !acts_as.is_empty() && acts_as != user {
        return Err(failed(ACTS_AS_ANOTHER));
    }
    // So a client with a certificate, or with nothing, can still name its namespace.
    let proof =
        if password.is_empty() { Proof::None } else { Proof::Password(Password(password.into())) };
    Ok((text(user)?.into(), proof))
}

/// The user in the first message of RFC 5802.
fn scram_user(client_first: &str) -> Result<String, Rejection> {
    let malformed = || failed("the first SCRAM message is malformed");
    let [binding, acts_as, user, _nonce] = *client_first.splitn(4, ',').collect::<Vec<_>>() else {
        return Err(malformed());
    };
    if binding.starts_with("p=") {
        return Err(failed("SCRAM with channel binding is not supported"));
    }
    let user = user.strip_prefix("n=").filter(|_| matches!(binding, "n" | "y"));
    let user = user.ok_or_else(malformed)?;
    if !acts_as.is_empty() && acts_as.strip_prefix("a=") != Some(user) {
        return Err(failed(ACTS_AS_ANOTHER));
    }
    if !user.split('=').skip(1).all(|rest| rest.starts_with("2C") || rest.starts_with("3D")) {
        return Err(malformed());
    }
    Ok(user.replace("=2C", ",").replace("=3D", "="))
}

const ACTS_AS_ANOTHER: &str = "the authorization id is not the user name";

fn text(bytes: &[u8]) -> Result<&str, Rejection> {
    str::from_utf8(bytes).map_err(|_| failed("the user name is not UTF-8"))
}

fn failed(reason: &'static str) -> Rejection {
    Rejection::new(ErrorCode::SASL_AUTHENTICATION_FAILED, reason)
}

/// Whether the same login could succeed in a moment.
pub(crate) fn is_passing(refusal: &Refusal) -> bool {
    matches!(refusal.kind, RefusalKind::Busy | RefusalKind::Limit)
}

/// Java's clients give up for good on a failed authentication, and try again on any other code.
fn refused(refusal: Refusal) -> Rejection {
    let code = match is_passing(&refusal) {
        true => ErrorCode::THROTTLING_QUOTA_EXCEEDED,
        false => ErrorCode::SASL_AUTHENTICATION_FAILED,
    };
    Rejection::new(code, refusal.reason)
}
