//! `namespace`: tenants, with their server names and quotas.

mod create;
mod welcome;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand, ValueEnum, value_parser};
use serde_json::Value;
use trifurca_model::Quotas;
use ureq::http::Method;

use super::Exit;
use super::admin::{Named, nothing_to_change};
use super::client::{Client, NAMESPACES, namespace_path};
use super::output::{headed, joined, listed, or_dash, row, table};
use crate::api::json::{List, Namespace, NamespaceUpdate, QuotaChanges};
use crate::units::{exact_bytes, parse_bytes};

#[derive(Debug, Subcommand)]
pub enum Action {
    /// Create one with its first user, and print how to connect in each protocol
    Create(create::Create),
    /// List those that you may see
    List,
    /// Show one's URL, server names and quotas
    Show {
        /// Its name [default: the one that you work in]
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        name: Option<String>,
    },
    /// Change one's server names or quotas
    Update(Update),
    /// Delete one with its users and all that it holds, and disconnect its clients
    Delete(Named),
}

#[derive(Debug, Args)]
struct Settings {
    /// Have TLS connections to this host name choose it; repeatable
    #[arg(long = "server-name", value_name = "HOST", value_parser = host_name)]
    server_names: Vec<String>,
    /// Refuse logins beyond this many connections
    #[arg(long, value_name = "N")]
    max_connections: Option<u64>,
    /// Reject messages while it stores this much, such as 10GiB
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes)]
    max_storage: Option<u64>,
    /// Slow its publishers to this many messages a second, together
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    max_publish_rate: Option<u64>,
}

#[derive(Debug, Args)]
pub struct Update {
    #[command(flatten)]
    named: Named,
    #[command(flatten)]
    settings: Settings,
    /// Take this server name from it; repeatable
    #[arg(long = "remove-server-name", value_name = "HOST", value_parser = host_name)]
    removed: Vec<String>,
    /// Lift this quota; repeatable
    #[arg(long, value_name = "QUOTA")]
    clear: Vec<Quota>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Quota {
    #[value(name = "max-connections")]
    Connections,
    #[value(name = "max-storage")]
    Storage,
    #[value(name = "max-publish-rate")]
    PublishRate,
}

impl Action {
    pub fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::Create(create) => create.run(client),
            Self::List => client.report(&client.list(NAMESPACES)?, overview),
            Self::Show { name } => {
                let path = namespace_path(name.as_ref().unwrap_or(&client.namespace));
                client.report(&client.call(Method::GET, &path)?, |it| details(client, it))
            }
            Self::Update(update) => client.report(&update.apply(client)?, |it| details(client, it)),
            Self::Delete(Named { name }) => {
                let deleted: Value = client.call(Method::DELETE, &namespace_path(&name))?;
                client.report(&deleted, |_| format!("deleted namespace {name:?}"))
            }
        }
    }
}

impl Update {
    fn apply(self, client: &Client) -> Result<Namespace> {
        let Self { named: Named { name }, settings, removed, clear } = self;
        let change =
            |quota, new: Option<u64>| new.map(Some).or(clear.contains(&quota).then_some(None));
        let quotas = QuotaChanges {
            connections: change(Quota::Connections, settings.max_connections),
            storage_bytes: change(Quota::Storage, settings.max_storage),
            publish_rate: change(Quota::PublishRate, settings.max_publish_rate),
        };
        let mut update = NamespaceUpdate { server_names: None, quotas };
        let path = namespace_path(&name);
        if !(settings.server_names.is_empty() && removed.is_empty()) {
            let Namespace { mut server_names, .. } = client.call(Method::GET, &path)?;
            if let Some(absent) = removed.iter().find(|host| !server_names.contains(*host)) {
                let message = format!("namespace {name:?} has no server name {absent:?}");
                return Err(Exit::NotFound.error(message));
            }
            server_names.retain(|host| !removed.contains(host));
            server_names.extend(settings.server_names);
            update.server_names = Some(server_names);
        } else if quotas.connections.or(quotas.storage_bytes).or(quotas.publish_rate).is_none() {
            return Err(nothing_to_change());
        }
        client.send(Method::PATCH, &path, &update)
    }
}

fn host_name(text: &str) -> Result<String, &'static str> {
    if text.contains([':', '/']) {
        return Err("write the host name alone, with no scheme or port");
    }
    Ok(text.to_ascii_lowercase())
}

fn overview(all: &List<Namespace>) -> String {
    let rows = all.items.iter().map(|it| {
        let [connections, storage, rate] = quotas(it.quotas).map(or_dash);
        row![it.name, connections, storage, rate, joined(&it.server_names)]
    });
    headed("NAME MAX-CONNECTIONS MAX-STORAGE MAX-PUBLISH-RATE SERVER-NAMES", rows)
}

fn details(client: &Client, it: &Namespace) -> String {
    let mut rows = vec![row!["name", it.name]];
    rows.extend(listed("URL", welcome::urls(&client.target, it).into_iter()));
    let labels = ["max connections", "max storage", "max publish rate"];
    let values = quotas(it.quotas).map(|value| value.unwrap_or_else(|| "unlimited".to_owned()));
    rows.extend(labels.into_iter().zip(values).map(|(label, value)| row![label, value]));
    table(rows)
}

fn quotas(it: Quotas) -> [Option<String>; 3] {
    [
        it.connections.map(|most| most.to_string()),
        it.storage_bytes.map(exact_bytes),
        it.publish_rate.map(|most| format!("{most}/s")),
    ]
}
