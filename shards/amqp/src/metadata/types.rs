//! Keeps what a header table loses as text, so that it can be put back.

use std::cell::OnceCell;

use foldhash::HashMap;
use trifurca_model::{Field, Properties};

use super::fields::{self, Fields};
use super::headers::{Form, Forms, fits_a_table, flatten, list_of_strings, typed};
use crate::codec::{BasicProperties, Table, Value};

/// The header that holds, as they were encoded, the table entries that would not come back from
/// their text. AMQP consumers get those entries instead of it.
pub const TYPES_HEADER: &str = "x-amqp-types";

const FIELDS: usize = Field::ALL.len();

/// Gives `properties` the [`TYPES_HEADER`] for `basic`, if that needs one.
pub(super) fn add(basic: &BasicProperties<'_>, properties: &mut Properties<'_>) {
    let Some(table) = basic.headers else { return };
    let (mut forms, mut kept) = (Forms::new(table), Vec::new());
    // A table may repeat a reserved name any number of times, so each field is looked at once.
    let (values, have_places): ([OnceCell<Vec<_>>; FIELDS], [OnceCell<_>; FIELDS]) =
        Default::default();
    for (name, value, entry) in table.encoded_entries() {
        let comes_back = match forms.choose(name, value) {
            Form::LongNames(_) => true,
            _ if !fits_a_table(name) => false,
            Form::Single => is_plain(value),
            Form::Repeated(array) => array.values().count() > 1 && array.values().all(is_plain),
        };
        let is_needed = match Field::of_header(name) {
            None => !comes_back,
            // A header that only makes a time exact would be reclaimed with its property.
            Some(field) if fields::is_set(basic, field) => {
                let all = values[field as usize].get_or_init(|| properties.values(field).collect());
                !comes_back && !agrees(value, all.iter().copied())
            }
            Some(field) => {
                let has_place =
                    || properties.get(field).is_some_and(|it| Fields::have_place(field, it));
                !comes_back || *have_places[field as usize].get_or_init(has_place)
            }
        };
        if is_needed {
            kept.extend_from_slice(entry);
        }
    }
    if !kept.is_empty() {
        properties.set_header(TYPES_HEADER, kept);
    }
}

/// Whether `value` has the type that its bytes alone would be given.
fn is_plain(value: Value<'_>) -> bool {
    typed(value.as_string()) == value
}

/// Whether `value` becomes headers with just these `values`, in either form that an array may take.
fn agrees<'v>(value: Value<'_>, values: impl Iterator<Item = Option<&'v [u8]>> + Clone) -> bool {
    let values = values.map(|bytes| bytes.map(Into::into));
    list_of_strings(value).is_some_and(|array| array.values().map(flatten).eq(values.clone()))
        || values.eq([flatten(value)])
}

/// The entries in a [`TYPES_HEADER`], by name.
///
/// Anybody can send that header, or pass it on beside headers that have been changed. So an entry
/// counts only where its text is just what the message has under its name.
pub(super) struct Types<'a>(HashMap<&'a [u8], (Value<'a>, &'a [u8])>);

impl<'a> Types<'a> {
    /// Bytes that are no valid table hold no entries.
    pub fn parse(bytes: &'a [u8]) -> Self {
        let entries = Table::parse(bytes).unwrap_or_default().encoded_entries();
        Self(entries.map(|(name, value, entry)| (name, (value, entry))).collect())
    }

    /// The encoded entry that the headers called `name`, with these `values`, were made from.
    pub fn entry<'v>(
        &self,
        name: &[u8],
        values: impl Iterator<Item = Option<&'v [u8]>> + Clone,
    ) -> Option<&'a [u8]> {
        let &(value, entry) = self.0.get(name)?;
        agrees(value, values).then_some(entry)
    }

    /// Turns back into headers the fields that were published as such.
    pub fn reclaim_headers(&self, properties: &mut Properties<'_>) {
        for field in Field::ALL {
            if self.entry(field.header_name().as_bytes(), properties.values(field)).is_some() {
                properties.demote(field);
            }
        }
    }
}
