//! `namespace create`, which also secures a broker that is still open.

use anyhow::{Context, Result};
use clap::Args;
use serde::Serialize;
use trifurca_model::{DEFAULT_NAMESPACE, Password, Quotas, Role};
use ureq::http::Method;

use super::Settings;
use super::welcome::{self, Lines};
use crate::api::json::{Namespace, NewUser};
use crate::cli::admin::Named;
use crate::cli::client::{Client, NAMESPACES, Target};
use crate::cli::output::{listed, row, table};
use crate::cli::user::{Credential, SHOWN_ONCE, now_secured};

const BROKER_ADMIN: &str = "admin";

#[derive(Debug, Args)]
pub struct Create {
    #[command(flatten)]
    named: Named,
    #[command(flatten)]
    settings: Settings,
    /// The name of its first user, who administers it [default: NAME-admin]
    #[arg(long, value_name = "USER", value_parser = admin_name)]
    admin: Option<String>,
    /// Create no user, which leaves an open broker open
    #[arg(long, conflicts_with = "admin")]
    no_admin: bool,
}

/// All that has been created.
#[derive(Debug, Serialize)]
struct Created {
    #[serde(flatten)]
    namespace: Namespace,
    urls: Vec<String>,
    /// The broker's first user, if it had none.
    broker_admin: Option<Credential>,
    admin: Option<Credential>,
    connect: Option<Lines>,
}

impl Create {
    pub fn run(self, client: &Client) -> Result<()> {
        let Self { named: Named { name }, settings, admin, no_admin } = self;
        let quotas = Quotas {
            connections: settings.max_connections,
            storage_bytes: settings.max_storage,
            publish_rate: settings.max_publish_rate,
        };
        // It is not called `admin`: that would hide the broker's own from logins to the namespace.
        let admin = admin.unwrap_or_else(|| format!("{name}-admin"));
        let new =
            Namespace { name, server_names: settings.server_names.into_iter().collect(), quotas };
        // It comes first, so that a name which is refused leaves an open broker as it was.
        let namespace = client.send(Method::POST, NAMESPACES, &new)?;
        let urls = welcome::urls(&client.target, &namespace);
        let mut created =
            Created { namespace, urls, broker_admin: None, admin: None, connect: None };
        let added = if no_admin { Ok(()) } else { created.add_admins(client, admin) };
        // Whatever has failed, a password that is in force must be shown.
        client.target.reveal(&created, |it| it.describe(&client.target))?;
        added.context("the namespace has no user yet; add one with `trifurca user create`")
    }
}

fn admin_name(text: &str) -> Result<String, &'static str> {
    let is_usable = !text.is_empty() && !text.contains(':');
    is_usable.then(|| text.to_owned()).ok_or("to log in over HTTP it needs a name with no colon")
}

impl Created {
    fn add_admins(&mut self, client: &Client, name: String) -> Result<()> {
        let user = |name, role| NewUser { name, role: Some(role), ..NewUser::default() };
        let mut secured = None;
        if client.session.is_open {
            let first = user(BROKER_ADMIN.to_owned(), Role::BrokerAdmin);
            let first =
                self.broker_admin.insert(Credential::create(client, DEFAULT_NAMESPACE, first)?);
            let mut target = client.target.clone();
            target.namespace = None;
            target.user = Some(BROKER_ADMIN.to_owned());
            target.password = Some(Password(first.password.0.clone().into_bytes()));
            secured = Some(Client::open(target)?);
        }
        let creator = secured.as_ref().unwrap_or(client);
        let admin = Credential::create(creator, &self.namespace.name, user(name, Role::Admin))?;
        self.connect = Some(Lines::new(&client.target, self.admin.insert(admin))?);
        Ok(())
    }

    fn describe(&self, target: &Target) -> String {
        let mut parts = Vec::new();
        if let Some(first) = &self.broker_admin {
            parts.push(format!("created user {BROKER_ADMIN:?}, who administers the whole broker"));
            parts.extend([table(first.rows()), now_secured(target, BROKER_ADMIN)]);
        }
        let mut rows = listed("URL", self.urls.iter().cloned());
        rows.extend(self.admin.iter().flat_map(Credential::rows));
        parts.extend([format!("created namespace {:?}", self.namespace.name), table(rows)]);
        if let Some(Lines { mqtt, amqp, kafka, http, cli, console }) = &self.connect {
            parts.push(table([
                row!["MQTT", mqtt],
                row!["AMQP", amqp],
                row!["Kafka", kafka],
                row!["HTTP", http],
                row!["CLI", cli],
                row!["console", console],
            ]));
        }
        parts.extend(self.broker_admin.as_ref().or(self.admin.as_ref()).map(|_| SHOWN_ONCE.into()));
        parts.join("\n\n")
    }
}
