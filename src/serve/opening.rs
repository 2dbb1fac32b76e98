//! What is done once the shards run and before any client is let in: the first user is created.

use anyhow::{Context, Result};
use tokio::sync::{mpsc, oneshot};
use trifurca_model::{
    AdminReply, AdminRequest, Claim, DEFAULT_NAMESPACE, Password, Reply, Request, Role, User,
};

use super::listeners::Listeners;
use crate::api::AdminCall;

/// The name of the user that `--admin-password-file` creates.
const ADMIN: &str = "admin";

#[derive(Debug)]
pub struct Opening {
    pub listeners: Listeners,
    pub admin_password: Option<Password>,
}

impl Opening {
    /// Fails if a broker that has never had a user could not open like this.
    pub fn check_as_new(&self) -> Result<()> {
        if self.admin_password.is_some() { Ok(()) } else { self.listeners.check_without_users() }
    }

    pub async fn run(self, engine: mpsc::Sender<AdminCall>) -> Result<()> {
        if self.admin_password.is_none() && self.check_as_new().is_ok() {
            return Ok(());
        }
        let claim = Claim { listener: self.listeners.own(), ..Claim::default() };
        let AdminReply::Identity(identity) = ask(&engine, AdminRequest::Identify(claim)).await?
        else {
            unreachable!("a claim gets an identity")
        };
        if identity.is_open {
            self.check_as_new()?;
        }
        match self.admin_password {
            Some(password) if identity.is_open => create_admin(&engine, password).await?,
            Some(_) => tracing::info!("the broker has had users, so the admin password is ignored"),
            None => {}
        }
        Ok(())
    }
}

async fn create_admin(engine: &mpsc::Sender<AdminCall>, password: Password) -> Result<()> {
    let hashing = tokio::task::spawn_blocking(move || trifurca_logins::hash_password(&password.0));
    let secret = Some(hashing.await?);
    let admin = User { name: ADMIN.into(), role: Role::BrokerAdmin, secret, ..User::default() };
    ask(engine, AdminRequest::CreateUser(admin)).await.context("cannot create the first user")?;
    tracing::info!("created the user {ADMIN:?}, so every client now needs a login");
    Ok(())
}

async fn ask(engine: &mpsc::Sender<AdminCall>, request: AdminRequest) -> Result<AdminReply> {
    let (reply, answer) = oneshot::channel();
    let request = Request::Admin(request.into());
    engine.send(AdminCall { namespace: DEFAULT_NAMESPACE.into(), request, reply }).await?;
    match answer.await?? {
        Reply::Admin(reply) => Ok(*reply),
        other => unreachable!("{other:?} is not for an operator"),
    }
}
