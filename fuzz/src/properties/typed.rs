//! What people type: whatever is accepted is shown in a form that reads back as the same.

use trifurca::readers::{self, Place, Url};
use trifurca_model::{ReplayStart, StreamStart, format_time, parse_interval_ms};

use super::{fields, texts};
use crate::target::Property;

/// Sizes, durations, times and places in a stream.
pub const UNITS: Property = Property {
    check: check_units,
    seeds: || {
        texts(&[
            "64MiB",
            "1.5 GB",
            "1h 30m 5ms",
            "7D",
            "2026-01-31T09:30:00.5+01:00",
            "2026-01-31",
            "42",
        ])
    },
    words: &[
        "18446744073709551615",
        "999999999",
        "9999-12-31 23:59:60",
        "years",
        "ns",
        "id:",
        "first",
    ],
};

pub const URLS: Property = Property {
    check: check_url,
    seeds: || {
        texts(&["http://localhost", "https://a%40b:p:w@[::1]:4110/shop/", "http://u@h:1/%2F"])
    },
    words: &["://", "%FF"],
};

fn check_units(input: &[u8]) {
    let Some([text]) = fields(input) else { return };
    if let Ok(bytes) = readers::parse_bytes(text) {
        assert_eq!(readers::parse_bytes(&readers::exact_bytes(bytes)), Ok(bytes));
    }
    if let Ok(ms) = readers::parse_ms(text) {
        assert_eq!(readers::parse_ms(&readers::duration(ms)), Ok(ms));
    }
    if let Ok(ms) = readers::parse_wait(text) {
        assert_eq!(parse_interval_ms(text), Some(ms));
    }
    if let Ok(StreamStart::Time(time_ms)) = text.parse() {
        let Ok(ReplayStart::Time(again_ms)) = format_time(time_ms).parse() else { panic!() };
        assert_eq!(format_time(again_ms), format_time(time_ms));
    }
    if let Ok(place) = text.parse::<Place>() {
        assert_eq!(
            place.to_string().parse().map(|it: Place| it.to_string()),
            Ok(place.to_string())
        );
    }
}

fn check_url(input: &[u8]) {
    let Some(Ok(url)) = fields(input).map(|[text]| Url::parse(text)) else { return };
    let shown = url.origin.to_string();
    let again = Url::parse(&shown).unwrap_or_else(|why| panic!("{shown}: {why}"));
    assert_eq!((again.origin.to_string(), again.user, again.password), (shown, None, None));
}
