//! Replay: sending a queue what has been published before.

use std::str::FromStr;
use std::time::{Duration, UNIX_EPOCH};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Refusal, RefusalKind};

/// The name of a namespace's one [`Kind::ReplayLog`](crate::Kind::ReplayLog).
pub const REPLAY_LOG: &str = "replay";

/// How a replay log behaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ReplayLogSettings {
    /// Beyond this size its oldest messages are trimmed.
    pub max_bytes: u64,
}

/// A replay as somebody asks for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replay {
    /// The queue that gets the messages.
    pub queue: String,
    /// The stream to read; `None` is the namespace's replay log.
    pub stream: Option<String>,
    /// The first message.
    pub from: ReplayStart,
}

/// Where a replay starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReplayStart {
    /// At the oldest message that is kept.
    Beginning,
    /// At this many milliseconds since 1970.
    Time(u64),
    /// This many milliseconds before now.
    Ago(u64),
    /// At the oldest message to which its publisher gave this id.
    MessageId(String),
}

impl FromStr for ReplayStart {
    type Err = Refusal;

    /// Reads `beginning`, an RFC 3339 time, a duration such as `2h`, or else a message id. The
    /// prefix `id:` marks an id that would be taken for one of the others.
    fn from_str(text: &str) -> Result<Self, Refusal> {
        let invalid = |reason: String| Refusal::new(RefusalKind::Invalid, reason);
        let is_date = text.len() >= 10
            && (text.bytes().zip("0000-00-00".bytes()))
                .all(|(byte, shape)| byte == shape || (shape == b'0' && byte.is_ascii_digit()));
        if let Some(id) = text.strip_prefix("id:") {
            Ok(Self::MessageId(id.into()))
        } else if text.is_empty() {
            Err(invalid(
                "a replay starts at `beginning`, a time, a duration or a message id".into(),
            ))
        } else if text == "beginning" {
            Ok(Self::Beginning)
        } else if is_date {
            parse_time(text).map(Self::Time).ok_or_else(|| {
                invalid(format!("{text:?} is not a time such as 2026-01-31T09:30:00Z"))
            })
        } else {
            // A bare `0` is a duration to the parser, but far more likely the first of some ids.
            Ok(match humantime::parse_duration(text).ok().filter(|_| text != "0") {
                Some(ago) => Self::Ago(ago.as_millis().try_into().unwrap_or(u64::MAX)),
                None => Self::MessageId(text.into()),
            })
        }
    }
}

/// A date, or a date and time. It is in UTC unless it ends with an offset.
fn parse_time(text: &str) -> Option<u64> {
    let (date, rest) = text.split_at_checked(10)?;
    let (clock, offset) = rest.split_at(rest.find(['+', '-']).unwrap_or(rest.len()));
    let clock = if clock.is_empty() { "T00:00:00" } else { clock };
    let local = humantime::parse_rfc3339_weak(&format!("{date}{clock}")).ok()?;
    let local_ms = local.duration_since(UNIX_EPOCH).ok()?.as_millis() as u64;
    let Some((sign, offset)) = offset.split_at_checked(1) else { return Some(local_ms) };
    let (hours, minutes) = offset.split_once(':')?;
    let minutes =
        u64::from(hours.parse::<u8>().ok()?) * 60 + u64::from(minutes.parse::<u8>().ok()?);
    let offset_ms = minutes * 60_000;
    Some(if sign == "+" { local_ms.saturating_sub(offset_ms) } else { local_ms + offset_ms })
}

/// Milliseconds since 1970 as an RFC 3339 time, which [`ReplayStart`] reads back.
pub fn format_time(time_ms: u64) -> String {
    // The end of the year 9999, beyond which the format has no digits.
    const LATEST_MS: u64 = 253_402_300_799_999;
    humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(time_ms.min(LATEST_MS)))
        .to_string()
}

/// How far a replay has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ReplayProgress {
    /// Whether it goes on, and if not, why.
    pub state: ReplayState,
    /// The source's messages that it has looked at.
    pub scanned: u64,
    /// How many it has to look at in all.
    pub total: u64,
    /// Those that matched, and were put in the queue.
    pub resent: u64,
    /// Why it failed.
    pub error: Option<String>,
}

/// Whether a replay goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReplayState {
    /// Live messages wait behind it.
    Running,
    /// It has reached live traffic.
    Done,
    /// Somebody has stopped it.
    Cancelled,
    /// Its source was deleted, or was trimmed faster than it was read.
    Failed,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_is_told_by_its_shape() {
        const NOON_MS: u64 = 1_767_268_800_000;
        for (text, start) in [
            ("beginning", ReplayStart::Beginning),
            ("2h", ReplayStart::Ago(7_200_000)),
            ("2026-01-01T12:00:00Z", ReplayStart::Time(NOON_MS)),
            ("2026-01-01 12:00:00.250", ReplayStart::Time(NOON_MS + 250)),
            ("2026-01-01T13:30:00+01:30", ReplayStart::Time(NOON_MS)),
            ("2026-01-01T07:00:00-05:00", ReplayStart::Time(NOON_MS)),
            ("2026-01-01", ReplayStart::Time(NOON_MS - 12 * 3_600_000)),
            (&format_time(NOON_MS + 1), ReplayStart::Time(NOON_MS + 1)),
            ("order-17", ReplayStart::MessageId("order-17".into())),
            ("0", ReplayStart::MessageId("0".into())),
            ("id:2h", ReplayStart::MessageId("2h".into())),
        ] {
            assert_eq!(text.parse(), Ok(start), "{text}");
        }
        assert!("2026-13-01".parse::<ReplayStart>().is_err());
    }
}
