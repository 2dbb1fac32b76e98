//! `user`: who may log in, with which role and rules.

mod credential;
mod rules;

use anyhow::Result;
use clap::Subcommand;
use serde_json::Value;
use trifurca_model::{DEFAULT_NAMESPACE, Role, Rules};
use ureq::http::Method;

pub use self::credential::{Credential, SHOWN_ONCE, now_secured};
use self::credential::{NewPassword, Secret};
use self::rules::{Edit, RuleOptions};
use super::admin::{Named, nothing_to_change};
use super::client::Client;
use super::output::{self, headed, row, table, yes_no};
use super::{Exit, one_of};
use crate::api::json::{List, NewUser, User, UserUpdate};

const USERS: &str = "users";

#[derive(Debug, Subcommand)]
pub enum Action {
    /// Create one, with a generated password unless you give one
    Create {
        #[command(flatten)]
        named: Named,
        /// What it may do through the API; an admin needs no rules
        #[arg(long, default_value = "client", value_parser = one_of(&Role::ALL, Role::name))]
        role: Role,
        #[command(flatten)]
        password: NewPassword,
        #[command(flatten)]
        rules: RuleOptions,
    },
    /// List the namespace's users
    List,
    /// Show one's role and rules
    Show(Named),
    /// Change one's role or add to its rules, which holds for its connections at once
    Update {
        #[command(flatten)]
        named: Named,
        /// What it may do through the API
        #[arg(long, value_parser = one_of(&Role::ALL, Role::name))]
        role: Option<Role>,
        #[command(flatten)]
        edit: Edit,
    },
    /// Give one a new password, which is generated unless you give one
    Password {
        #[command(flatten)]
        named: Named,
        #[command(flatten)]
        password: NewPassword,
    },
    /// Delete one with its MQTT sessions, and disconnect it
    Delete(Named),
}

impl Action {
    pub fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::Create { named: Named { name }, role, password, rules } => {
                create(client, name, role, rules.into(), &password)
            }
            Self::List => client.report(&client.list(&client.within(USERS))?, overview),
            Self::Show(Named { name }) => {
                client.report(&client.call(Method::GET, &client.item(USERS, &name))?, details)
            }
            Self::Update { named: Named { name }, role, edit } => {
                let path = client.item(USERS, &name);
                let mut update = UserUpdate { role, ..UserUpdate::default() };
                if !edit.is_empty() {
                    update.rules = Some(edit.apply(client.call(Method::GET, &path)?)?);
                } else if role.is_none() {
                    return Err(nothing_to_change());
                }
                client.report(&client.send(Method::PATCH, &path, &update)?, details)
            }
            Self::Password { named: Named { name }, password } => {
                let secret = password.obtain(&name)?;
                let update =
                    UserUpdate { password: Some(secret.to_send()), ..UserUpdate::default() };
                let user = client.send(Method::PATCH, &client.item(USERS, &name), &update)?;
                let done = if matches!(secret, Secret::None) { "removed" } else { "changed" };
                secret.report(client, user, &format!("{done} the password of user {name:?}"), None)
            }
            Self::Delete(Named { name }) => {
                let deleted: Value = client.call(Method::DELETE, &client.item(USERS, &name))?;
                client.report(&deleted, |_| format!("deleted user {name:?}"))
            }
        }
    }
}

fn create(
    client: &Client,
    name: String,
    role: Role,
    rules: Rules,
    password: &NewPassword,
) -> Result<()> {
    let is_first = client.session.is_open;
    if is_first && (role, &*client.namespace) != (Role::BrokerAdmin, DEFAULT_NAMESPACE) {
        return Err(Exit::Conflict.error(
            "the broker has no user yet, and with the first it starts to require logins, so that \
             one must be able to manage it; run `trifurca user create admin --role broker-admin` in \
             the default namespace first",
        ));
    }
    let is_idle = role == Role::Client && rules == Rules::default();
    let secret = password.obtain(&name)?;
    let (role, rules, password) = (Some(role), Some(rules), secret.to_send());
    let new = NewUser { name, role, rules, password, password_hash: None };
    let user = client.send(Method::POST, &client.within(USERS), &new)?;
    let secured = is_first.then(|| now_secured(&client.target, &new.name));
    secret.report(client, user, &format!("created user {:?}", new.name), secured)?;
    if is_idle {
        output::note(
            "note: it may log in and nothing more, until `trifurca user update` adds rules",
        );
    }
    Ok(())
}

fn overview(all: &List<User>) -> String {
    let rows = (all.items.iter())
        .map(|it| row![it.name, it.role, yes_no(it.has_password), rules::summary(it)]);
    headed("NAME ROLE PASSWORD RULES", rows)
}

fn details(it: &User) -> String {
    let head =
        [row!["name", it.name], row!["role", it.role], row!["password", yes_no(it.has_password)]];
    table(head.into_iter().chain(rules::rows(&it.rules)))
}
