//! Changing a stream's settings through its topic configs.

use std::collections::BTreeSet;

use trifurca_model::{Cleanup, StreamSettings};

use super::Topic;
use super::table::{CLEANUP_POLICY, CONFIGS, Config, Home, OWN_PREFIX, PUBLISH_ONWARD};
use super::value::items;
use crate::ErrorCode;
use crate::rejection::{Rejection, clipped};

/// A change to one config, as a client has asked for it.
#[derive(Debug)]
pub(crate) struct Edit {
    pub name: String,
    operation: Operation,
}

#[derive(Debug)]
pub(crate) enum Operation {
    Set(String),
    /// Goes back to the default.
    Unset,
    /// Adds items to a list.
    Append(String),
    /// Takes items out of a list.
    Subtract(String),
}

/// The settings that edits lead to.
#[derive(Debug)]
pub(crate) struct Edited {
    pub settings: StreamSettings,
    /// Where the values promise more than the broker gives.
    pub caveats: Vec<String>,
}

impl Edit {
    pub fn new(name: &str, operation: Operation) -> Self {
        Self { name: name.into(), operation }
    }

    /// Sets `value`, or with none the default.
    pub fn to(name: &str, value: Option<&str>) -> Self {
        Self::new(name, value.map_or(Operation::Unset, |value| Operation::Set(value.into())))
    }

    /// Unsets all of Kafka's configs. Ours are left, since a tool that replaces a topic's configs
    /// as a whole does not know of them.
    pub fn unset_all() -> impl Iterator<Item = Self> {
        let kafkas = CONFIGS.iter().filter(|config| !config.name.starts_with(OWN_PREFIX));
        kafkas.map(|config| Self::to(config.name, None))
    }
}

impl Topic<'_> {
    /// The settings of a new topic.
    pub fn create(self, mut edits: Vec<Edit>) -> Result<Edited, Rejection> {
        edits.insert(0, Edit::to(PUBLISH_ONWARD, None));
        self.edit(self.unset(Cleanup::Delete), edits)
    }

    /// Applies all of `edits`, or none.
    pub fn edit(self, settings: StreamSettings, mut edits: Vec<Edit>) -> Result<Edited, Rejection> {
        // Another config's default depends on this one.
        edits.sort_by_key(|edit| edit.name != CLEANUP_POLICY);
        let (mut edited, mut given) = (Edited { settings, caveats: Vec::new() }, Vec::new());
        for Edit { name, operation } in edits {
            let config = CONFIGS.iter().find(|config| config.name == name);
            let config = config
                .ok_or_else(|| invalid(format!("topic config {:?} is unknown", clipped(&name))))?;
            let value = config.outcome(operation, &edited.settings)?;
            if let Some(value) = value.as_ref().filter(|_| !given.contains(&config.name)) {
                given.push(config.name);
                edited.caveats.extend(config.caveat(value));
            }
            self.store(config, value, &mut edited.settings);
        }
        let checked = edited.settings.check();
        checked.map_err(|refusal| invalid(format!("{}: {refusal}", given.join(", "))))?;
        Ok(edited)
    }

    fn store(self, config: &Config, mut value: Option<String>, settings: &mut StreamSettings) {
        if let Home::Setting(get, set) = config.home {
            let default = get(&self.unset(settings.cleanup));
            set(settings, value.as_ref().unwrap_or(&default));
            // The setting alone cannot show that it was set to its default, and tools that
            // compare a topic with its declaration would set it again and again.
            value.take_if(|value| *value != default);
        }
        match value {
            Some(value) => settings.kafka_configs.insert(config.name.into(), value),
            None => settings.kafka_configs.remove(config.name),
        };
    }
}

impl Config {
    /// The checked value that `operation` leaves it with, or none for its default.
    fn outcome(
        &self,
        operation: Operation,
        settings: &StreamSettings,
    ) -> Result<Option<String>, Rejection> {
        let Self { name, kind, .. } = self;
        let without = |unwanted: &str| {
            let now = self.value(settings);
            let unwanted: BTreeSet<_> = items(unwanted).collect();
            items(&now).filter(|item| !unwanted.contains(item)).collect::<Vec<_>>().join(",")
        };
        let text = match operation {
            Operation::Unset => return Ok(None),
            Operation::Set(text) => text,
            Operation::Append(added) if kind.is_list() => format!("{},{added}", without(&added)),
            Operation::Subtract(removed) if kind.is_list() => without(&removed),
            _ => {
                return Err(invalid(format!("{name} is not a list to append to or subtract from")));
            }
        };
        let refusal = || invalid(format!("{name} takes {kind}, not {:?}", clipped(&text)));
        kind.check(&text).map(Some).ok_or_else(refusal)
    }

    fn caveat(&self, value: &str) -> Option<String> {
        let (least, most, otherwise) = self.honoured?;
        let is_honoured = (least..=most).contains(&value.parse().ok()?);
        (!is_honoured).then(|| format!("{} {value}, but {otherwise}", self.name))
    }
}

fn invalid(reason: String) -> Rejection {
    Rejection::new(ErrorCode::INVALID_CONFIG, reason)
}
