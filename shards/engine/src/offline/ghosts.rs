//! Ending again what has come back because the record of its end is lost.
//!
//! Mostly such a ghost cannot be known, and does no harm. It is known, and would do harm, where its
//! name has been taken since, or its slot has gone to another lane.

use std::collections::BTreeMap;

use super::lane::{Lane, Resident};
use super::report::Consequence;
use crate::catalog::Catalog;

pub fn end_ghosts(lanes: &mut [Lane], catalog: &Catalog, now_ms: u64) -> Vec<Consequence> {
    let mut ended = Vec::new();
    if lanes.iter().all(|lane| lane.contents.holes.is_empty()) {
        return ended;
    }
    // A lane without holes has no ghosts. Between others, the one with the latest resident wins.
    let (mut homes, mut latest) = (BTreeMap::new(), BTreeMap::new());
    for lane in lanes.iter() {
        for it in lane.contents.residents.all() {
            let claim = (lane.contents.holes.is_empty(), it.age, lane.id);
            homes.entry(it.slot()).and_modify(|best| *best = claim.max(*best)).or_insert(claim);
            if !claim.0 {
                let age = latest.entry((lane.id, it.namespace, it.sort, it.name)).or_insert(0);
                *age = it.age.max(*age);
            }
        }
    }
    for lane in lanes.iter_mut().filter(|lane| !lane.contents.holes.is_empty()) {
        let is_ghost = |it: &Resident| {
            homes[&it.slot()].2 != lane.id
                || latest[&(lane.id, it.namespace, it.sort, it.name.clone())] != it.age
        };
        for ghost in lane.contents.residents.all().filter(is_ghost) {
            lane.additions.push(ghost.ending(now_ms));
            ended.push(Consequence::Ended { of: ghost.subject(catalog) });
        }
    }
    ended
}
