//! Creating, changing and deleting users, so that nobody gains a role above their own.

use trifurca_model::{AdminRequest, Password, Role, Secret, User};

use crate::api::access::Caller;
use crate::api::engine::Engine;
use crate::api::error::Error;
use crate::api::json::{Hidden, NewUser, UserUpdate};

const PASSWORD_BYTES: usize = 1024;

/// A password in the form in which a body has given it.
enum Given {
    Plain(Password),
    Hashed(Secret),
}

impl Given {
    fn read(password: Option<Hidden>, hash: Option<Hidden>) -> Result<Option<Self>, Error> {
        match (password, hash) {
            (Some(_), Some(_)) => Err(both()),
            (Some(Hidden(text)), None) if !(1..=PASSWORD_BYTES).contains(&text.len()) => {
                Err(Error::invalid(format!("a password has 1 to {PASSWORD_BYTES} bytes")))
            }
            (Some(Hidden(text)), None) => Ok(Some(Self::Plain(Password(text.into())))),
            (None, Some(Hidden(text))) => {
                let secret = Secret(text);
                trifurca_logins::check_secret(&secret).map_err(|why| {
                    Error::invalid(format!("cannot use the \"password_hash\": {why}"))
                })?;
                Ok(Some(Self::Hashed(secret)))
            }
            (None, None) => Ok(None),
        }
    }

    async fn secret(given: Option<Self>, engine: &Engine) -> Result<Option<Secret>, Error> {
        match given {
            Some(Self::Plain(password)) => engine.hash(password).await.map(Some),
            Some(Self::Hashed(secret)) => Ok(Some(secret)),
            None => Ok(None),
        }
    }
}

/// Checks all that can be checked without the engine.
pub fn check(new: NewUser) -> Result<(), Error> {
    read(new).map(drop)
}

pub async fn create(
    engine: &Engine,
    caller: &Caller,
    namespace: &str,
    new: NewUser,
) -> Result<User, Error> {
    let (mut user, password) = read(new)?;
    check_authority(caller, user.role)?;
    user.secret = Given::secret(password, engine).await?;
    let _turn = engine.configuring.read().await;
    engine.administer(namespace, AdminRequest::CreateUser(user.clone())).await?;
    Ok(user)
}

pub async fn update(
    engine: &Engine,
    caller: &Caller,
    namespace: &str,
    name: &str,
    UserUpdate { role, rules, password, password_hash }: UserUpdate,
) -> Result<(), Error> {
    let removes_password = password == Some(None);
    if removes_password && password_hash.is_some() {
        return Err(both());
    }
    let password = Given::read(password.flatten(), password_hash)?;
    role.map_or(Ok(()), |role| check_authority(caller, role))?;
    rules.as_ref().map_or(Ok(()), |rules| rules.check())?;
    let secret = Given::secret(password, engine).await?;
    let secret = (removes_password || secret.is_some()).then_some(secret);

    let _turn = engine.configuring.write().await;
    check_authority(caller, engine.user(namespace, name).await?.role)?;
    let request = AdminRequest::UpdateUser { name: name.into(), role, rules, secret };
    engine.administer(namespace, request).await.map(drop)
}

pub async fn delete(
    engine: &Engine,
    caller: &Caller,
    namespace: &str,
    name: String,
) -> Result<(), Error> {
    let _turn = engine.configuring.write().await;
    check_authority(caller, engine.user(namespace, &name).await?.role)?;
    engine.administer(namespace, AdminRequest::DeleteUser(name)).await.map(drop)
}

/// Refuses unless `caller` may grant `role`, and change those who have it.
pub fn check_authority(caller: &Caller, role: Role) -> Result<(), Error> {
    if role.is_broker_wide() && caller.role() != Role::BrokerAdmin {
        return Err(Error::forbidden(format!(
            "only a broker-admin may grant the role {role}, or change a user who has it"
        )));
    }
    Ok(())
}

fn read(new: NewUser) -> Result<(User, Option<Given>), Error> {
    let NewUser { name, role, rules, password, password_hash } = new;
    let (role, rules) = (role.unwrap_or_default(), rules.unwrap_or_default());
    let user = User { name, role, rules, secret: None };
    user.check()?;
    Ok((user, Given::read(password, password_hash)?))
}

fn both() -> Error {
    Error::invalid("give either a \"password\" or a \"password_hash\"")
}
