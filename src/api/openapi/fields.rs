//! The schemas of the fields whose Rust types do not tell their shape.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};
use trifurca_model::{QueueSettings, StreamSettings};

pub fn queue_settings(generator: &mut SchemaGenerator) -> Schema {
    object(changes::<QueueSettings>(generator, "exclusive"))
}

pub fn stream_settings(generator: &mut SchemaGenerator) -> Schema {
    object(changes::<StreamSettings>(generator, "kafka_configs"))
}

pub fn any_settings(generator: &mut SchemaGenerator) -> Schema {
    let queue = changes::<QueueSettings>(generator, "exclusive");
    object(queue.into_iter().chain(changes::<StreamSettings>(generator, "kafka_configs")))
}

/// The fields of `S` but one. Each may be null, which stands for its default.
fn changes<S: JsonSchema>(generator: &mut SchemaGenerator, except: &str) -> Map<String, Value> {
    let Some(Value::Object(mut fields)) = S::json_schema(generator).remove("properties") else {
        unreachable!("settings are a struct")
    };
    fields.remove(except);
    for field in fields.values_mut().filter(|it| !it["type"].is_array()) {
        let description = field.as_object_mut().and_then(|it| it.remove("description"));
        *field = json!({ "description": description, "anyOf": [field, { "type": "null" }] });
    }
    fields
}

pub fn message(_: &mut SchemaGenerator) -> Schema {
    object(bytes(&["topic", "payload"]).chain([headers()]))
}

pub fn record(_: &mut SchemaGenerator) -> Schema {
    object(bytes(&["topic", "key", "payload"]).chain([headers()]))
}

pub fn preview(_: &mut SchemaGenerator) -> Schema {
    object(bytes(&["preview"]))
}

fn headers() -> (String, Value) {
    ("headers".into(), json!({ "type": "array", "items": object(bytes(&["name", "value"])) }))
}

/// The two fields, of which [`Object::with_bytes`](crate::api::object::Object) adds one.
fn bytes(names: &[&str]) -> impl Iterator<Item = (String, Value)> {
    names.iter().flat_map(|&name| {
        let description = format!("Stands in for `{name}` where that is not UTF-8.");
        let encoded =
            json!({ "description": description, "type": "string", "contentEncoding": "base64" });
        [(name.into(), json!({ "type": ["string", "null"] })), (format!("{name}_base64"), encoded)]
    })
}

pub fn place(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "description": "`beginning`, `end`, an offset, an RFC 3339 time, or how long ago, as `2h`.",
        "type": ["string", "integer"],
    })
}

fn object(fields: impl IntoIterator<Item = (String, Value)>) -> Schema {
    json_schema!({ "type": "object", "properties": Map::from_iter(fields) })
}
