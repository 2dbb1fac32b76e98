//! What is done once the shards run and before any client is let in: the first user is created,
//! and so is what the config file declares.

use anyhow::{Context, Result, ensure};
use tokio::sync::{mpsc, oneshot};
use trifurca_model::{
    AdminReply, AdminRequest, Claim, DEFAULT_NAMESPACE, Password, Reply, Request, Role, User,
};

use super::listeners::Listeners;
use super::options::Options;
use crate::api::definitions::{Applied, Definitions, NamespaceDefinitions};
use crate::api::{AdminCall, Api};
use crate::config::Settings;

/// The name of the user that `--admin-password-file` creates.
const ADMIN: &str = "admin";

#[derive(Debug)]
pub struct Opening {
    pub listeners: Listeners,
    admin_password: Option<Password>,
    namespaces: Vec<NamespaceDefinitions>,
}

impl Opening {
    /// Takes its part of `settings`, and leaves the options.
    pub fn new(settings: Settings) -> (Options, Self) {
        let Settings { options, listeners, admin_password, namespaces } = settings;
        let listeners = Listeners::new(&listeners, &options);
        (options, Self { listeners, admin_password, namespaces })
    }

    /// Fails if a broker that has never had a user could not open like this.
    pub fn check_as_new(&self) -> Result<()> {
        let mut users = self.namespaces.iter().flat_map(|namespace| &namespace.users);
        if self.admin_password.is_some()
            || users.clone().any(|it| it.role == Some(Role::BrokerAdmin))
        {
            return Ok(());
        }
        ensure!(
            users.next().is_none(),
            "the broker's first user must be a broker-admin; declare one in the namespace \
             {DEFAULT_NAMESPACE:?}, or create one with --admin-password-file"
        );
        self.listeners.check_without_users()
    }

    pub async fn run(self, engine: mpsc::Sender<AdminCall>, api: Api) -> Result<()> {
        let is_new = has_never_had_users(&engine, &self.listeners).await?;
        if is_new {
            self.check_as_new()?;
        }
        match self.admin_password {
            Some(password) if is_new => create_admin(&engine, password).await?,
            Some(_) => tracing::info!("the broker has had users, so the admin password is ignored"),
            None => {}
        }
        if !self.namespaces.is_empty() {
            declare(&api, self.namespaces).await?;
        }
        warn_of_missing_namespaces(&engine, &self.listeners).await
    }
}

async fn has_never_had_users(
    engine: &mpsc::Sender<AdminCall>,
    listeners: &Listeners,
) -> Result<bool> {
    let claim = Claim { listener: listeners.own(), ..Claim::default() };
    match ask(engine, AdminRequest::Identify(claim)).await? {
        AdminReply::Identity(identity) => Ok(identity.is_open),
        other => unreachable!("{other:?} is no identity"),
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

async fn declare(api: &Api, namespaces: Vec<NamespaceDefinitions>) -> Result<()> {
    let Applied { created, updated, unchanged, problems } =
        api.apply(Definitions::new(namespaces)).await;
    let problems: Vec<_> =
        problems.iter().map(|it| format!("{}: {}", it.what, it.message)).collect();
    ensure!(problems.is_empty(), "cannot apply the config file: {}", problems.join("; "));
    tracing::info!(created, updated, unchanged, "applied the config file's namespaces");
    Ok(())
}

/// It is no error, since the namespace may be about to be created through another listener.
async fn warn_of_missing_namespaces(
    engine: &mpsc::Sender<AdminCall>,
    listeners: &Listeners,
) -> Result<()> {
    let AdminReply::Namespaces(all) = ask(engine, AdminRequest::Namespaces).await? else {
        unreachable!("namespaces were asked for")
    };
    for (address, terms) in listeners.iter() {
        if let Some(name) =
            terms.namespace.as_ref().filter(|&name| all.iter().all(|it| it.name != *name))
        {
            tracing::warn!("{address} takes no client until the namespace {name:?} is created");
        }
    }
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
