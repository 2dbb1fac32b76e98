//! Consumer groups, as their lanes keep them.

use trifurca_model::NamespaceId;
use trifurca_storage::Location;

use super::lane::Lane;
use crate::ids::LaneId;

/// The groups that were found in a shard's lanes.
#[derive(Debug, Default)]
pub struct StoredGroups {}

/// What a lane's journal has said of groups so far.
#[derive(Debug, Default)]
pub struct RecoveredGroups {}

impl RecoveredGroups {
    /// Takes what follows [`start_group`](super::record::start_group) in a record.
    pub fn take(
        &mut self,
        _namespace: NamespaceId,
        _location: Location,
        _body: &[u8],
    ) -> Result<(), Box<dyn std::error::Error>> {
        Ok(())
    }

    /// Pins what still counts, and adds it to `stored`.
    pub fn finish(self, _id: LaneId, _lane: &mut Lane, _stored: &mut StoredGroups) {}
}
