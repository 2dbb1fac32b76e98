//! The values that a config takes.

use std::fmt;

/// The longest value that is kept as it was given.
const TEXT_BYTES: usize = 4096;

/// A config's type and range.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Type {
    Bool,
    /// From the first to the second.
    Int(i32, i32),
    /// From this up.
    Long(i64),
    /// From 0 to 1.
    Ratio,
    OneOf(&'static [&'static str]),
    /// A list of one or more of these.
    SomeOf(&'static [&'static str]),
    Text,
    List,
}

impl Type {
    /// Its number in a DescribeConfigs response.
    pub fn id(self) -> i8 {
        match self {
            Self::Bool => 1,
            Self::OneOf(_) | Self::Text => 2,
            Self::Int(..) => 3,
            Self::Long(_) => 5,
            Self::Ratio => 6,
            Self::SomeOf(_) | Self::List => 7,
        }
    }

    pub fn is_list(self) -> bool {
        matches!(self, Self::SomeOf(_) | Self::List)
    }

    /// `text` as it will read back, if it is a value of this type.
    pub fn check(self, text: &str) -> Option<String> {
        let text = Some(text.trim()).filter(|text| text.len() <= TEXT_BYTES)?;
        let number = |least, most| {
            text.parse().ok().filter(|it| (least..=most).contains(it)).map(|it: i64| it.to_string())
        };
        match self {
            Self::Bool => Some(text.to_ascii_lowercase()).filter(|it| it.parse::<bool>().is_ok()),
            Self::Int(least, most) => number(least.into(), most.into()),
            Self::Long(least) => number(least, i64::MAX),
            Self::Ratio => text.parse().ok().filter(|it| (0.0..=1.0).contains(it)).map(ratio),
            Self::OneOf(words) => words.contains(&text).then(|| text.into()),
            Self::SomeOf(words) => {
                let is_named = |word: &&str| items(text).any(|item| item == *word);
                let named: Vec<_> = words.iter().copied().filter(is_named).collect();
                let is_known = items(text).all(|item| words.contains(&item));
                (is_known && !named.is_empty()).then(|| named.join(","))
            }
            Self::Text => Some(text.into()),
            Self::List => Some(items(text).collect::<Vec<_>>().join(",")),
        }
    }
}

/// What a value has to be.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("true or false"),
            Self::Int(least, most) => write!(f, "a whole number from {least} to {most}"),
            Self::Long(least) => write!(f, "a whole number from {least} to {}", i64::MAX),
            Self::Ratio => f.write_str("a number from 0 to 1"),
            Self::OneOf(words) => f.write_str(&words.join(" or ")),
            Self::SomeOf(words) => write!(f, "one or more of {}", words.join(" and ")),
            Self::Text | Self::List => write!(f, "at most {TEXT_BYTES} bytes"),
        }
    }
}

/// The items of a list.
pub(super) fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// A ratio with its decimal point, as Kafka shows it.
pub(super) fn ratio(value: f64) -> String {
    format!("{value:?}")
}
