//! New passwords: where they come from, and how a generated one is shown.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde::Serialize;
use trifurca_logins::generate_password;
use trifurca_model::{DEFAULT_NAMESPACE, Password, Role};
use ureq::http::Method;

use super::USERS;
use crate::api::json::{Hidden, NewUser, User};
use crate::cli::client::{Client, Target, namespace_path};
use crate::cli::output::{Rows, escape, row, table};
use crate::cli::password;

pub const SHOWN_ONCE: &str =
    "Passwords are shown only this once: the broker keeps just their hashes.";

#[derive(Debug, Args)]
#[group(multiple = false)]
pub struct NewPassword {
    /// Type its password at a prompt
    #[arg(long)]
    ask_password: bool,
    /// Read its password from this file, or with - from standard input
    #[arg(long, value_name = "FILE")]
    new_password_file: Option<PathBuf>,
    /// Let it log in by client certificate alone
    #[arg(long)]
    no_password: bool,
}

/// A user's new password.
#[derive(Debug)]
pub enum Secret {
    Generated(Hidden),
    /// Whoever gave it has it, so it is not shown.
    Given(Hidden),
    None,
}

/// What a user logs in with.
#[derive(Debug, Serialize)]
pub struct Credential {
    pub namespace: String,
    pub user: String,
    /// The user name for MQTT and Kafka, which also chooses the namespace.
    pub login: String,
    pub password: Hidden,
    pub role: Role,
}

impl NewPassword {
    pub fn obtain(&self, user: &str) -> Result<Secret> {
        let Password(given) = if let Some(path) = &self.new_password_file {
            password::read(path)?
        } else if self.ask_password {
            let typed = password::ask(&format!("New password for {user}"))?;
            ensure!(!typed.0.is_empty(), "the password is empty; --no-password sets none");
            ensure!(typed == password::ask("The same again")?, "the two passwords differ");
            typed
        } else if self.no_password {
            return Ok(Secret::None);
        } else {
            return Ok(Secret::Generated(Hidden(generate_password())));
        };
        let text = String::from_utf8(given).ok().context("the password is not UTF-8")?;
        Ok(Secret::Given(Hidden(text)))
    }
}

impl Secret {
    pub fn to_send(&self) -> Option<Hidden> {
        match self {
            Self::Generated(password) | Self::Given(password) => Some(password.clone()),
            Self::None => None,
        }
    }

    /// Prints `title`, the credential if it is news, and then `advice`.
    pub fn report(
        self,
        client: &Client,
        user: User,
        title: &str,
        advice: Option<String>,
    ) -> Result<()> {
        #[derive(Serialize)]
        struct WithPassword<'a> {
            #[serde(flatten)]
            user: &'a User,
            login: &'a str,
            password: &'a Hidden,
        }

        let mut parts = vec![title.to_owned()];
        let Self::Generated(password) = self else {
            parts.extend(advice);
            return client.report(&user, |_| parts.join("\n\n"));
        };
        let credential = Credential::new(&client.namespace, &user, password);
        parts.extend(
            [Some(table(credential.rows())), advice, Some(SHOWN_ONCE.into())].into_iter().flatten(),
        );
        let Credential { login, password, .. } = &credential;
        client.target.reveal(&WithPassword { user: &user, login, password }, |_| parts.join("\n\n"))
    }
}

impl Credential {
    /// Creates a user with a generated password.
    pub fn create(client: &Client, namespace: &str, new: NewUser) -> Result<Self> {
        let password = Hidden(generate_password());
        let new = NewUser { password: Some(password.clone()), ..new };
        let user =
            client.send(Method::POST, &format!("{}/{USERS}", namespace_path(namespace)), &new)?;
        Ok(Self::new(namespace, &user, password))
    }

    fn new(namespace: &str, User { name, role, .. }: &User, password: Hidden) -> Self {
        let is_plain = namespace == DEFAULT_NAMESPACE && !name.contains(':');
        let login = if is_plain { name.clone() } else { format!("{namespace}:{name}") };
        Self { namespace: namespace.to_owned(), user: name.clone(), login, password, role: *role }
    }

    pub fn rows(&self) -> Rows {
        let mut rows = vec![row!["user", self.user], row!["role", self.role]];
        rows.extend((self.login != self.user).then(|| row!["login", self.login]));
        rows.push(row!["password", self.password.0]);
        rows
    }
}

/// What the broker's first user changes, for the person who has just created it.
pub fn now_secured(target: &Target, user: &str) -> String {
    let user = shlex::try_quote(user).expect("a user's name has no control character");
    format!(
        "Logins are now required at {}, and the clients that were\n\
         connected have been disconnected. To go on managing the broker, add `--user {}`\n\
         to your commands, or set TRIFURCA_USER and TRIFURCA_PASSWORD.",
        target.origin,
        escape(&*user),
    )
}
