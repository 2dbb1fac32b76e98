//! IncrementalAlterConfigs: changes some of a topic's configs, and leaves the others.

use super::Outcome;
use super::resource::{Others, alter, bad_request};
use crate::DecodeError;
use crate::api::{Action, Api, Call};
use crate::codec::Decoder;
use crate::configs::{Edit, Operation};
use crate::rejection::clipped;

pub(super) const API: Api =
    Api { key: 44, name: "IncrementalAlterConfigs", versions: 0..=1, flexible_from: 1, handle };

const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    alter(call, Others::Stay, read_edit)
}

fn read_edit(request: &mut Decoder<'_>) -> Result<Outcome<Edit>, DecodeError> {
    let name = request.string()?;
    let operation = match (request.i8()?, request.nullable_string()?) {
        (SET, Some(value)) => Ok(Operation::Set(value.into())),
        (DELETE, _) => Ok(Operation::Unset),
        (APPEND, Some(items)) => Ok(Operation::Append(items.into())),
        (SUBTRACT, Some(items)) => Ok(Operation::Subtract(items.into())),
        (SET | APPEND | SUBTRACT, None) => Err("no value"),
        _ => Err("an unknown operation"),
    };
    let refusal = |fault| bad_request(format!("config {:?} has {fault}", clipped(name)));
    Ok(operation.map(|operation| Edit::new(name, operation)).map_err(refusal))
}
