//! DeleteGroups: deletes groups that have no members, with their offsets.

use trifurca_model::{GroupAction, Reply};

use super::{ask, code_of, read_names, results};
use crate::DecodeError;
use crate::api::{Action, Answer, Api, Call, THROTTLE_MS};
use crate::codec::Encoder;

pub(crate) const API: Api =
    Api { key: 42, name: "DeleteGroups", versions: 0..=2, flexible_from: 2, handle };

#[derive(Debug)]
struct Deleting(Vec<String>);

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let names = read_names(&mut call.request)?;
    call.request.tags()?;
    let deleting = Deleting(names.iter().map(|&name| name.into()).collect());
    ask(names.into_iter().map(|name| (name, GroupAction::Delete)), deleting)
}

impl Answer for Deleting {
    fn write(self: Box<Self>, reply: Reply, _version: i16, response: &mut Encoder<'_>) {
        response.i32(THROTTLE_MS);
        response.array(self.0.len());
        for (name, result) in self.0.iter().zip(results(reply)) {
            response.string(name);
            response.error_code(code_of(&result));
            response.tags();
        }
        response.tags();
    }
}
