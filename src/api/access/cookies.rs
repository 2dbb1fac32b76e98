//! The sessions that cookies stand for. They live in memory, and so end with the broker.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use axum::http::header::COOKIE;
use axum::http::{HeaderMap, HeaderValue};
use trifurca_model::Account;

pub const COOKIE_NAME: &str = "trifurca_session";
const LIFETIME: Duration = Duration::from_secs(12 * 3600);
const SESSIONS: usize = 4096;
const SESSIONS_PER_USER: usize = 32;

/// A login that is remembered. It holds only while its account is exactly as it was.
#[derive(Clone, Debug)]
pub struct Remembered {
    /// The user and the namespace, as the client has given them.
    pub user: String,
    pub namespace: Option<String>,
    pub account: Account,
    pub opened_at: Instant,
}

/// By token.
#[derive(Default)]
pub struct Sessions(HashMap<String, Remembered>);

impl Sessions {
    /// Returns the new session's token.
    pub fn open(&mut self, new: Remembered) -> String {
        self.0.retain(|_, it| it.is_live(new.opened_at));
        let Account { namespace, name, .. } = &new.account;
        let is_own = |it: &Account| it.namespace == *namespace && it.name == *name;
        let own = self.0.iter().filter(|(_, it)| is_own(&it.account));
        let oldest = if own.clone().count() >= SESSIONS_PER_USER {
            own.min_by_key(|(_, it)| it.opened_at)
        } else if self.0.len() >= SESSIONS {
            // The namespace that has the most gives way, so that no tenant logs another out.
            let mut counts = HashMap::<_, usize>::new();
            self.0.values().for_each(|it| *counts.entry(&it.account.namespace).or_default() += 1);
            self.0
                .iter()
                .min_by_key(|(_, it)| (Reverse(counts[&it.account.namespace]), it.opened_at))
        } else {
            None
        };
        if let Some(token) = oldest.map(|(token, _)| token.clone()) {
            self.close(&token);
        }
        let token = trifurca_logins::generate_password();
        self.0.insert(token.clone(), new);
        token
    }

    pub fn find(&self, token: &str, now: Instant) -> Option<Remembered> {
        self.0.get(token).filter(|it| it.is_live(now)).cloned()
    }

    pub fn close(&mut self, token: &str) {
        self.0.remove(token);
    }
}

impl std::fmt::Debug for Sessions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Sessions({})", self.0.len())
    }
}

impl Remembered {
    fn is_live(&self, now: Instant) -> bool {
        now.duration_since(self.opened_at) < LIFETIME
    }
}

/// The token that a request carries.
pub fn token(headers: &HeaderMap) -> Option<&str> {
    // Other sites on the same host may have set cookies that are not ASCII.
    let lines = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes);
    let mut pairs = lines.flat_map(|line| line.split(|&byte| byte == b';'));
    pairs
        .find_map(|it| str::from_utf8(it).ok()?.trim().strip_prefix(COOKIE_NAME)?.strip_prefix('='))
}

/// The `Set-Cookie` that stores a token, or removes the one that is stored.
pub fn set_cookie(token: Option<&str>, is_tls: bool) -> HeaderValue {
    let (age_s, secure) = (token.map_or(0, |_| LIFETIME.as_secs()), is_tls.then_some("; Secure"));
    let (token, secure) = (token.unwrap_or_default(), secure.unwrap_or_default());
    let text = format!(
        "{COOKIE_NAME}={token}; Max-Age={age_s}; Path=/; HttpOnly; SameSite=Strict{secure}"
    );
    text.try_into().expect("a token is URL-safe")
}

#[cfg(test)]
mod tests {
    use trifurca_model::Role;

    use super::*;

    fn login(namespace: &str, name: &str, opened_at: Instant) -> Remembered {
        let (namespace, name) = (namespace.to_owned(), name.to_owned());
        let account = Account { namespace, name: name.clone(), role: Role::Admin, secret: None };
        Remembered { user: name, namespace: None, account, opened_at }
    }

    #[test]
    fn a_session_ends_with_its_lifetime() {
        let (mut sessions, start) = (Sessions::default(), Instant::now());
        let token = sessions.open(login("a", "ann", start));
        assert!(sessions.find(&token, start + LIFETIME / 2).is_some());
        assert!(sessions.find(&token, start + LIFETIME).is_none());
    }

    #[test]
    fn a_crowd_of_logins_ends_only_its_own_oldest_sessions() {
        let (mut sessions, start) = (Sessions::default(), Instant::now());
        let at = |step: usize| start + Duration::from_millis(step as u64);
        let other = sessions.open(login("a", "ann", start));
        let bobs: Vec<_> =
            (0..=SESSIONS_PER_USER).map(|it| sessions.open(login("a", "bob", at(it)))).collect();
        assert_eq!(bobs.iter().position(|it| sessions.find(it, start).is_some()), Some(1));
        for index in 0..SESSIONS {
            sessions.open(login("b", &index.to_string(), at(index)));
        }
        assert_eq!(sessions.0.len(), SESSIONS);
        assert!(sessions.find(&other, start).is_some());
    }
}
