//! A TOML document whose keys know their lines, and the problems that are found in it.

use std::fmt::Display;

use serde::Deserialize;
use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

/// How alike two keys must be, from 0 to 1, for one to be suggested for the other.
const LIKENESS: f64 = 0.8;

/// A mistake in the file. The line is never quoted, since it may hold a secret.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    /// The offset in the text.
    pub at: usize,
    pub message: String,
}

#[derive(Clone, Copy, Debug)]
pub struct Table<'a> {
    pub at: usize,
    entries: &'a DeTable<'a>,
}

#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub key: &'a str,
    pub at: usize,
    value: &'a Spanned<DeValue<'a>>,
}

pub fn parse(text: &str) -> Result<DeTable<'_>, Problem> {
    DeTable::parse(text).map(Spanned::into_inner).map_err(|error| Problem {
        at: error.span().map_or(0, |span| span.start),
        message: format!("this is not TOML: {}", error.message()),
    })
}

impl<'a> Table<'a> {
    pub fn root(entries: &'a DeTable<'a>) -> Self {
        Self { at: 0, entries }
    }

    pub fn entries(self) -> impl Iterator<Item = Entry<'a>> {
        let entry = |(key, value): (&'a Spanned<_>, _)| Entry {
            key: AsRef::<str>::as_ref(key.get_ref()),
            at: key.span().start,
            value,
        };
        self.entries.iter().map(entry)
    }

    pub fn get(self, key: &str) -> Option<Entry<'a>> {
        self.entries().find(|entry| entry.key == key)
    }

    pub fn require(self, key: &str) -> Result<Entry<'a>, Problem> {
        let message = format!("this table needs the key {key:?}");
        self.get(key).ok_or(Problem { at: self.at, message })
    }
}

impl<'a> Entry<'a> {
    pub fn problem(self, why: impl Display) -> Problem {
        Problem { at: self.at, message: format!("{}: {why}", self.key.escape_debug()) }
    }

    pub fn text(self) -> Result<&'a str, Problem> {
        self.value.get_ref().as_str().ok_or_else(|| self.problem("write it as text in quotes"))
    }

    pub fn switch(self) -> Result<bool, Problem> {
        let why = "write true or false, without quotes";
        self.value.get_ref().as_bool().ok_or_else(|| self.problem(why))
    }

    /// Text or a whole number, as it would be typed after a flag.
    pub fn word(self) -> Result<String, Problem> {
        match self.json()? {
            Value::String(text) => Ok(text),
            Value::Number(number) if !number.is_f64() => Ok(number.to_string()),
            Value::Array(_) => Err(self.problem("write one value, not a list")),
            _ => Err(self.problem("write a whole number, or text in quotes")),
        }
    }

    /// The items of a list, or else the value itself.
    pub fn items(self) -> Vec<Self> {
        let item = |value: &'a Spanned<_>| Self { at: value.span().start, value, ..self };
        match self.value.get_ref() {
            DeValue::Array(items) => items.iter().map(item).collect(),
            _ => vec![self],
        }
    }

    pub fn texts(self) -> Result<Vec<&'a str>, Problem> {
        self.items().into_iter().map(Self::text).collect()
    }

    pub fn table(self) -> Result<Table<'a>, Problem> {
        let entries = self.value.get_ref().as_table();
        Ok(Table { at: self.at, entries: entries.ok_or_else(|| self.problem("write a table"))? })
    }

    pub fn json(self) -> Result<Value, Problem> {
        Value::deserialize(ValueDeserializer::from(self.value.clone()))
            .map_err(|_| self.problem("the number is too large"))
    }
}

/// The one of `keys` that is most like `typed`, if any is like it.
pub fn nearest<'k>(typed: &str, keys: &'k [String]) -> Option<&'k str> {
    let typed = typed.to_lowercase().replace('-', "_");
    let likeness = |key: &str| strsim::jaro_winkler(&typed, key);
    let best = keys.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let has_word = |key: &&String| format!("_{key}_").contains(&format!("_{typed}_"));
    best.filter(|key| likeness(key) >= LIKENESS).or(keys.iter().find(has_word)).map(String::as_str)
}
