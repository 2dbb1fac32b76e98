//! The list of what an import could not carry over.

use std::collections::HashSet;
use std::fmt::Display;

use crate::api::definitions::Unapplied;

#[derive(Debug, Default)]
pub struct Problems(pub Vec<Unapplied>);

impl Problems {
    pub fn add(&mut self, what: impl Display, message: impl Display) {
        self.0.push(Unapplied { what: what.to_string(), message: message.to_string() });
    }

    /// Notes that something is left out wholly.
    pub fn skip(&mut self, what: impl Display, why: impl Display) {
        self.add(what, format_args!("not imported: {why}"));
    }

    /// Keeps the first of those that say the same.
    pub fn dedup(&mut self) {
        let mut seen = HashSet::new();
        self.0.retain(|it| seen.insert((it.what.clone(), it.message.clone())));
    }

    #[cfg(test)]
    pub fn lines(&self) -> Vec<String> {
        self.0.iter().map(|it| format!("{}: {}", it.what, it.message)).collect()
    }
}
