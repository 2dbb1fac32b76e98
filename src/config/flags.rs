//! The flags of `trifurca serve` as keys and as variables. `--data-dir` is also `data_dir` and
//! `TRIFURCA_DATA_DIR`, and the flag's own parser reads all three.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

use super::document::{Entry, Problem};
use super::reader::Reader;
use crate::serve::Options;

/// What one source says, by key: the arguments that would say the same. A switch that is off has
/// none, and still hides what a later source says.
pub type Layer = BTreeMap<String, Vec<OsString>>;

#[derive(Debug)]
pub struct Flags(Command);

impl Flags {
    pub fn new() -> Self {
        Self(Options::augment_args(Command::new("serve").no_binary_name(true)))
    }

    pub fn keys(&self) -> impl Iterator<Item = String> {
        self.0.get_arguments().map(key)
    }

    pub fn in_arguments(&self, matches: &ArgMatches) -> Layer {
        let is_typed = |flag: &&Arg| {
            matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine)
        };
        let said = |flag: &Arg| match flag.get_action() {
            ArgAction::SetTrue => switch(flag, true),
            _ => {
                let values = matches.get_raw(flag.get_id().as_str()).into_iter().flatten();
                values.map(|value| argument(flag, value)).collect()
            }
        };
        self.0.get_arguments().filter(is_typed).map(|flag| (key(flag), said(flag))).collect()
    }

    /// An empty variable is as good as none. A list has commas between its items.
    pub fn in_variables(&self, variable: impl Fn(&str) -> Option<OsString>) -> Result<Layer> {
        let mut layer = Layer::new();
        for flag in self.0.get_arguments() {
            let name = format!("TRIFURCA_{}", key(flag).to_uppercase());
            if let Some(value) = variable(&name).filter(|value| !value.is_empty()) {
                layer.insert(key(flag), self.read_variable(flag, &value).context(name)?);
            }
        }
        Ok(layer)
    }

    pub fn in_file(&self, entries: &[Entry<'_>], reader: &mut Reader<'_>) -> Layer {
        let read = |flag: &Arg| {
            let entry = *entries.iter().find(|entry| entry.key == key(flag))?;
            Some((key(flag), reader.take(self.read_entry(flag, entry, reader))?))
        };
        self.0.get_arguments().filter_map(read).collect()
    }

    /// What `layer` says, and the defaults for the rest.
    pub fn options(&self, layer: Layer) -> Result<Options> {
        let matches = self.0.clone().try_get_matches_from(layer.into_values().flatten())?;
        Ok(Options::from_arg_matches(&matches)?)
    }

    fn read_variable(&self, flag: &Arg, value: &OsStr) -> Result<Vec<OsString>> {
        let text = value.to_str().context("it is not text in UTF-8")?.trim();
        let items = match flag.get_action() {
            ArgAction::SetTrue => match text.to_lowercase().as_str() {
                "true" | "yes" | "on" | "1" => return Ok(switch(flag, true)),
                "false" | "no" | "off" | "0" => return Ok(switch(flag, false)),
                _ => bail!("write true or false"),
            },
            ArgAction::Append => text.split(',').map(str::trim).collect(),
            _ => vec![text],
        };
        let read = |item: &str| self.checked(flag, item.as_ref()).map_err(|why| anyhow!(why));
        items.into_iter().map(read).collect()
    }

    fn read_entry(
        &self,
        flag: &Arg,
        entry: Entry<'_>,
        reader: &Reader<'_>,
    ) -> Result<Vec<OsString>, Problem> {
        let items = match flag.get_action() {
            ArgAction::SetTrue => return Ok(switch(flag, entry.switch()?)),
            ArgAction::Append => entry.items(),
            _ => vec![entry],
        };
        let is_path = flag.get_value_parser().type_id() == TypeId::of::<PathBuf>();
        let read = |item: Entry<'_>| {
            let value: OsString =
                if is_path { reader.path(item)?.into() } else { item.word()?.trim().into() };
            self.checked(flag, &value).map_err(|why| item.problem(why))
        };
        items.into_iter().map(read).collect()
    }

    /// The argument that gives `flag` this value, or why it cannot have it.
    fn checked(&self, flag: &Arg, value: &OsStr) -> Result<OsString, String> {
        let argument = argument(flag, value);
        let Err(error) = self.0.clone().try_get_matches_from([&argument]) else {
            return Ok(argument);
        };
        let choices = flag.get_possible_values();
        let choices: Vec<_> = choices.iter().map(|it| it.get_name()).collect();
        Err(match error.source() {
            Some(why) => why.to_string(),
            None if choices.is_empty() => "it needs a value".into(),
            None => format!("write {}", choices.join(" or ")),
        })
    }
}

fn key(flag: &Arg) -> String {
    long(flag).replace('-', "_")
}

fn long(flag: &Arg) -> &str {
    flag.get_long().expect("serve has only long flags")
}

fn argument(flag: &Arg, value: &OsStr) -> OsString {
    [format!("--{}=", long(flag)).as_ref(), value].into_iter().collect()
}

fn switch(flag: &Arg, is_on: bool) -> Vec<OsString> {
    is_on.then(|| format!("--{}", long(flag)).into()).into_iter().collect()
}
