//! From a request's credentials to its caller. The engine is asked about the user each time, so a
//! change to one holds at once.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use trifurca_model::{
    ANONYMOUS_USER, Account, AdminReply, AdminRequest, Claim, DEFAULT_NAMESPACE, Finding, Identity,
    Password, Secret,
};

use super::cookies::{self, Remembered, Sessions};
use super::{Caller, origins};
use crate::api::engine::Engine;
use crate::api::error::Error;
use crate::api::json::Credentials;
use crate::api::server::Visitor;

/// The most entries in [`Memory::proven`].
const PROVEN: usize = 4096;

#[derive(Clone, Debug)]
pub struct Logins {
    pub engine: Engine,
    memory: Arc<Mutex<Memory>>,
}

#[derive(Debug, Default)]
struct Memory {
    sessions: Sessions,
    /// Keyed hashes of the secrets and passwords that have matched. Where a name may mean two
    /// accounts they tell which to try first, or each request of one would count as a failed
    /// login of the other. They admit nobody.
    proven: HashSet<u64>,
    key: RandomState,
}

/// Whom a client says it is, and what the engine makes of that.
struct Attempt {
    claim: Claim,
    identity: Identity,
}

impl Visitor {
    fn claim(&self, user: Option<String>, namespace: Option<String>) -> Claim {
        let (listener, server_name) = (self.listener, self.server_name.clone());
        Claim { listener, server_name, user, is_certified: false, namespace }
    }
}

impl Logins {
    pub fn new(engine: Engine) -> Self {
        Self { engine, memory: Arc::default() }
    }

    /// Goes by the `Authorization` header, else by the cookie, else by the certificate.
    pub async fn caller(
        &self,
        visitor: &Visitor,
        headers: &HeaderMap,
        namespace: Option<String>,
    ) -> Result<Caller, Error> {
        let header = headers.get(AUTHORIZATION);
        if let (None, Some(token)) = (header, cookies::token(headers))
            && let Some(caller) = self.resume(visitor, token).await?
        {
            return Ok(caller);
        }
        let (user, password) = match header {
            Some(header) => basic(header).unzip(),
            None => (visitor.certified_name.clone(), None),
        };
        let claim = Claim { is_certified: header.is_none(), ..visitor.claim(user, namespace) };
        let attempt = self.identify(claim).await?;
        if let Some(anybody) = attempt.without_login(visitor, headers)? {
            return Ok(anybody);
        }
        let account = match (password, &attempt.claim.user) {
            (Some(password), _) => self.prove(visitor, &attempt, password).await?,
            (None, Some(name)) => attempt.identity.accounts.first().cloned().ok_or_else(|| {
                Error::unauthorized(format!("the certificate's name {name:?} is no user here"))
            })?,
            (None, None) => {
                return Err(Error::unauthorized(
                    "this needs a login: Basic credentials, a session or a client certificate",
                ));
            }
        };
        Ok(Caller::user(account, attempt.identity.confined_to))
    }

    /// Starts a session, and returns its `Set-Cookie`. An open broker needs none.
    pub async fn log_in(
        &self,
        visitor: &Visitor,
        headers: &HeaderMap,
        Credentials { user, password, namespace }: Credentials,
    ) -> Result<(Caller, Option<HeaderValue>), Error> {
        let attempt = self.identify(visitor.claim(Some(user.clone()), namespace.clone())).await?;
        if let Some(anybody) = attempt.without_login(visitor, headers)? {
            return Ok((anybody, None));
        }
        let account = self.prove(visitor, &attempt, Password(password.0.into())).await?;
        let caller = Caller::user(account.clone(), attempt.identity.confined_to);
        self.log_out(visitor, headers);
        let session = Remembered { user, namespace, account, opened_at: Instant::now() };
        let token = self.memory().sessions.open(session);
        Ok((caller, Some(cookies::set_cookie(Some(&token), visitor.is_tls))))
    }

    /// Ends the request's session if it has one, and returns the `Set-Cookie` that forgets it.
    pub fn log_out(&self, visitor: &Visitor, headers: &HeaderMap) -> HeaderValue {
        if let Some(token) = cookies::token(headers) {
            self.memory().sessions.close(token);
        }
        cookies::set_cookie(None, visitor.is_tls)
    }

    async fn resume(&self, visitor: &Visitor, token: &str) -> Result<Option<Caller>, Error> {
        let session = self.memory().sessions.find(token, Instant::now());
        let Some(Remembered { user, namespace, account, .. }) = session else { return Ok(None) };
        let Attempt { identity, .. } = self.identify(visitor.claim(Some(user), namespace)).await?;
        if identity.accounts.contains(&account) {
            return Ok(Some(Caller::user(account, identity.confined_to)));
        }
        self.memory().sessions.close(token);
        Ok(None)
    }

    async fn identify(&self, claim: Claim) -> Result<Attempt, Error> {
        Ok(Attempt { identity: self.identity(claim.clone()).await?, claim })
    }

