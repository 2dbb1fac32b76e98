//! AlterConfigs: replaces a topic's configs as a whole.

use super::resource::{Others, alter};
use crate::DecodeError;
use crate::api::{Action, Api, Call};
use crate::configs::Edit;

pub(super) const API: Api =
    Api { key: 33, name: "AlterConfigs", versions: 0..=2, flexible_from: 2, handle };

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    alter(call, Others::AreUnset, |it| Ok(Ok(Edit::to(it.string()?, it.nullable_string()?))))
}
