//! Sizes and durations as people type and read them.

use std::time::Duration;

use bytesize::ByteSize;
use trifurca_model::limits;

/// Reads a size such as `64MiB`, `1GB` or `4096`.
pub fn parse_bytes(text: &str) -> Result<u64, &'static str> {
    text.parse().map(|ByteSize(bytes)| bytes).or(Err("write a size such as 4096, 64MiB or 2GB"))
}

/// Reads a duration such as `500ms` or `2h`.
pub fn parse_ms(text: &str) -> Result<u64, &'static str> {
    // The crate reads it as months.
    if text.split(|it: char| !it.is_alphabetic()).any(|unit| unit == "M") {
        return Err("write m for minutes, or d for days");
    }
    let duration =
        humantime::parse_duration(text).or(Err("write a duration such as 500ms, 30s or 2h"))?;
    if !duration.subsec_nanos().is_multiple_of(1_000_000) {
        return Err("write a whole number of milliseconds");
    }
    duration.as_millis().try_into().or(Err("that is too long"))
}

/// Reads a duration that the broker is to wait.
pub fn parse_wait(text: &str) -> Result<u64, &'static str> {
    Some(parse_ms(text)?).filter(|&ms| ms <= limits::WAIT_MS).ok_or("the longest is 3650days")
}

/// A measured size, to about three digits.
pub fn rounded_bytes(bytes: u64) -> String {
    ByteSize(bytes).to_string()
}

/// A size that somebody has set, so that [`parse_bytes`] reads it back.
pub fn exact_bytes(bytes: u64) -> String {
    const UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];
    let unit = if bytes == 0 { 0 } else { (bytes.trailing_zeros() / 10).min(4) };
    format!("{} {}", bytes >> (unit * 10), UNITS[unit as usize])
}

/// A duration, so that [`parse_ms`] reads it back.
pub fn duration(ms: u64) -> String {
    const DAY_MS: u64 = 24 * 3_600_000;
    // Whole days are split off, since the crate's months and years are no whole number of them.
    let rest = humantime::format_duration(Duration::from_millis(ms % DAY_MS));
    match (ms / DAY_MS, ms % DAY_MS) {
        (0, _) => rest.to_string(),
        (days, 0) => format!("{days}d"),
        (days, _) => format!("{days}d {rest}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_is_read_back_as_it_is_shown() {
        for bytes in [0, 1, 1000, 1024, 1025, 64 << 20, 3 << 50] {
            assert_eq!(parse_bytes(&exact_bytes(bytes)), Ok(bytes));
        }
        for ms in [0, 1, 1500, 7_200_000, 86_400_001, trifurca_model::limits::WAIT_MS] {
            assert_eq!(parse_ms(&duration(ms)), Ok(ms));
        }
        assert_eq!((exact_bytes(64 << 20), duration(90_000)), ("64 MiB".into(), "1m 30s".into()));
        assert_eq!(duration(parse_ms("90d").unwrap()), "90d");
    }

    #[test]
    fn what_would_be_misread_is_refused() {
        assert!(["", "-1", "MiB", "1 parsec"].iter().all(|text| parse_bytes(text).is_err()));
        assert!(["", "5", "-1s", "500us", "5M"].iter().all(|text| parse_ms(text).is_err()));
    }
}
