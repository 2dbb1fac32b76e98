//! The names and values that clients of every protocol use. The first of each list are the usual.

use crate::choices::Choices;

pub const USER: &str = "u";
pub const PASSWORD: &str = "pw";

pub const TOPICS: &[&str] = &[
    "a/b",
    "t",
    "$queue/r",
    "a",
    "a/b/c",
    "u",
    "$queue/q",
    "$queue/%71",
    "$exchange/x/a/b",
    "$exchange/y",
    "$exchange/amq.headers",
    "$SYS/broker/uptime",
    "a/%2B/.",
    "/",
];

pub const STARTS: &[&str] =
    &["first", "beginning", "0", "last", "next", "1h", "7D", "id:1", "2004-11-03T19:53:47Z"];

const HEADERS: &[&str] = &[
    "k",
    "x-delay",
    "x-retain",
    "x-priority",
    "x-expiry-ms",
    "x-key",
    "x-timestamp-ms",
    "x-publish-to",
    "x-topic",
    "x-message-id",
    "x-reply-to",
    "x-correlation-id",
    "x-user-id",
    "x-null-payload",
    "x-stream-filter-value",
    "x-delivery-count",
    "x-payload-format",
    "x-amqp-types",
    "x-long-names",
    "x-death",
];

/// A header that means something to the broker, with a value that may suit it.
pub fn header(choices: &mut Choices<'_>) -> (&'static str, String) {
    let name = choices.pick(HEADERS);
    let value = match name {
        "x-publish-to" | "x-topic" | "x-reply-to" => choices.usual(TOPICS).into(),
        "x-payload-format" => "utf-8".into(),
        _ if choices.one_in(6) => {
            choices.pick(&["true", "", "-1", "1e400", "x-base64:/w=="]).into()
        }
        _ => choices.number().to_string(),
    };
    (name, value)
}

/// Mostly small. The largest is more than any of the rig's buffers hold.
pub fn payload(choices: &mut Choices<'_>) -> Vec<u8> {
    let len = match choices.byte() {
        0xf0 => 70_000,
        byte => [1, 0, 30, 1, 300, 1, 1500, 5000][usize::from(byte % 8)],
    };
    vec![b'p'; len]
}
