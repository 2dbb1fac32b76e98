//! Checking and repairing a data directory on which no broker runs. `docs/repair.md` has the manual.
//!
//! [`examine`] only reads. It works out all that a repair would do, so a check can tell the price
//! before anybody pays it. [`Examination::repair`] then writes that down in a [`Draft`].
//!
//! | Module | Job |
//! |---|---|
//! | `lane` | what a lane holds, and what its holes mean for its queues |
//! | `partition` | a partition's chunks and batches, and the gaps between them |
//! | `catalog` | the catalog, with stand-ins for lost definitions and guards for lost users |
//! | `ghosts` | sessions and groups that come back because the record of their end is lost |
//! | `resends` | messages between lanes whose receipt may be lost |

mod catalog;
mod format;
mod ghosts;
mod lane;
mod partition;
mod report;
mod resends;
mod runs;
mod wording;

use std::collections::BTreeMap;
use std::io;

use trifurca_kafka::batch::Batch;
use trifurca_model::{Kind, NamespaceId, Secret, limits};
use trifurca_storage::{BlockingDisk, Draft, Error, Finding, Survey};

pub use self::catalog::ADMIN;
pub use self::format::{FORMAT_FILE, UNFINISHED_BACKUP, check_format, format_line};
use self::lane::{Guess, Lane};
use self::partition::{Salvage, Setting};
pub use self::report::{Consequence, Damage, Effect, Report, Spot, Subject, Totals};
use crate::catalog::{Catalog, Entry};
use crate::ids::{LaneId, PartitionId};
use crate::layout;
use crate::store::record::Record;
use crate::store::span_of;

/// What the operator decides about a repair.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The true names, by the names that would stand in for them.
    pub names: BTreeMap<String, String>,
    /// No user was changed or deleted in what is lost, so none need be locked.
    pub keep_users: bool,
    /// The broker has never had a user, though the record of that may be lost.
    pub never_had_users: bool,
    /// That of [`ADMIN`], should it be needed.
    pub admin_secret: Option<Secret>,
    /// The time of day.
    pub now_ms: u64,
}

/// A data directory that has been read in full.
#[derive(Debug)]
pub struct Examination {
    /// What has been found.
    pub report: Report,
    catalog: catalog::Salvage,
    lanes: Vec<Lane>,
    /// Those that a repair changes, each with its lane's place in `lanes`.
    partitions: Vec<(usize, Salvage)>,
}

/// Reads all that counts in a data directory. It writes nothing.
pub fn examine(disk: &mut dyn BlockingDisk, options: &Options) -> Result<Examination, Error> {
    check_format(disk)?;
    Draft::refuse_unfinished(disk)?;
    let mut catalog = catalog::Salvage::read(disk)?;
    let found = layout::lanes_on(disk)?.into_iter().map(|lane| lane.0 + 1).max();
    let mut lanes = Vec::new();
    let next_namespace = catalog.next_namespace();
    read_lanes(disk, &mut lanes, found.unwrap_or_default(), next_namespace)?;
    let mut with_files = layout::partitions_on(disk)?;
    with_files.retain(|id| id.index < limits::PARTITIONS);

    let started = layout::epochs_on(disk)?.into_iter().max().unwrap_or_default();
    catalog.compare(&lanes, &with_files, started);
    let counted = catalog.catalog.lane_count();
    read_lanes(disk, &mut lanes, counted, next_namespace)?;
    lanes[..counted.into()].iter_mut().for_each(Lane::must_exist);
    let mut report = Report::default();
    catalog.settle(&mut lanes, &with_files, options, &mut report);
    report.consequences.extend(ghosts::end_ghosts(&mut lanes, &catalog.catalog, options.now_ms));
    for lane in &lanes {
        lane.report(&catalog.catalog, &mut report);
        report.totals.records += lane.survey.records();
        report.torn.extend(torn(&lane.survey));
    }
    report.consequences.extend(resends::count_resends(disk, &lanes, &catalog.catalog)?);
    report.totals.lanes = counted.into();

    let mut examination = Examination { report, catalog, lanes, partitions: Vec::new() };
    examination.examine_partitions(disk, options.now_ms)?;
    examination.report.consequences.sort_by_key(Consequence::effect);
    Ok(examination)
}

fn read_lanes(
    disk: &mut dyn BlockingDisk,
    lanes: &mut Vec<Lane>,
    count: u16,
    next_namespace: Option<NamespaceId>,
) -> Result<(), Error> {
    for id in (lanes.len() as u16..count).map(LaneId) {
        lanes.push(Lane::read(disk, id, next_namespace)?);
    }
    Ok(())
}

