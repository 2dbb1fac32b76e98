//! What holds for the users of any other broker.

use trifurca_model::{ANONYMOUS_USER, Role, Rules, User};

use crate::api::json::{Hidden, NewUser};

/// What a user logs in with.
#[derive(Clone, Debug)]
pub enum Credential {
    Certificate,
    Hash(Hidden),
    Password(Hidden),
}

/// Refuses the name that would give a user's rights to every client with no login.
pub fn check_name(name: &str) -> Result<(), String> {
    if name == ANONYMOUS_USER {
        return Err("here that name stands for clients with no login".into());
    }
    Ok(())
}

/// The definition of a user, or why the broker would refuse it.
pub fn define(name: &str, role: Role, rules: Rules, by: Credential) -> Result<NewUser, String> {
    let user = User { name: name.into(), role, rules, secret: None };
    user.check().map_err(|refusal| refusal.reason)?;
    let (password, password_hash) = match by {
        Credential::Certificate => (None, None),
        Credential::Hash(hash) => (None, Some(hash)),
        Credential::Password(password) => (Some(password), None),
    };
    Ok(NewUser {
        name: user.name,
        role: Some(role),
        rules: Some(user.rules),
        password,
        password_hash,
    })
}
