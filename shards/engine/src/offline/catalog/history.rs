//! The catalog's journal as a list of changes and holes, and what each hole may have held.

use trifurca_model::DestinationId;
use trifurca_storage::{BlockingDisk, Error, Finding, Reach, Survey};

use crate::catalog::Change;
use crate::ids::IdSource;
use crate::layout;

/// How records start that say nothing of users. No likely damage turns one name into another.
const NOT_OF_USERS: [&str; 8] =
    ["put", "rebind", "bind", "configure", "grow", "delete", "boot", "namespace"];
const OF_USERS: [&str; 4] = ["past", "user", "delete_user", "delete_namespace"];

#[derive(Debug)]
pub enum Event {
    Change(Change),
    Hole(Hole),
}

#[derive(Debug)]
pub struct Hole {
    /// Its place in the survey's damage.
    pub damage: usize,
    reach: Reach,
    /// The sort of change that it was, if it was one.
    pub sort: Option<&'static str>,
    /// The destination that it seems to have defined.
    pub name: Option<(DestinationId, String)>,
}

impl Hole {
    pub fn new(damage: usize, reach: Reach, remains: &[u8]) -> Self {
        let starts = |sort: &&str| remains.starts_with(format!("{{\"{sort}\":").as_bytes());
        let sort = NOT_OF_USERS.into_iter().chain(OF_USERS).find(starts);
        Self {
            damage,
            reach,
            sort: sort.filter(|_| reach == Reach::Record),
            name: name_in(remains),
        }
    }

    pub fn may_be_of_users(&self) -> bool {
        self.sort.is_none_or(|sort| OF_USERS.contains(&sort))
    }

    pub fn may_be_a_definition(&self) -> bool {
        self.sort.is_none_or(|sort| sort == "put")
    }
}

/// The id and the name come first in a definition, so they outlast most damage to it.
fn name_in(remains: &[u8]) -> Option<(DestinationId, String)> {
    let text = String::from_utf8_lossy(remains.strip_prefix(br#"{"put":{"id":"#)?);
    let (id, rest) = text.split_once(',')?;
    let mut name =
        serde_json::Deserializer::from_str(rest.split_once(r#"{"name":"#)?.1).into_iter();
    Some((DestinationId(id.parse().ok()?), name.next()?.ok()?))
}

pub fn read(disk: &mut dyn BlockingDisk) -> Result<(Survey, Vec<Event>), Error> {
    let mut events = Vec::new();
    let survey = Survey::take(disk, layout::CATALOG, |finding| {
        events.push(match finding {
            Finding::Record(_, body) => {
                Event::Change(serde_json::from_slice(body).map_err(|error| error.to_string())?)
            }
            Finding::Hole(it) => Event::Hole(Hole::new(it.damage, it.reach, it.remains)),
        });
        Ok(())
    })?;
    Ok((survey, events))
}

/// The last hole that may have changed a user. What is said of users before it may be out of date.
pub fn last_doubt_of_users(events: &[Event]) -> Option<usize> {
    (0..events.len()).rfind(|&at| {
        matches!(&events[at], Event::Hole(hole) if hole.may_be_of_users() && !is_in_snapshot(events, at))
    })
}

/// Whether the hole at `at` lies within a snapshot, whose records change nothing.
///
/// A snapshot is in one commit. It has the boot and the past, then the namespaces with their users,
/// and then the destinations. Only there are the built-in exchanges defined.
fn is_in_snapshot(events: &[Event], at: usize) -> bool {
    let is_tenancy =
        |it: &&Event| matches!(it, Event::Change(Change::Namespace { .. } | Change::User(..)));
    let is_put = |it: &&Event| matches!(it, Event::Change(Change::Put(_)));
    let is_built_in = |it: &Event| matches!(it, Event::Change(Change::Put(it)) if IdSource::epoch_of(it.id.0) == 0);
    let mut before = events[..at].iter().rev().skip_while(is_put).skip_while(is_tenancy);
    let mut after = events[at + 1..].iter().skip_while(is_tenancy).take_while(is_put);
    let is_in_order = events[..at].last().is_none_or(|it| !is_put(&it))
        || events.get(at + 1).is_some_and(|it| is_put(&it));
    matches!(events[at], Event::Hole(Hole { reach: Reach::Record | Reach::Commit, .. }))
        && matches!(before.next(), Some(Event::Change(Change::Boot { .. } | Change::Past { .. })))
        && is_in_order
        && after.any(is_built_in)
}
