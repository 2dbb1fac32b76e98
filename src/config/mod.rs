//! The broker's settings, from flags, variables and a config file, in that order.

mod command;
mod declared;
mod document;
mod file;
mod flags;
mod listener;
mod reader;
#[cfg(test)]
mod tests;
pub mod text;

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Arg, ArgMatches, Args, FromArgMatches, value_parser};
use trifurca_model::Password;

pub use self::command::Command;
use self::file::File;
pub use self::file::Problems;
use self::flags::{Flags, Layer};
use crate::api::definitions::NamespaceDefinitions;
use crate::serve::{Options, Wanted};

const CONFIG_VARIABLE: &str = "TRIFURCA_CONFIG";
const ADMIN_PASSWORD_VARIABLE: &str = "TRIFURCA_ADMIN_PASSWORD";

/// All that the broker is started with.
#[derive(Debug)]
pub struct Settings {
    pub options: Options,
    pub listeners: Vec<Wanted>,
    pub admin_password: Option<Password>,
    pub namespaces: Vec<NamespaceDefinitions>,
}

/// The command line of `trifurca serve`: `--config`, and those of the [`Options`] that were typed.
#[derive(Debug, Default)]
pub struct Arguments {
    config: Option<PathBuf>,
    typed: Layer,
}

impl Arguments {
    pub fn settings(self) -> Result<Settings> {
        self.settings_with(|name| env::var_os(name))
    }

    fn settings_with(self, variable: impl Fn(&str) -> Option<OsString>) -> Result<Settings> {
        let variable = |name: &str| variable(name).filter(|value| !value.is_empty());
        let (flags, path) =
            (Flags::new(), self.config.or(variable(CONFIG_VARIABLE).map(Into::into)));
        let file = path.map(|path| File::load(&path, &flags)).transpose()?.unwrap_or_default();
        let mut above = flags.in_variables(variable)?;
        above.extend(self.typed);

        let are_listeners_replaced = above.contains_key("listen");
        let has_plain_listeners = are_listeners_replaced
            || file.flags.get("listen").is_some_and(|addresses| !addresses.is_empty())
            || file.listeners.is_empty();
        let admin_password = variable(ADMIN_PASSWORD_VARIABLE)
            .filter(|_| !above.contains_key("admin_password_file"));
        let options = flags.options(file.flags.into_iter().chain(above).collect())?;

        let plain = options.listen.iter().filter(|_| has_plain_listeners);
        let mut listeners: Vec<_> = plain.copied().map(Wanted::new).collect();
        if are_listeners_replaced {
            // To replace a listener would quietly drop terms such as `require_tls`.
            let has_terms = |it: &Wanted| *it != Wanted::new(it.address);
            ensure!(
                !file.listeners.iter().any(has_terms),
                "--listen or TRIFURCA_LISTEN would replace the config file's [[listener]] tables \
                 and drop their terms; give the addresses in one place"
            );
        } else {
            listeners.extend(file.listeners);
        }

        let admin_password = match (admin_password, &options.admin_password_file) {
            (Some(password), _) => Some(Password(password.into_vec())),
            (None, Some(path)) => Some(Password(text::read_password(path)?.into())),
            (None, None) => None,
        };
        Ok(Settings { options, listeners, admin_password, namespaces: file.namespaces })
    }
}

impl Args for Arguments {
    fn augment_args(command: clap::Command) -> clap::Command {
        let config = Arg::new("config")
            .long("config")
            .value_name("FILE")
            .value_parser(value_parser!(PathBuf))
            .help("Settings in TOML, which variables and flags override [env: TRIFURCA_CONFIG]");
        Options::augment_args(command.arg(config)).after_help(
            "Each flag is also a variable and a key of the config file: --data-dir is \
             TRIFURCA_DATA_DIR and data_dir.",
        )
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Arguments {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let config = matches.get_one("config").cloned();
        Ok(Self { config, typed: Flags::new().in_arguments(matches) })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|arguments| *self = arguments)
    }
}