impl Examination {
    /// Writes the repair into `draft`, for the caller to commit and finish, and returns the report.
    /// `seed` salts a journal that has to be made anew.
    pub fn repair(
        self,
        disk: &mut dyn BlockingDisk,
        draft: &mut Draft,
        seed: u64,
    ) -> Result<Report, Error> {
        let Self { report, catalog, mut lanes, partitions } = self;
        if !report.obstacles.is_empty() {
            return Err(io::Error::other(report.obstacles.join("; ")).into());
        }
        for (index, partition) in partitions {
            let lane = &mut lanes[index];
            lane.additions.extend(partition.rebuild(disk, draft, &lane.survey)?);
        }
        let mut rng = fastrand::Rng::with_seed(seed);
        for Lane { survey, additions, .. } in lanes {
            if !survey.damage.is_empty() || !additions.is_empty() {
                survey.mend(disk, draft, additions, rng.u64(..))?;
            }
        }
        catalog.mend(disk, draft, rng.u64(..))?;
        Ok(report)
    }

    fn examine_partitions(
        &mut self,
        disk: &mut dyn BlockingDisk,
        now_ms: u64,
    ) -> Result<(), Error> {
        let mut reached = BTreeMap::<PartitionId, Vec<u64>>::new();
        for (id, offset) in self.lanes.iter().flat_map(|lane| lane.contents.reached()) {
            reached.entry(id).or_default().push(offset);
        }
        let (catalog, mut by_lane) =
            (&self.catalog.catalog, BTreeMap::<LaneId, BTreeMap<_, _>>::new());
        for entry in
            catalog.entries().filter(|it| matches!(it.kind(), Kind::Stream | Kind::ReplayLog))
        {
            for (index, &lane) in (0..).zip(&entry.lanes) {
                by_lane
                    .entry(lane)
                    .or_default()
                    .insert(PartitionId { stream: entry.id, index }, entry);
            }
        }
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            let mut salvaged = BTreeMap::new();
            for (id, entry) in by_lane.remove(&lane.id).unwrap_or_default() {
                let guessed = lane.contents.holes.iter().filter_map(|hole| match &hole.guess {
                    Guess::Batch(of, offsets) if *of == id => offsets.clone(),
                    _ => None,
                });
                let setting = Setting {
                    name: (entry.namespace, id),
                    subject: subject_of(catalog, entry),
                    compacts: entry.as_stream().is_some_and(|it| it.cleanup.compacts()),
                    is_in_doubt: lane.may_have_lost(id, catalog) || self.catalog.is_homeless(id),
                    reached: reached.remove(&id).unwrap_or_default(),
                    guessed: guessed.collect(),
                    now_ms,
                };
                let claims = lane.contents.partitions.remove(&id).unwrap_or_default();
                if let Some(mut it) =
                    Salvage::examine(disk, setting, (claims, &lane.survey), &mut self.report)?
                {
                    it.search_files(disk)?;
                    salvaged.insert(id, it);
                }
            }
            if salvaged.values().any(Salvage::has_gaps) {
                search_lane(disk, lane.id, &mut salvaged)?;
            }
            for it in salvaged.into_values() {
                it.consequences(&mut self.report.consequences);
                self.partitions.extend(it.is_changed().then_some((index, it)));
            }
        }
        Ok(())
    }
}

/// Reads a lane once more, for the batches that chunks have replaced.
fn search_lane(
    disk: &mut dyn BlockingDisk,
    lane: LaneId,
    partitions: &mut BTreeMap<PartitionId, Salvage>,
) -> Result<(), Error> {
    Survey::take(disk, &layout::lane(lane), |finding| {
        if let Finding::Record(at, body) = finding
            && let Ok((_, Record::Batch { partition, stored_at_ms, batch })) = Record::decode(body)
            && let (Some(salvage), Ok((batch, _))) =
                (partitions.get_mut(&partition), Batch::split_first(batch))
        {
            salvage.offer_batch(at, span_of(batch, stored_at_ms));
        }
        Ok(())
    })
    .map(drop)
}

fn torn(survey: &Survey) -> Option<Spot> {
    survey.torn.as_ref().map(|(file, offset)| Spot { file: file.to_string(), offset: *offset })
}

fn namespace_name(catalog: &Catalog, id: NamespaceId) -> String {
    catalog.tenants.get(id).map_or_else(|| format!("deleted-{id}"), |it| it.name().into())
}

fn subject(catalog: &Catalog, namespace: NamespaceId, kind: impl ToString, name: &str) -> Subject {
    Subject {
        namespace: namespace_name(catalog, namespace),
        kind: kind.to_string(),
        name: name.into(),
    }
}

fn subject_of(catalog: &Catalog, entry: &Entry) -> Subject {
    subject(catalog, entry.namespace, entry.kind(), &entry.definition.name)
}
