//! The APIs of consumer groups.

mod find_coordinator;
mod join_group;
mod offset_commit;
mod offset_fetch;

use super::Api;

/// Every one that is served.
pub(super) const ALL: &[&Api] =
    &[&offset_commit::API, &offset_fetch::API, &find_coordinator::API, &join_group::API];
