//! The `[[namespace]]` tables of a config file, which become the API's definitions.
//!
//! A key is the API's field of that name, but sizes and times have units, and so a time's key has
//! no `_ms`. What a value may be is left to the API's own checks.

use std::collections::HashSet;

use serde::Serialize;
use serde_json::{Map, Value, json};
use trifurca_model::{QueueSettings, Quotas, Role, Rules, StreamSettings};

use super::document::{Entry, Problem, Table};
use super::reader::Reader;
use super::text;
use crate::api::definitions::NamespaceDefinitions;
use crate::units;

type Object = Map<String, Value>;

/// The lists of a namespace: each one's tables are named in the singular.
const LISTS: [&str; 6] = ["user", "queue", "stream", "subscription", "exchange", "binding"];

/// Settings that only a client can give.
const CLIENTS_FIELDS: [&str; 2] = ["exclusive", "kafka_configs"];

/// The fields of one table, each with where the file has it.
#[derive(Debug)]
struct Fields {
    at: usize,
    fields: Vec<(usize, String, Value)>,
}

pub fn read(tables: &[Table<'_>], reader: &mut Reader<'_>) -> Vec<NamespaceDefinitions> {
    check_unique(tables, reader);
    tables.iter().filter_map(|&table| namespace(table, reader)).collect()
}

fn namespace(table: Table<'_>, reader: &mut Reader<'_>) -> Option<NamespaceDefinitions> {
    let keys = [&["name", "server_names", "quotas", "replay_log"][..], &LISTS].concat();
    let mut own = Fields { at: table.at, fields: Vec::new() };
    reader.take(table.require("name"));
    for entry in reader.known(table, &keys).into_iter().filter(|it| !LISTS.contains(&it.key)) {
        let mut nested = |names: &[String]| {
            let table = reader.take(entry.table())?;
            Some(Fields::read(table, names, reader).object().into())
        };
        let value = match entry.key {
            "quotas" => nested(&fields_of(Quotas::default())),
            "replay_log" => nested(&["max_bytes".into()]),
            key => reader.take(value(key, entry, reader)),
        };
        own.fields.extend(value.map(|value| (entry.at, entry.key.into(), value)));
    }
    let own = own.checked(Value::from, reader);

    let mut lists = Object::new();
    for list in LISTS {
        let (tables, field) = (reader.tables(table, list), format!("{list}s"));
        if list != "binding" {
            check_unique(&tables, reader);
        }
        let shape = |object| if list == "user" { user(object) } else { Value::from(object) };
        let alone = |object| json!({"name": "any", &field: [shape(object)]});
        let items =
            tables.into_iter().filter_map(|it| item(list, it, reader).checked(alone, reader));
        lists.insert(field.clone(), items.map(shape).collect());
    }
    let whole = own?.into_iter().chain(lists).collect();
    Some(serde_json::from_value(whole).expect("each part has been checked"))
}

fn item(list: &str, table: Table<'_>, reader: &mut Reader<'_>) -> Fields {
    let (own, settings): (&[&str], _) = match list {
        "user" => (&["role", "password_file", "password_hash"], fields_of(Rules::default())),
        "queue" => (&["filters"], fields_of(QueueSettings::default())),
        "stream" => (&["filters"], fields_of(StreamSettings::default())),
        "subscription" => (&["filters"], vec![]),
        "exchange" => (&["type", "durable", "auto_delete", "internal", "alternate"], vec![]),
        _ => (&["kind", "exchange", "key", "arguments"], vec![]),
    };
    let own = ["name"].iter().chain(own).map(ToString::to_string);
    reader.take(table.require("name"));
    Fields::read(table, &own.chain(settings).collect::<Vec<_>>(), reader)
}

/// A user has the role and the rules that the file gives it, so that to take a line out revokes.
fn user(mut rules: Object) -> Value {
    let mut take = |field| rules.remove(field);
    let (name, role) = (take("name"), take("role").unwrap_or(json!(Role::default())));
    let (password, hash) = (take("password_file"), take("password_hash"));
    json!({"name": name, "role": role, "password": password, "password_hash": hash, "rules": rules})
}

impl Fields {
    fn read(table: Table<'_>, names: &[String], reader: &mut Reader<'_>) -> Self {
        let keys: Vec<_> = names.iter().map(|name| name.trim_end_matches("_ms")).collect();
        let read = |entry: Entry<'_>, reader: &mut Reader<'_>| {
            let name = &names[keys.iter().position(|&key| key == entry.key)?];
            Some((entry.at, name.clone(), reader.take(value(name, entry, reader))?))
        };
        let entries = reader.known(table, &keys);
        let fields = entries.into_iter().filter_map(|entry| read(entry, reader)).collect();
        Self { at: table.at, fields }
    }

    fn object(&self) -> Object {
        self.fields.iter().map(|(_, name, value)| (name.clone(), value.clone())).collect()
    }

    /// The fields, if the API takes the namespace that `around` makes of them.
    fn checked(self, around: impl Fn(Object) -> Value, reader: &mut Reader<'_>) -> Option<Object> {
        // To lack a name is a problem already.
        let (name_at, ..) = self.fields.iter().find(|(_, name, _)| name == "name")?;
        let Some(message) = objection(around(self.object())) else { return Some(self.object()) };

        // An objection names no place, but the field to blame is one that it depends on.
        let depends_on = |name: &str| {
            let mut others = self.object();
            others.remove(name);
            objection(around(others)).as_ref() != Some(&message)
        };
        let blamed = self.fields.iter().find(|(_, name, _)| name != "name" && depends_on(name));
        let at = match blamed {
            Some(&(at, ..)) => at,
            None if message.contains("missing field") => self.at,
            None => *name_at,
        };
        reader.take(Err(Problem { at, message }))
    }
}

fn objection(namespace: Value) -> Option<String> {
    match serde_json::from_value::<NamespaceDefinitions>(namespace) {
        Ok(definitions) => definitions.check().into_iter().next().map(|it| it.message),
        Err(error) => Some(error.to_string()),
    }
}

/// The value of the API's field `name`.
fn value(name: &str, entry: Entry<'_>, reader: &Reader<'_>) -> Result<Value, Problem> {
    let measure = |parse: fn(&str) -> Result<u64, &'static str>| {
        parse(entry.word()?.trim()).map(Value::from).map_err(|why| entry.problem(why))
    };
    let is_list =
        matches!(name, "filters" | "server_names") || json!(Rules::default())[name].is_array();
    match name {
        "name" | "password_hash" => Ok(entry.text()?.into()),
        "password_file" => text::read_password(&reader.path(entry)?)
            .map(Value::from)
            .map_err(|error| entry.problem(format!("{error:#}"))),
        _ if name.ends_with("_ms") => measure(units::parse_ms),
        _ if name.ends_with("_bytes") => measure(units::parse_bytes),
        _ if is_list => Ok(entry.texts()?.into()),
        _ => entry.json(),
    }
}

fn fields_of(usual: impl Serialize) -> Vec<String> {
    let Value::Object(fields) = json!(usual) else { unreachable!("settings are a struct") };
    let names = fields.into_iter().map(|(name, _)| name);
    names.filter(|name| !CLIENTS_FIELDS.contains(&name.as_str())).collect()
}

fn check_unique(tables: &[Table<'_>], reader: &mut Reader<'_>) {
    let mut names = HashSet::new();
    for entry in tables.iter().filter_map(|table| table.get("name")) {
        if let Some(name) = entry.text().ok().filter(|&name| !names.insert(name)) {
            reader.problems.push(entry.problem(format!("{name:?} is declared twice")));
        }
    }
}
