//! Kafka's configs: a stream's settings and the broker's flags under the names that clients know.

mod describe;
mod edit;
mod table;
mod value;

use trifurca_model::{Cleanup, StreamSettings, TopicDefaults};

pub(crate) use describe::{Entry, Source, describe_broker};
pub(crate) use edit::{Edit, Edited, Operation};
use table::{Config, Home};

/// A topic, as far as its defaults depend on it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Topic<'a> {
    pub name: &'a str,
    pub defaults: TopicDefaults,
}

impl Topic<'_> {
    /// What it would have with no config set. Whether it publishes onward follows from `cleanup`.
    fn unset(self, cleanup: Cleanup) -> StreamSettings {
        let usual = self.defaults.settings_for(self.name, cleanup);
        StreamSettings { cleanup: Cleanup::Delete, ..usual }
    }
}

impl Config {
    fn value(&self, settings: &StreamSettings) -> String {
        match self.home {
            Home::Setting(get, _) => get(settings),
            Home::Kept(default) => {
                settings.kafka_configs.get(self.name).map_or(default, String::as_str).into()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::table::CONFIGS;
    use super::*;

    const TOPIC: Topic<'_> =
        Topic { name: "t", defaults: TopicDefaults { partitions: 1, retention_ms: Some(5) } };

    #[test]
    fn every_default_is_a_value_that_can_be_set_and_then_reads_back_as_set() {
        let usual = TOPIC.create(Vec::new()).unwrap().settings;
        let set = |it: &Config| Edit::new(it.name, Operation::Set(it.value(&usual)));
        let Edited { settings, caveats } = TOPIC.create(CONFIGS.iter().map(set).collect()).unwrap();
        assert!(caveats.is_empty());
        assert!(TOPIC.describe(&usual).all(|entry| entry.source() != Source::Topic));
        assert!(TOPIC.describe(&settings).all(|entry| entry.source() == Source::Topic));
        assert_eq!(StreamSettings { kafka_configs: Default::default(), ..settings }, usual);
    }

    #[test]
    fn no_value_that_passes_its_check_is_changed_by_being_stored() {
        let words = ["compact", "delete,compact", "LogAppendTime", "TRUE", "false", "0.25", ""];
        let numbers = [-2, -1, 0, 1, 256, 257, i32::MAX.into(), 1 << 32, i64::MAX];
        let texts = words.map(String::from).into_iter().chain(numbers.map(|it| it.to_string()));
        for text in texts {
            for config in CONFIGS {
                let edit = Edit::new(config.name, Operation::Set(text.clone()));
                let stored = TOPIC.create(vec![edit]).ok().map(|it| config.value(&it.settings));
                assert_eq!(stored, config.kind.check(&text), "{} = {text}", config.name);
            }
        }
    }
}
