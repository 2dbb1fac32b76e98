//! Messages for a person to read, cut to a length that fits a screen.

use trifurca_model::Header;

use super::output::{Rows, escape, or_dash, row};
use crate::api::object::Object;

/// How much is shown in a table's cell, of a header's name, and of anything else.
const CELL_BYTES: usize = 40;
const NAME_BYTES: usize = 60;
const VALUE_BYTES: usize = 1000;

/// The topic, the key or the payload of a message.
pub fn part(message: &Object, name: &str) -> Option<String> {
    message.bytes(name).map(|bytes| excerpt(&bytes, VALUE_BYTES))
}

/// A row for each header, and one for the payload.
pub fn content(message: &Object) -> Rows {
    let headers = message.headers().map(|Header { name, value }| {
        let value = excerpt(&value.unwrap_or_default(), VALUE_BYTES);
        row!["header", format!("{}: {value}", excerpt(&name, NAME_BYTES))]
    });
    headers.chain([row!["payload", part(message, "payload").unwrap_or_default()]]).collect()
}

/// The start of a payload of `size` bytes, as a cell. A monitor is not sent any.
pub fn preview(message: &Object, size: u64) -> String {
    or_dash(message.bytes("preview").map(|bytes| {
        let shown = start(&bytes, CELL_BYTES);
        escape(shown) + if (shown.len() as u64) < size { "..." } else { "" }
    }))
}

fn excerpt(bytes: &[u8], most: usize) -> String {
    if bytes.len() <= most {
        return escape(bytes);
    }
    format!("{}... ({} bytes)", escape(start(bytes, most)), bytes.len())
}

/// At most `most` bytes, which do not end within a character of text.
fn start(bytes: &[u8], most: usize) -> &[u8] {
    let end = str::from_utf8(bytes).map_or(most, |text| text.floor_char_boundary(most));
    &bytes[..end.min(bytes.len())]
}
