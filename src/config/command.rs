//! `trifurca config`: help with a config file, for which no broker need run.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{Arguments, text};
use crate::serve;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Check a config file, and the certificates and password files that it names
    Check {
        /// The file
        #[arg(env = super::CONFIG_VARIABLE)]
        file: PathBuf,
    },
    /// Print a user's password_hash, for a password from the terminal or standard input
    HashPassword,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let line = match self {
            Self::Check { file } => {
                let arguments = Arguments { config: Some(file.clone()), ..Arguments::default() };
                serve::check(arguments.settings()?)?;
                format!("{} is valid", file.display())
            }
            Self::HashPassword => trifurca_logins::hash_password(ask_password()?.as_bytes()).0,
        };
        Ok(writeln!(io::stdout(), "{line}")?)
    }
}

fn ask_password() -> Result<String> {
    let typed = if io::stdin().is_terminal() {
        rpassword::prompt_password("Password: ")
    } else {
        text::decode(io::stdin())
    };
    let typed = typed.context("cannot read the password")?;
    Ok(text::only_line(&typed).context("give one line, which is the password")?.into())
}
