//! Random messages on each protocol, drawn from what is hard to translate.
//!
//! They leave out only what `docs/crossing.md` lists as not coming back.

use fastrand::Rng;
use trifurca_amqp::codec::{BasicProperties, Table};
use trifurca_model::{Dialect, Field, Header, limits};

use super::parties::Held;

const TEXTS: &[&str] = &[
    "",
    "a",
    "7",
    "1500",
    "2000",
    "true",
    "utf-8",
    "grüße 日本語",
    "a/b",
    "$queue/q",
    "$queue/100%",
    "#",
    "[1]",
    "x-base64:!",
];

/// What MQTT must escape, and what looks as if it had been.
const AWKWARD_TEXTS: &[&str] =
    &["\0", "a\nb", "\u{ffff}", "x-null:", "x-base64:YQ==", "x-base64:/w=="];

const NAMES: &[&str] =
    &["a", "b", "c", "", "größe", "x-payload-format", "x-long-names", "x-retain"];

/// Properties that only AMQP has a place for, and so are headers on both other protocols.
const AMQP_ONLY: [Field; 6] = [
    Field::ContentEncoding,
    Field::MessageId,
    Field::Priority,
    Field::Type,
    Field::UserId,
    Field::AppId,
];

pub struct Samples(Rng);

impl Samples {
    pub fn new(seed: u64) -> Self {
        Self(Rng::with_seed(seed))
    }

    pub fn message(&mut self, dialect: Dialect) -> Held {
        let payload = self.pick(&[&b""[..], b"payload"]);
        let metadata = match dialect {
            Dialect::Mqtt => self.mqtt(),
            Dialect::Amqp => self.amqp(),
            Dialect::Kafka => return self.kafka(payload),
        };
        Held { dialect, metadata, payload: Some(payload.into()) }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }

