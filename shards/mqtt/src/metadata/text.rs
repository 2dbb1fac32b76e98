//! Any header as user properties, which hold only text of a bounded length.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use trifurca_model::{BASE64_PREFIX, Header};

use crate::codec::field::{self, portable_text};
use crate::codec::property;

const NULL: &str = "x-null:";
const NAME_CONTINUED: &str = "x-name-continued";
const VALUE_CONTINUED: &str = "x-value-continued";

/// The least that a cut leaves, since it falls between characters of up to four bytes.
const CUT_BYTES: usize = field::MAX_BYTES - 3;

pub fn put_header(header: &Header<'_>, out: &mut Vec<u8>) {
    let name = to_text(&header.name, &[NAME_CONTINUED, VALUE_CONTINUED]);
    let value = header.value.as_ref().map_or(NULL.into(), |value| to_text(value, &[NULL]));
    let (mut name, mut value) = (&*name, &*value);
    property::put_user(cut(&mut name), cut(&mut value), out);
    for (marker, mut rest) in [(NAME_CONTINUED, name), (VALUE_CONTINUED, value)] {
        while !rest.is_empty() {
            property::put_user(marker, cut(&mut rest), out);
        }
    }
}

/// User properties, with what was cut joined again.
#[derive(Default)]
pub struct Pairs<'a>(Vec<(Cow<'a, str>, Cow<'a, str>)>);

impl<'a> Pairs<'a> {
    pub fn push(&mut self, name: &'a str, value: &'a str) {
        match (name, self.0.last_mut()) {
            (NAME_CONTINUED, Some((text, _))) | (VALUE_CONTINUED, Some((_, text)))
                if text.len() >= CUT_BYTES =>
            {
                text.to_mut().push_str(value);
            }
            _ => self.0.push((name.into(), value.into())),
        }
    }

    pub fn into_headers(self) -> impl Iterator<Item = Header<'a>> {
        self.0.into_iter().map(|(name, value)| Header {
            name: from_text(name),
            value: (value != NULL).then(|| from_text(value)),
        })
    }
}

/// Takes as much from the start of `text` as one string holds.
fn cut<'a>(text: &mut &'a str) -> &'a str {
    let piece;
    (piece, *text) = text.split_at(text.floor_char_boundary(field::MAX_BYTES));
    piece
}

fn to_text<'a>(bytes: &'a [u8], reserved: &[&str]) -> Cow<'a, str> {
    match portable_text(bytes) {
        Some(text) if !reserved.contains(&text) && from_base64(text).is_none() => text.into(),
        _ => {
            let mut text = BASE64_PREFIX.to_owned();
            STANDARD.encode_string(bytes, &mut text);
            text.into()
        }
    }
}

fn from_text(text: Cow<'_, str>) -> Cow<'_, [u8]> {
    match (from_base64(&text), text) {
        (Some(bytes), _) => bytes.into(),
        (None, Cow::Borrowed(text)) => text.as_bytes().into(),
        (None, Cow::Owned(text)) => text.into_bytes().into(),
    }
}

fn from_base64(text: &str) -> Option<Vec<u8>> {
    STANDARD.decode(text.strip_prefix(BASE64_PREFIX)?).ok()
}
