//! CreatePartitions: gives streams more partitions.

use trifurca_model::{RefusalKind, Request, StreamSettings};

use super::create_topics::check_partitions;
use super::{
    Job, Outcome, assigned_elsewhere, for_each, misassigned, read_replicas, respond, settings_of,
    write_outcome,
};
use crate::api::plan::Plan;
use crate::api::{Action, Api, Call, THROTTLE_MS};
use crate::rejection::Rejection;
use crate::{DecodeError, ErrorCode};

pub(super) const API: Api =
    Api { key: 37, name: "CreatePartitions", versions: 0..=3, flexible_from: 2, handle };

struct Wanted {
    /// The new total.
    partitions: i32,
    /// For each added partition, whether it is assigned to this broker alone. Some clients send an
    /// empty list for none.
    assignments: Vec<bool>,
}

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let topics = call.request.structures(|request| {
        let (name, partitions) = (request.string()?.to_owned(), request.i32()?);
        let assignments = request.nullable_structures(read_replicas)?.unwrap_or_default();
        Ok((name, Wanted { partitions, assignments }))
    })?;
    let _timeout_ms = call.request.i32()?;
    let is_dry_run = call.request.bool()?;

    respond(for_each(topics, |name, wanted| grow(name, wanted, is_dry_run)), |topics, response| {
        response.i32(THROTTLE_MS);
        response.structures(topics, |response, (name, outcome)| {
            response.string(&name);
            write_outcome(&outcome, true, response);
        });
        response.tags();
        None
    })
}

fn grow(name: &str, wanted: Wanted, is_dry_run: bool) -> Outcome<Job<()>> {
    let (found, name) = (settings_of(name)?, name.to_owned());
    Ok(found.and_then(move |from| {
        let partitions = check_partitions(wanted.partitions)?;
        let (had, assigned) = (from.partitions, wanted.assignments.len() as u32);
        if partitions <= had {
            let reason = format!("topic {name:?} has {had} partitions, so {partitions} adds none");
            return Err(Rejection::new(ErrorCode::INVALID_PARTITIONS, reason));
        }
        let added = partitions - had;
        if assigned != 0 && assigned != added {
            return Err(misassigned(format!(
                "{added} partitions are added, and {assigned} assigned"
            )));
        }
        if wanted.assignments.contains(&false) {
            return Err(assigned_elsewhere());
        }
        if is_dry_run {
            return Ok(Plan::Done(Ok(())));
        }
        let to = StreamSettings { partitions, ..(*from).clone() }.into();
        Ok(Plan::ask(Request::AlterStream { name, from, to }).map(|reply| match reply {
            Ok(_) => Ok(()),
            // Another client has added even more meanwhile.
            Err(refusal) if refusal.kind == RefusalKind::Precondition => {
                Err(Rejection::new(ErrorCode::INVALID_PARTITIONS, refusal.reason))
            }
            Err(refusal) => Err(refusal.into()),
        }))
    }))
}