    fn maybe<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        (self.0.u8(..3) == 0).then(|| make(self))
    }

    fn several<T>(&mut self, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.0.u8(..6)).map(|_| make(self)).collect()
    }

    /// Text that any protocol carries as it is, now and then about as long as AMQP's can be.
    fn plain_text(&mut self) -> Vec<u8> {
        match self.0.u8(..8) {
            0 => vec![b'l'; self.0.usize(235..260)],
            _ => self.pick(TEXTS).into(),
        }
    }

    fn text(&mut self) -> Vec<u8> {
        self.maybe(|it| it.pick(AWKWARD_TEXTS).into()).unwrap_or_else(|| self.plain_text())
    }

    fn bytes(&mut self) -> Vec<u8> {
        let len = self.pick(&[1, 16, 183, 184, 255]);
        self.maybe(|it| (0..len).map(|_| it.0.u8(..)).collect()).unwrap_or_else(|| self.text())
    }

    fn name(&mut self, reserved: &[Field]) -> Vec<u8> {
        match self.0.u8(..8) {
            0 => vec![b'n'; self.pick(&[255, 256])],
            1..4 => self.pick(reserved).header_name().into(),
            _ => self.pick(NAMES).into(),
        }
    }

    fn mqtt(&mut self) -> Vec<u8> {
        let sized = |bytes: &[u8]| [&(bytes.len() as u16).to_be_bytes(), bytes].concat();
        let mut out = Vec::new();
        let mut put = |id: u8, value: &[u8]| out.extend([id].iter().chain(value));
        // Beside its own property, a reserved header is one like any other.
        let mut reserved = [&AMQP_ONLY[..], &[Field::Key, Field::TimestampMs]].concat();
        let reply_to = self.plain_text();
        for (id, field, value) in [
            (0x03, Field::ContentType, self.plain_text()),
            (
                0x08,
                Field::ReplyTo,
                if matches!(&*reply_to, b"" | b"#") { vec![b'r'] } else { reply_to },
            ),
            (0x09, Field::CorrelationId, self.bytes()),
        ] {
            if self.0.bool() {
                put(id, &sized(&value));
                reserved.push(field);
            }
        }
        if let Some(seconds) = self.maybe(|it| it.pick(&[0, 2, 60, u32::MAX])) {
            put(0x02, &seconds.to_be_bytes());
            if let Some(ms) = self.maybe(|it| it.pick(&["1500", "59001", "soon"])) {
                put(0x26, &[sized(b"x-expiry-ms"), sized(ms.as_bytes())].concat());
            }
        }
        let is_utf8 = self.0.bool();
        if is_utf8 {
            put(0x01, &[1]);
        }
        for (name, mut value) in self.several(|it| (it.name(&reserved), it.plain_text())) {
            if name == b"x-payload-format" && !is_utf8 {
                continue;
            }
            if self.0.u8(..8) == 0 {
                value = self.pick(&["x-null:", "x-base64:/w=="]).into();
            }
            put(0x26, &[sized(&name), sized(&value)].concat());
        }
        out
    }

    fn amqp(&mut self) -> Vec<u8> {
        let short = |mut text: Vec<u8>| {
            text.truncate(255);
            text
        };
        let [content_type, content_encoding, reply_to, message_id, message_type, app_id] =
            [(); 6].map(|()| self.maybe(|it| short(it.text())));
        let reply_to = self.maybe(|_| b"amq.reply-topic.a%2Fb".to_vec()).or(reply_to);
        let correlation_id = self.maybe(|it| short(it.bytes()));
        let expiration =
            self.maybe(|it| it.pick(&[0, 1, 1500, 60_000, limits::WAIT_MS]).to_string());
        let timestamp =
            self.maybe(|it| it.pick(&[0, 1, 1_700_000_000, 1 << 53, 1 << 54, u64::MAX]));

        let mut reserved = Field::ALL.to_vec();
        reserved.retain(|&field| field != Field::ExpiryMs || expiration.is_none());
        reserved.retain(|&field| field != Field::TimestampMs || timestamp.is_none());
        let mut names = self.several(|it| short(it.name(&reserved)));
        names.sort();
        names.dedup();
        self.0.shuffle(&mut names);
        let mut entries: Vec<_> = names.iter().flat_map(|name| self.amqp_entry(name, 2)).collect();
        if let Some(seconds) = timestamp
            && self.0.bool()
        {
            let exact = tagged(b'S', format!("{}", u128::from(seconds) * 1000 + 5).as_bytes());
            entries.extend(b"\x0ex-timestamp-ms".iter().chain(&exact));
        }

        let mut out = Vec::new();
        BasicProperties {
            content_type: content_type.as_deref(),
            content_encoding: content_encoding.as_deref(),
            headers: Some(Table::parse(&entries).unwrap()),
            delivery_mode: Some(2),
            priority: self.maybe(|it| it.0.u8(..)),
            correlation_id: correlation_id.as_deref(),
            reply_to: reply_to.as_deref(),
            expiration: expiration.as_deref().map(str::as_bytes),
            message_id: message_id.as_deref(),
            timestamp,
            message_type: message_type.as_deref(),
            user_id: None,
            app_id: app_id.as_deref(),
            cluster_id: None,
        }
        .write(&mut out);
        out
    }

    fn amqp_entry(&mut self, name: &[u8], depth: u8) -> Vec<u8> {
        [&[name.len() as u8], name, &self.amqp_value(depth)].concat()
    }

    fn amqp_value(&mut self, depth: u8) -> Vec<u8> {
        const FIXED: &[&[u8]] =
            &[b"t1", b"b1", b"B1", b"s2", b"u2", b"I4", b"i4", b"l8", b"f4", b"d8", b"D5", b"T8"];
        match self.0.u8(..if depth == 0 { 6 } else { 9 }) {
            0 | 1 => tagged(b'S', &self.bytes()),
            2 => tagged(b'x', &self.bytes()),
            3 => vec![b'V'],
            4 | 5 => {
                let kind = self.pick(FIXED);
                let bytes = (b'0'..kind[1]).map(|_| self.pick(&[0, 0, 1, 0x7f, 0xff]));
                [kind[0]].into_iter().chain(bytes).collect()
            }
            6 => tagged(b'A', &self.several(|it| tagged(b'S', &it.text())).concat()),
            7 => tagged(b'A', &self.several(|it| it.amqp_value(depth - 1)).concat()),
            _ => {
                let entry = |it: &mut Self| {
                    let name = it.pick(&[&b"k"[..], b"l", b"\xff"]);
                    it.amqp_entry(name, depth - 1)
                };
                tagged(b'F', &self.several(entry).concat())
            }
        }
    }

    fn kafka(&mut self, payload: &[u8]) -> Held {
        let timestamp_ms = self.pick(&[0, 1500, 2000, 1_700_000_000_123, i64::MAX]);
        let (key, value) = (self.maybe(Self::bytes), self.0.bool().then_some(payload));
        let mut reserved = Field::ALL.to_vec();
        reserved.retain(|&field| field != Field::Key || key.is_some());
        let headers = self.several(|it| {
            let awkward = it.maybe(|it| it.pick(&["\n", "x-value-continued", "x-base64:YQ=="]));
            let name = awkward.map_or_else(|| it.name(&reserved), Vec::from);
            let value = match it.0.u16(..400) {
                0 => Some(vec![0xff; 70_000]),
                1..60 => None,
                _ => Some(it.bytes()),
            };
            Header { name: name.into(), value: value.map(Into::into) }
        });
        Held::produced(timestamp_ms, key.as_deref(), value, &headers)
    }
}

/// An AMQP value that has a length.
pub fn tagged(tag: u8, content: &[u8]) -> Vec<u8> {
    [&[tag][..], &(content.len() as u32).to_be_bytes(), content].concat()
}
