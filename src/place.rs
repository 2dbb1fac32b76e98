//! A place in a stream, in the one spelling that the command line and the API share.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;
use trifurca_model::{Offset, ReplayStart, ResetTo, format_time};

use crate::{clock, units};

const FORMS: &str = "write beginning, end, an offset, a time such as 2026-01-31T09:30:00Z, or how \
                     long ago, such as 2h";

/// A place, which each partition has at an offset of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// The oldest record that is kept.
    Beginning,
    /// After the newest record.
    End,
    Offset(Offset),
    /// The first record at or after this many milliseconds since 1970.
    Time(u64),
    /// The first record at or after this many milliseconds before now.
    Ago(u64),
}

impl Place {
    /// The timestamp that it stands for by this host's clock, if it is a time.
    pub fn timestamp_ms(self) -> Option<i64> {
        let time_ms = match self {
            Self::Beginning | Self::End | Self::Offset(_) => return None,
            Self::Time(time_ms) => time_ms,
            Self::Ago(ago_ms) => clock::now_ms().saturating_sub(ago_ms),
        };
        Some(time_ms.try_into().unwrap_or(i64::MAX))
    }
}

impl FromStr for Place {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "beginning" | "first" | "earliest" => Ok(Self::Beginning),
            "end" | "latest" => Ok(Self::End),
            _ => match (text.parse(), text.parse()) {
                (Ok(offset), _) => Ok(Self::Offset(Offset(offset))),
                (_, Ok(ReplayStart::Time(time_ms))) => Ok(Self::Time(time_ms)),
                (_, Ok(ReplayStart::Ago(ago_ms))) => Ok(Self::Ago(ago_ms)),
                _ => Err(FORMS),
            },
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Beginning => f.write_str("beginning"),
            Self::End => f.write_str("end"),
            Self::Offset(offset) => offset.fmt(f),
            Self::Time(time_ms) => f.write_str(&format_time(time_ms)),
            Self::Ago(ago_ms) => f.write_str(&units::duration(ago_ms)),
        }
    }
}

impl Serialize for Place {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Place {
    /// Reads a string, or an offset as a number.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let place = value.as_str().map_or_else(|| value.to_string().parse(), str::parse);
        place.map_err(|forms| de::Error::custom(format!("{value} is not a place; {forms}")))
    }
}

impl From<Place> for ResetTo {
    fn from(place: Place) -> Self {
        match place {
            Place::Beginning => Self::Start,
            Place::End => Self::End,
            Place::Offset(offset) => Self::Offset(offset),
            Place::Time(time_ms) => Self::Time(time_ms),
            Place::Ago(ago_ms) => Self::Ago(ago_ms),
        }
    }
}

/// Why partition `index` of a stream that has `count` of them cannot be used.
pub fn no_partition(stream: &str, index: u32, count: u32) -> String {
    format!("stream {stream:?} has no partition {index}: it has {count}, counted from 0")
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_place_is_told_by_its_shape_and_survives_json() {
        for (text, place) in [
            ("beginning", Place::Beginning),
            ("first", Place::Beginning),
            ("earliest", Place::Beginning),
            ("end", Place::End),
            ("latest", Place::End),
            ("0", Place::Offset(Offset(0))),
            ("2026", Place::Offset(Offset(2026))),
            ("0s", Place::Ago(0)),
            ("90d 1ms", Place::Ago(90 * 86_400_000 + 1)),
            ("1970-01-02", Place::Time(86_400_000)),
            ("1970-01-01T01:00:00.007+01:00", Place::Time(7)),
        ] {
            assert_eq!(text.parse(), Ok(place), "{text}");
            assert_eq!(from_value(json!(place)).ok(), Some(place), "{text}");
        }
        assert_eq!(from_value(json!(7)).ok(), Some(Place::Offset(Offset(7))));
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "-1", "1.5", "soon", "id:7", "2026-13-01", "18446744073709551616"] {
            assert_eq!(text.parse::<Place>(), Err(FORMS), "{text}");
        }
        for value in [json!(-1), json!(0.5), json!(null), json!([1])] {
            assert!(from_value::<Place>(value).is_err());
        }
    }
}
