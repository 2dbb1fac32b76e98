//! The messages between lanes that may arrive twice, as the record of their arrival may be lost.

use std::collections::BTreeMap;

use trifurca_storage::{BlockingDisk, Error, Finding, Survey};

use super::lane::Lane;
use super::report::Consequence;
use crate::catalog::Catalog;
use crate::layout;
use crate::store::record::Record;

/// Any lane may have lost the receipt for any other's forward, so all are read once more.
pub fn count_resends(
    disk: &mut dyn BlockingDisk,
    lanes: &[Lane],
    catalog: &Catalog,
) -> Result<Option<Consequence>, Error> {
    if !lanes.iter().any(|lane| lane.has_blind_hole(catalog)) {
        return Ok(None);
    }
    let mut at_most = 0;
    for lane in lanes {
        let mut open = BTreeMap::new();
        Survey::take(disk, &layout::lane(lane.id), |finding| {
            let Finding::Record(_, body) = finding else { return Ok(()) };
            match Record::decode(body) {
                Ok((_, Record::Forward(number, it))) => {
                    _ = open.insert(number, it.lasting_messages())
                }
                Ok((_, Record::Forwarded(number))) => {
                    open = open.split_off(&number.saturating_add(1))
                }
                _ => {}
            }
            Ok(())
        })?;
        at_most += open.values().sum::<u64>();
    }
    Ok((at_most > 0).then_some(Consequence::MayResend { at_most }))
}
