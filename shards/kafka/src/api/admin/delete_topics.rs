//! DeleteTopics: deletes streams with their records.

use trifurca_model::{Kind, Request};

use super::{change, check_name, for_each, respond, write_outcome};
use crate::DecodeError;
use crate::api::{Action, Api, Call, THROTTLE_MS};

/// Version 6 names topics by ids, which streams do not show.
pub(super) const API: Api =
    Api { key: 20, name: "DeleteTopics", versions: 0..=5, flexible_from: 4, handle };

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let version = call.version;
    let topics = call.request.list(|request| Ok((request.string()?.to_owned(), ())))?;
    let _timeout_ms = call.request.i32()?;

    let plan = for_each(topics, |name, ()| {
        check_name(name)?;
        let (kind, name) = (Kind::Stream, name.clone());
        Ok(change(Request::Delete { kind, name, if_unused: false, if_empty: false }, ()))
    });
    respond(plan, move |topics, response| {
        if version >= 1 {
            response.i32(THROTTLE_MS);
        }
        response.structures(topics, |response, (name, outcome)| {
            response.string(&name);
            write_outcome(&outcome, version >= 5, response);
        });
        response.tags();
        None
    })
}
