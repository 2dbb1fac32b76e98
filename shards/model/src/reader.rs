//! Reading a stream as a consumer, message by message, the same for AMQP and MQTT.

use std::collections::BTreeSet;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Offset, Refusal, RefusalKind, ReplayStart};

/// What a consumer asks of a stream.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReadTerms {
    /// `None` is [`StreamStart::Next`], or for a subscription that exists the start that it has.
    pub start: Option<StreamStart>,
    /// The one partition to read. `None` reads all, those that are added later too.
    pub partition: Option<u32>,
    /// Passes over the records that it does not match.
    #[serde(skip)]
    pub filter: Option<RecordFilter>,
}

impl ReadTerms {
    /// Whether nothing is asked for.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// Picks records by their [`FILTER_VALUE_HEADER`](crate::FILTER_VALUE_HEADER).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordFilter {
    /// The values that match.
    pub values: BTreeSet<Vec<u8>>,
    /// A record without the header matches too.
    pub matches_unfiltered: bool,
}

/// Where a consumer starts, in each partition that it reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StreamStart {
    /// At the oldest record.
    First,
    /// At the newest record.
    Last,
    /// After the newest record.
    #[default]
    Next,
    /// At this offset, or at the end of the partition that is nearest to it.
    Offset(Offset),
    /// At the first record whose timestamp is at least this, in milliseconds since 1970.
    Time(u64),
    /// Likewise, this many milliseconds before now.
    Ago(u64),
}

impl FromStr for StreamStart {
    type Err = Refusal;

    /// Reads `first`, `last`, `next`, an offset, an RFC 3339 time, or an interval such as `7D`.
    fn from_str(text: &str) -> Result<Self, Refusal> {
        let start = match text {
            "first" => Some(Self::First),
            "last" => Some(Self::Last),
            "next" => Some(Self::Next),
            _ if is_number(text) => text.parse().ok().map(|offset| Self::Offset(Offset(offset))),
            _ if let Ok(ReplayStart::Time(time_ms)) = text.parse() => Some(Self::Time(time_ms)),
            _ => parse_interval_ms(text).map(Self::Ago),
        };
        start.ok_or_else(|| {
            let reason = format!(
                "{text:?} is not first, last, next, an offset, a time such as \
                 2026-01-31T09:30:00Z or an interval such as 7D"
            );
            Refusal::new(RefusalKind::Invalid, reason)
        })
    }
}

/// Reads an interval as RabbitMQ spells it, with one of the units `Y M D h m s`, or else a
/// duration such as `1h30m`.
pub fn parse_interval_ms(text: &str) -> Option<u64> {
    const DAY_MS: u64 = 24 * 3_600_000;
    let in_days = [('Y', 365), ('M', 30), ('D', 1)].into_iter().find_map(|(unit, days)| {
        Some((text.strip_suffix(unit).filter(|count| is_number(count))?, days))
    });
    match in_days {
        Some((count, days)) => count.parse::<u64>().ok()?.checked_mul(days * DAY_MS),
        None => humantime::parse_duration(text).ok()?.as_millis().try_into().ok(),
    }
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Where a delivered record lies in its stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordPlace {
    /// Its partition.
    pub partition: u32,
    /// Its offset there.
    pub offset: Offset,
    /// The stream has other partitions.
    pub is_partitioned: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_is_told_by_its_shape() {
        for (text, start) in [
            ("first", StreamStart::First),
            ("last", StreamStart::Last),
            ("next", StreamStart::Next),
            ("0", StreamStart::Offset(Offset(0))),
            ("2026", StreamStart::Offset(Offset(2026))),
            ("2026-01-01T12:00:00Z", StreamStart::Time(1_767_268_800_000)),
            ("30s", StreamStart::Ago(30_000)),
            ("5m", StreamStart::Ago(300_000)),
            ("1h30m", StreamStart::Ago(5_400_000)),
            ("7D", StreamStart::Ago(604_800_000)),
            ("1M", StreamStart::Ago(2_592_000_000)),
            ("1Y", StreamStart::Ago(31_536_000_000)),
        ] {
            assert_eq!(text.parse(), Ok(start), "{text}");
        }
    }

    #[test]
    fn what_is_no_start_is_refused() {
        let huge = "9".repeat(19);
        for text in ["", "First", "-1", "D", "2026-13-01", &format!("{huge}Y"), &format!("{huge}9")]
        {
            assert!(text.parse::<StreamStart>().is_err(), "{text}");
        }
    }
}
