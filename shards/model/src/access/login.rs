//! A login on its way: from a protocol to the engine, to whoever checks passwords, and back.

use std::fmt;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::Role;

/// Who a client says it is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Login {
    /// The namespace, where the protocol has a place for it.
    pub namespace: Option<String>,
    /// `USER`, or `NAMESPACE:USER`.
    pub user: Option<String>,
    /// What it has to show for that.
    pub proof: Proof,
}

/// What a client offers in support of its [`Login`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Proof {
    /// Nothing. The connection's client certificate counts, if it has one.
    #[default]
    None,
    /// A password.
    Password(Password),
    /// The connection's client certificate, which it must have.
    Certificate,
    /// The start of a SCRAM exchange, which gets a [challenge](crate::Reply::Challenge).
    ScramFirst {
        /// The mechanism.
        hash: ScramHash,
        /// The client's first message, whole.
        client_first: String,
    },
    /// The end of a SCRAM exchange. It carries all three messages, so the checker keeps no state.
    ScramFinal {
        /// The mechanism.
        hash: ScramHash,
        /// As in the start.
        client_first: String,
        /// The challenge that this connection was given.
        server_first: String,
        /// The client's answer, whole.
        client_final: Password,
    },
}

/// The hash function of a SCRAM mechanism.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScramHash {
    /// `SCRAM-SHA-256`.
    Sha256,
    /// `SCRAM-SHA-512`.
    Sha512,
}

/// A password, or a proof that one could be guessed from. It never shows in a log.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Password(pub Vec<u8>);

/// What is stored of a password, in a form that only its checker reads. It never shows in a log.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secret(pub String);

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Password(..)")
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// A proof to be checked, which is slow work and so not a shard's.
#[derive(Clone, Debug)]
pub struct Inquiry {
    /// Where the client is.
    pub peer: IpAddr,
    /// `NAMESPACE:USER`, whether or not there is such a user.
    pub account: String,
    /// `None` if there is no such user or it has no password. The client must not be able to tell.
    pub secret: Option<Secret>,
    /// A password, or a step of SCRAM.
    pub proof: Proof,
}

/// The answer to an [`Inquiry`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    /// The client knows the password.
    Right {
        /// The server's last message of a SCRAM exchange.
        server_final: Option<String>,
        /// A stronger secret for the same password, to replace an imported one.
        rehashed: Option<Secret>,
    },
    /// The server's first message of a SCRAM exchange.
    Challenge(String),
    /// It does not.
    Wrong,
    /// It was not checked: too many logins have failed, or too many wait.
    Throttled,
}

/// Who the client of an HTTP request says it is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claim {
    /// The listener that it came by, counted from zero.
    pub listener: u16,
    /// The name that it has asked for in TLS.
    pub server_name: Option<String>,
    /// `USER` or `NAMESPACE:USER`, from its credentials or else from its certificate.
    pub user: Option<String>,
    /// The user is its certificate's, so no password will be checked.
    pub is_certified: bool,
    /// The namespace that the request is about, if it is about one.
    pub namespace: Option<String>,
}

/// What the engine makes of a [`Claim`]. No proof has been checked.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    /// No user has ever been created and the listener is local, so anybody is the administrator.
    pub is_open: bool,
    /// The only namespace that the listener or the server name lets it reach.
    pub confined_to: Option<String>,
    /// Whom it may mean: a user of the namespace, then one with a role over the whole broker.
    pub accounts: Vec<Account>,
}

/// A user, as a login needs to know it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Account {
    /// The user's own namespace.
    pub namespace: String,
    /// Its name there.
    pub name: String,
    /// What it may do through the API.
    pub role: Role,
    /// `None` if it logs in by certificate alone.
    pub secret: Option<Secret>,
}