    async fn identity(&self, claim: Claim) -> Result<Identity, Error> {
        match self.engine.administer(DEFAULT_NAMESPACE, AdminRequest::Identify(claim)).await? {
            AdminReply::Identity(mut identity) => {
                identity.accounts.retain(|account| account.name != ANONYMOUS_USER);
                Ok(identity)
            }
            other => unreachable!("{other:?} does not answer Identify"),
        }
    }

    /// Finds the account that `password` is right for.
    async fn prove(
        &self,
        visitor: &Visitor,
        attempt: &Attempt,
        password: Password,
    ) -> Result<Account, Error> {
        let mut accounts = attempt.identity.accounts.clone();
        accounts.sort_by_key(|account| !self.memory().is_proven(account, &password));
        let mut is_throttled = false;
        for mut account in accounts {
            let (name, secret) = (qualified(&account), account.secret.clone());
            match self.engine.verify(visitor.address, name, secret, password.clone()).await? {
                Finding::Right { rehashed, .. } => {
                    if let Some(stronger) = rehashed {
                        self.rehash(&attempt.claim, &mut account, stronger).await?;
                    }
                    self.memory().note_proven(&account, &password);
                    return Ok(account);
                }
                finding => is_throttled |= finding == Finding::Throttled,
            }
        }
        for name in attempt.missing_accounts() {
            let finding = self.engine.verify(visitor.address, name, None, password.clone()).await?;
            is_throttled |= finding == Finding::Throttled;
        }
        Err(if is_throttled {
            let message = "too many logins have failed or are waiting; try again shortly";
            Error::new(StatusCode::TOO_MANY_REQUESTS, "busy", message)
        } else {
            // A name that is nobody's may be a password in the wrong field.
            let whom = attempt.identity.accounts.first().map(|it| format!("{:?}", qualified(it)));
            let whom = whom.as_deref().unwrap_or("an unknown user");
            tracing::warn!("refused an HTTP login from {} as {whom}", visitor.address);
            Error::unauthorized("the user, its namespace or its password is wrong")
        })
    }

    /// Replaces an imported secret, unless the password has been changed meanwhile.
    async fn rehash(&self, claim: &Claim, account: &mut Account, new: Secret) -> Result<(), Error> {
        let _turn = self.engine.configuring.write().await;
        if self.identity(claim.clone()).await?.accounts.contains(account) {
            account.secret = Some(new);
            let (name, secret) = (account.name.clone(), Some(account.secret.clone()));
            let update = AdminRequest::UpdateUser { name, role: None, rules: None, secret };
            self.engine.administer(&account.namespace, update).await?;
        }
        Ok(())
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().expect("nothing panics while it holds the sessions")
    }
}

impl Memory {
    fn is_proven(&self, account: &Account, password: &Password) -> bool {
        self.proven.contains(&self.digest(account, password))
    }

    fn note_proven(&mut self, account: &Account, password: &Password) {
        if self.proven.len() >= PROVEN {
            self.proven.clear();
        }
        self.proven.insert(self.digest(account, password));
    }

    fn digest(&self, account: &Account, password: &Password) -> u64 {
        self.key.hash_one((account.secret.as_ref().map(|it| &it.0), &password.0))
    }
}

impl Attempt {
    /// The caller that an open broker takes anybody on this host for.
    fn without_login(
        &self,
        visitor: &Visitor,
        headers: &HeaderMap,
    ) -> Result<Option<Caller>, Error> {
        if !(self.identity.is_open && visitor.is_local) {
            return Ok(None);
        }
        origins::check_local_host(headers)?;
        Ok(Some(Caller::anybody(self.identity.confined_to.clone())))
    }

    /// The accounts that the name could have meant and that do not exist. They are checked all the
    /// same, so that neither the time taken nor the limit on failures tells who exists.
    fn missing_accounts(&self) -> Vec<String> {
        let Self { claim, identity } = self;
        let user = claim.user.as_deref().unwrap_or_default();
        let chosen = claim.namespace.as_deref().or(identity.confined_to.as_deref());
        let (namespace, name) = match user.split_once(':') {
            Some((namespace, name)) if chosen.is_none_or(|it| it == namespace) => (namespace, name),
            _ => (chosen.unwrap_or(DEFAULT_NAMESPACE), user),
        };
        let mut names = [namespace, DEFAULT_NAMESPACE].map(|it| format!("{it}:{name}")).to_vec();
        names.dedup();
        names.retain(|name| identity.accounts.iter().all(|it| qualified(it) != *name));
        names
    }
}

fn qualified(account: &Account) -> String {
    format!("{}:{}", account.namespace, account.name)
}

/// The user and the password of an `Authorization` header, if it has the scheme `Basic`.
fn basic(header: &HeaderValue) -> Option<(String, Password)> {
    let (scheme, encoded) = header.to_str().ok()?.split_once(' ')?;
    let mut pair = STANDARD.decode(encoded.trim()).ok()?;
    let colon = pair.iter().position(|&byte| byte == b':')?;
    let password = Password(pair.split_off(colon + 1));
    let user = str::from_utf8(&pair[..colon]).ok()?;
    scheme.eq_ignore_ascii_case("basic").then(|| (user.to_owned(), password))
}
