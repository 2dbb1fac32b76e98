//! `trifurca import`: turns an export, or another broker's files, into definitions and sends them.
//!
//! A translation grants no more than the original did. Whatever it leaves out or narrows is one of
//! its [`Problems`].

mod export;
pub mod mosquitto;
mod problems;
mod rabbitmq;
mod report;
mod spelling;
mod submit;
mod users;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::{ArgGroup, Args};
use serde::de::DeserializeOwned;
use serde_json::Value;
use trifurca_model::DEFAULT_NAMESPACE;

use self::problems::Problems;
use crate::api::definitions::{Definitions, NamespaceDefinitions};
use crate::cli::ClientOptions;
use crate::config::text;

#[derive(Debug, Args)]
#[command(group(ArgGroup::new("source").required(true).multiple(true)))]
pub struct Import {
    /// What `trifurca export` has written, or RabbitMQ's definitions; - is standard input
    #[arg(group = "source", conflicts_with_all = ["mosquitto_passwords", "mosquitto_acl"])]
    file: Option<PathBuf>,
    /// Mosquitto's password_file
    #[arg(long, value_name = "FILE", group = "source", requires = "rights")]
    mosquitto_passwords: Option<PathBuf>,
    /// Mosquitto's acl_file
    #[arg(long, value_name = "FILE", groups = ["source", "rights"])]
    mosquitto_acl: Option<PathBuf>,
    /// Mosquitto had no acl_file, so allow its users every topic
    #[arg(long, group = "rights", requires = "mosquitto_passwords")]
    without_acl: bool,
    /// Do not turn RabbitMQ's policies into settings, which clients would have to declare too
    #[arg(long, requires = "file")]
    without_policies: bool,
    /// Replace the password, role and rules of a user whom the broker has already
    #[arg(long)]
    replace_users: bool,
    /// Show what would be sent, and contact no broker
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    client: ClientOptions,
}

/// What a source comes to.
#[derive(Debug)]
pub struct Translation {
    pub namespaces: Vec<NamespaceDefinitions>,
    problems: Problems,
    /// It is from another broker, so a user of the same name here may be somebody else.
    pub is_foreign: bool,
}

impl Import {
    pub fn run(self) -> Result<ExitCode> {
        if self.dry_run {
            let target = self.client.target_without_login()?;
            return report::planned(&target, self.translate(target.namespace.as_deref())?);
        }
        let client = self.client.open()?;
        let translation =
            self.translate((!client.is_broker_wide()).then_some(&client.namespace))?;
        let applied = submit::submit(&client, translation, self.replace_users)?;
        report::applied(&client.target, &applied)
    }

    /// With a `namespace`, all that it defines is in that one.
    fn translate(&self, namespace: Option<&str>) -> Result<Translation> {
        let Some(path) = &self.file else {
            let (passwords, acl) = (&self.mosquitto_passwords, &self.mosquitto_acl);
            let passwords = passwords.as_deref().map(|it| parse(it, mosquitto::Passwords::parse));
            let acl = acl.as_deref().map(|it| parse(it, mosquitto::Acl::parse));
            let namespace = namespace.unwrap_or(DEFAULT_NAMESPACE);
            return Ok(mosquitto::translate(passwords.transpose()?, acl.transpose()?, namespace));
        };
        parse(path, |text| translate_json(text, namespace, !self.without_policies))
    }
}

/// Reads an export, or RabbitMQ's definitions.
pub fn translate_json(
    text: &str,
    namespace: Option<&str>,
    has_policies: bool,
) -> Result<Translation> {
    let document: Value = serde_json::from_str(text).context(
        "it is not JSON (Mosquitto's files go with --mosquitto-passwords and --mosquitto-acl)",
    )?;
    if document.get("namespaces").is_some() {
        export::translate(typed::<Definitions>(document)?, namespace)
    } else if rabbitmq::SECTIONS.iter().any(|key| document.get(key).is_some()) {
        rabbitmq::translate(typed(document)?, namespace, has_policies)
    } else {
        bail!("it has the definitions of neither Trifurca nor RabbitMQ")
    }
}

/// Reads a file, or for `-` standard input, and gives `parse` its text with plain line endings.
fn parse<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    let text = if path == "-" { text::decode(std::io::stdin()) } else { text::read(path) };
    let text = text.with_context(|| format!("cannot read {path:?}"))?;
    parse(&text.replace("\r\n", "\n").replace('\r', "\n"))
        .with_context(|| format!("cannot import {path:?}"))
}

/// An error names the field, and quotes no value of a user's, since that may be a password.
fn typed<T: DeserializeOwned>(document: Value) -> Result<T> {
    serde_path_to_error::deserialize(document).or_else(|error| {
        let (path, why) = (error.path().to_string(), error.inner().to_string());
        if path.contains("users") && why.starts_with("invalid") {
            bail!("{path} has the wrong type");
        }
        bail!("{path}: {why}")
    })
}
