//! Filters: patterns that pick topics.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::topic::{QUEUE_PREFIX, SOURCE_PREFIXES, TopicError, check_shape};

/// A valid filter. `+` is one level and `#` is zero or more, at any place.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Filter(Arc<str>);

/// One level of a filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level<'a> {
    /// Matches this level alone.
    Literal(&'a [u8]),
    /// `+`: matches any one level.
    One,
    /// `#`: matches any number of levels, none too.
    Any,
}

impl Filter {
    /// Checks a filter that is spelled with slashes.
    pub fn parse(text: &str) -> Result<Self, TopicError> {
        check_shape(text)?;
        if text.split('/').any(|level| level.len() > 1 && level.contains(['+', '#'])) {
            return Err(TopicError::PartialWildcard);
        }
        if SOURCE_PREFIXES.iter().chain([&QUEUE_PREFIX]).any(|prefix| text.starts_with(prefix)) {
            return Err(TopicError::Reserved);
        }
        Ok(Self(text.into()))
    }

    /// The filter spelled with slashes.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The levels, empty ones too.
    pub fn levels(&self) -> impl Iterator<Item = Level<'_>> + Clone {
        self.0.split('/').map(|level| match level {
            "+" => Level::One,
            "#" => Level::Any,
            literal => Level::Literal(literal.as_bytes()),
        })
    }

    /// Whether it has no wildcard, and so matches one topic.
    pub fn is_literal(&self) -> bool {
        !self.0.contains(['+', '#'])
    }
}

impl TryFrom<String> for Filter {
    type Error = TopicError;

    fn try_from(text: String) -> Result<Self, TopicError> {
        Self::parse(&text)
    }
}

impl From<Filter> for String {
    fn from(filter: Filter) -> Self {
        filter.as_str().to_owned()
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_is_a_whole_level_anywhere() {
        let filter = Filter::parse("a/#/+/").unwrap();
        let levels: Vec<_> = filter.levels().collect();
        assert_eq!(levels, [Level::Literal(b"a"), Level::Any, Level::One, Level::Literal(b"")]);
        assert_eq!(Filter::parse("a/b#"), Err(TopicError::PartialWildcard));
    }

    #[test]
    fn sends_to_a_queue_cannot_be_tapped() {
        assert_eq!(Filter::parse("$queue/#"), Err(TopicError::Reserved));
    }
}
