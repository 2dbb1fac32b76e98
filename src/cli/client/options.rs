//! The options that all client commands share, and which of them wins where two overlap.

use std::env;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use trifurca_model::Password;

use super::tls::{self, Files};
use super::url::{self, Url};
use super::{Client, Target};
use crate::cli::{Exit, password};

const PASSWORD_VARIABLE: &str = "TRIFURCA_PASSWORD";

#[derive(Debug, Args)]
#[command(next_help_heading = "Client options")]
pub struct ClientOptions {
    /// The broker, as `http[s]://[USER:PASSWORD@]HOST[:PORT][/NAMESPACE]`
    #[arg(long, global = true, env = "TRIFURCA_URL", hide_env_values = true)]
    #[arg(default_value = "http://127.0.0.1:4110", value_parser = url::Parser)]
    url: Url,
    /// The namespace to work in [default: the one that the URL leads to]
    #[arg(long, global = true, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    namespace: Option<String>,
    /// Log in as USER or NAMESPACE:USER; the password is read from TRIFURCA_PASSWORD, or asked for
    #[arg(long, global = true, env = "TRIFURCA_USER", hide_env_values = true)]
    user: Option<String>,
    /// Read the login's password from this file, or with - from standard input
    #[arg(long, global = true, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// Trust the certificates in this PEM file, instead of the system's
    #[arg(long, global = true, value_name = "FILE", env = "TRIFURCA_CA_FILE")]
    ca_file: Option<PathBuf>,
    /// Show the broker the client certificate in this PEM file
    #[arg(long, global = true, value_name = "FILE", env = "TRIFURCA_CERT_FILE", alias = "cert")]
    cert_file: Option<PathBuf>,
    /// That certificate's private key [default: the same file]
    #[arg(long, global = true, value_name = "FILE", env = "TRIFURCA_KEY_FILE")]
    key_file: Option<PathBuf>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

impl ClientOptions {
    /// Logs in to the API.
    pub fn open(&self) -> Result<Client> {
        Client::open(self.target()?)
    }

    /// Reads the files and asks for the password, but connects to nothing.
    pub fn target(&self) -> Result<Target> {
        let mut target = self.target_without_login()?;
        let typed = self.user.as_ref().filter(|it| !it.is_empty()).or(self.url.user.as_ref());
        let Some(typed) = typed else {
            if self.password_file.is_some() {
                return Err(Exit::Usage.error("--password-file needs --user"));
            }
            return Ok(target);
        };
        let (prefix, user) =
            typed.split_once(':').map_or((None, &**typed), |it| (Some(it.0), it.1));
        if prefix.zip(target.namespace.as_deref()).is_some_and(|(prefix, named)| prefix != named) {
            return Err(Exit::Usage.error(
                "the user names another namespace than --namespace or the URL; leave one out",
            ));
        }
        target.namespace = target.namespace.or(prefix.map(String::from));
        target.user = Some(user.to_owned());
        target.password = self.password(typed, &target)?;
        Ok(target)
    }

    /// For what anybody may ask.
    pub fn target_without_login(&self) -> Result<Target> {
        let Url { origin, namespace, .. } = &self.url;
        let files = Files {
            ca: self.ca_file.clone(),
            cert: self.cert_file.clone(),
            key: self.key_file.clone(),
        };
        // Whoever names one of these expects encryption, and would send a password without it.
        if !origin.is_tls && files.ca.as_ref().or(files.cert.as_ref()).is_some() {
            return Err(Exit::Usage.error("--ca-file and --cert-file need an https:// URL"));
        }
        if files.key.is_some() && files.cert.is_none() {
            return Err(Exit::Usage.error("--key-file needs --cert-file"));
        }
        Ok(Target {
            origin: origin.clone(),
            namespace: self.namespace.clone().or_else(|| namespace.clone()),
            user: None,
            password: None,
            tls: origin.is_tls.then(|| tls::config(&files)).transpose()?,
            files,
            json: self.json,
        })
    }

    fn password(&self, user: &str, target: &Target) -> Result<Option<Password>> {
        if let Some(path) = &self.password_file {
            return password::read(path).map(Some);
        }
        let in_url = self.url.password.clone().filter(|_| self.url.user.as_deref() == Some(user));
        let variable = env::var_os(PASSWORD_VARIABLE).filter(|it| !it.is_empty());
        match in_url.or(variable.map(|it| Password(it.into_vec()))) {
            None if self.cert_file.is_none() && password::can_ask() => {
                password::ask(&format!("Password for {user} at {}", target.origin)).map(Some)
            }
            found => Ok(found),
        }
    }
}
