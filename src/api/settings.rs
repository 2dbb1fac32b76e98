//! Applying the settings that a body names, one at a time, so that an error can name its field.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use trifurca_model::{Kind, QueueSettings, StreamSettings};

use super::error::Error;
use super::json::Changes;

/// The settings of a new queue.
pub fn new_queue(changes: Changes) -> Result<QueueSettings, Error> {
    let usual = QueueSettings::default();
    let mut settings = usual.clone();
    for (field, value) in changes {
        settings = with_setting(Kind::Queue, &settings, &usual, &field, value)?;
    }
    if settings.exclusive {
        return Err(Error::invalid("only an AMQP connection can own an \"exclusive\" queue"));
    }
    settings.check()?;
    Ok(settings)
}

/// The settings of a queue that exists, with `changes`.
pub fn update_queue(old: &QueueSettings, changes: Changes) -> Result<QueueSettings, Error> {
    let usual = QueueSettings::default();
    let mut settings = old.clone();
    for (field, value) in changes {
        settings = with_setting(Kind::Queue, &settings, &usual, &field, value)?;
        if settings.fixed_terms() != old.fixed_terms() {
            return Err(Error::invalid(format!(
                "a queue keeps {field:?} for life; create another queue to change it"
            )));
        }
    }
    settings.check()?;
    Ok(settings)
}

/// The settings of a new stream called `name`.
pub fn new_stream(name: &str, mut changes: Changes) -> Result<StreamSettings, Error> {
    changes.entry("publish_onward").or_insert(Value::Null);
    update_stream(name, &StreamSettings::default(), changes)
}

/// The settings of the stream called `name`, with `changes`.
pub fn update_stream(
    name: &str,
    old: &StreamSettings,
    mut changes: Changes,
) -> Result<StreamSettings, Error> {
    if changes.contains_key("kafka_configs") {
        return Err(Error::invalid(
            "\"kafka_configs\" have no effect, and only a Kafka admin client can set them",
        ));
    }
    // The cleanup goes first, since other defaults follow it.
    let mut settings = old.clone();
    if let Some((field, value)) = changes.remove_entry("cleanup") {
        settings = with_setting(Kind::Stream, old, &StreamSettings::default(), &field, value)?;
    }
    let usual = StreamSettings::default_for(name, settings.cleanup);
    for (field, value) in changes {
        settings = with_setting(Kind::Stream, &settings, &usual, &field, value)?;
    }
    settings.check()?;
    Ok(settings)
}

/// Sets one field. Null stands for its value in `usual`.
fn with_setting<S: Serialize + DeserializeOwned>(
    kind: Kind,
    old: &S,
    usual: &S,
    field: &str,
    value: Value,
) -> Result<S, Error> {
    let mut fields = json!(old);
    let Some(place) = fields.get_mut(field) else {
        return Err(Error::invalid(format!("a {kind} has no setting {field:?}")));
    };
    *place = if value.is_null() { json!(usual)[field].take() } else { value };
    S::deserialize(fields)
        .map_err(|error| Error::invalid(format!("cannot use the setting {field:?}: {error}")))
}
