//! The OpenAPI document. It is made from the table of routes and from the handlers' types, so it
//! cannot tell another story than they do.

pub mod fields;
mod signature;

use axum::http::{Method, StatusCode};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

pub use self::signature::{Output, Signature};
use super::access::{COOKIE_NAME, Need};
use super::json::Failure;

const SCHEMAS: &str = "/components/schemas";

/// Where the schemas of requests are, until they are [merged](merge) with those of answers.
const INPUTS: &str = "/inputs";

/// One method of one path.
#[derive(Debug)]
pub struct Operation {
    pub method: Method,
    pub path: String,
    pub need: Need,
    pub summary: String,
    pub describe: fn(&mut Draft<'_>),
}

/// An operation's description, to which its handler's types add.
#[derive(Debug)]
pub struct Draft<'a> {
    inputs: &'a mut SchemaGenerator,
    outputs: &'a mut SchemaGenerator,
    parameters: Vec<Value>,
    operation: Value,
}

impl Draft<'_> {
    fn query<T: JsonSchema>(&mut self) {
        let schema = T::json_schema(self.inputs).to_value();
        let required = schema["required"].as_array().cloned().unwrap_or_default();
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            // A parameter that is left out is not null.
            let kind = field["type"].get(0).unwrap_or(&field["type"]);
            self.parameters.push(json!({
                "name": name,
                "in": "query",
                "description": field["description"],
                "required": required.contains(&json!(name)),
                "schema": { "type": kind },
            }));
        }
    }

    fn body<T: JsonSchema>(&mut self, is_required: bool) {
        let content = json!({ "application/json": { "schema": self.inputs.subschema_for::<T>() } });
        self.operation["requestBody"] = json!({ "required": is_required, "content": content });
    }

    pub fn json<T: JsonSchema>(&mut self, status: u16) {
        let schema = self.outputs.subschema_for::<T>();
        self.answer(status, "application/json", schema.to_value());
    }

    pub fn answer(&mut self, status: u16, media_type: &str, schema: Value) {
        let description = StatusCode::from_u16(status).ok().and_then(|it| it.canonical_reason());
        self.operation["responses"][status.to_string()] =
            json!({ "description": description, "content": { media_type: { "schema": schema } } });
    }
}

pub fn document(operations: &[Operation]) -> Value {
    let generator = |settings: SchemaSettings, path: &'static str| {
        settings.with(|it| it.definitions_path = path.into()).into_generator()
    };
    let mut inputs = generator(SchemaSettings::draft2020_12().for_deserialize(), INPUTS);
    let mut outputs = generator(SchemaSettings::draft2020_12().for_serialize(), SCHEMAS);
    let failure = json!({ "application/json": { "schema": outputs.subschema_for::<Failure>() } });
    let mut document = json!({
        "openapi": "3.1.0",
        "info": { "title": "Trifurca", "version": env!("CARGO_PKG_VERSION") },
        "components": {
            "responses": { "Failure": { "description": "The request failed", "content": failure } },
            "securitySchemes": {
                "password": { "type": "http", "scheme": "basic" },
                "session": { "type": "apiKey", "in": "cookie", "name": COOKIE_NAME },
                "certificate": { "type": "mutualTLS" },
            },
        },
        "security": [{ "password": [] }, { "session": [] }, { "certificate": [] }],
    });
    for it in operations {
        let method = it.method.as_str().to_lowercase();
        document["paths"][&it.path][&method] = it.description(&method, &mut inputs, &mut outputs);
    }
    merge(&mut document, inputs.take_definitions(true), outputs.take_definitions(true));
    document
}

impl Operation {
    fn description(
        &self,
        method: &str,
        inputs: &mut SchemaGenerator,
        outputs: &mut SchemaGenerator,
    ) -> Value {
        let segments = self.path.split('/').filter(|it| !matches!(*it, "" | "api" | "v1"));
        let words = segments.clone().flat_map(|it| it.split(['{', '}', '-', '.']));
        let words = [method].into_iter().chain(words.filter(|it| !it.is_empty()));
        let mut operation = json!({
            "operationId": words.collect::<Vec<_>>().join("_"),
            "summary": self.summary,
            "responses": { "default": { "$ref": "#/components/responses/Failure" } },
        });
        let text = json!({ "type": "string" });
        let in_path =
            |name| json!({ "name": name, "in": "path", "required": true, "schema": text });
        let names = segments.filter_map(|it| it.strip_prefix('{')?.strip_suffix('}'));
        let mut parameters: Vec<_> = names.map(in_path).collect();
        if self.need == Need::Nothing {
            operation["security"] = json!([]);
        } else {
            let roles: Vec<_> = self.need.roles().map(|role| role.name()).collect();
            operation["description"] = format!("For the roles: {}.", roles.join(", ")).into();
            operation["x-roles"] = roles.into();
            if !self.path.contains("{namespace}") {
                let description = "The namespace in which the user is looked up.";
                parameters.push(json!({
                    "name": "namespace", "in": "query", "description": description, "schema": text,
                }));
            }
        }
        let mut draft = Draft { inputs, outputs, parameters, operation };
        (self.describe)(&mut draft);
        draft.operation["parameters"] = draft.parameters.into();
        draft.operation
    }
}

/// Puts all schemas into `document`. A type that a request may give with fewer fields than an
/// answer has is there twice, and `NAMEInput` is the request's.
fn merge(document: &mut Value, inputs: Map<String, Value>, mut schemas: Map<String, Value>) {
    let mut places = Map::new();
    for (name, schema) in inputs {
        let is_taken = schemas.get(&name).is_some_and(|output| *output != schema);
        let new_name = if is_taken { format!("{name}Input") } else { name.clone() };
        places.insert(format!("#{INPUTS}/{name}"), format!("#{SCHEMAS}/{new_name}").into());
        schemas.insert(new_name, schema);
    }
    document["components"]["schemas"] = schemas.into();
    polish(document, &places);
}

/// Moves references to their `places`, and takes Rust's links out of descriptions.
fn polish(value: &mut Value, places: &Map<String, Value>) {
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                match (name.as_str(), field.as_str()) {
                    ("$ref", Some(old)) if places.contains_key(old) => *field = places[old].clone(),
                    ("description", Some(text)) => *field = without_links(text).into(),
                    _ => polish(field, places),
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| polish(item, places)),
        _ => {}
    }
}

/// Leaves `text` of each `[text]` and `[text](target)`.
fn without_links(mut rest: &str) -> String {
    let mut plain = String::new();
    while let Some((before, (text, after))) =
        rest.split_once('[').and_then(|(before, link)| Some((before, link.split_once(']')?)))
    {
        plain.extend([before, text]);
        rest = after.strip_prefix('(').and_then(|it| it.split_once(')')).map_or(after, |it| it.1);
    }
    plain + rest
}
