//! What is done to the records of a stream: finding a place among them, and deleting them.

use axum::Json;
use axum::extract::State;
use trifurca_model::{
    Found, Kind, LogError, PartitionName, PartitionStats, Refusal, RefusalKind, Reply, Request,
    SeekTo, Settings, Stats,
};

use super::{Answer, Member, member_path};
use crate::api::access::Need;
use crate::api::engine::Engine;
use crate::api::error::Error;
use crate::api::extract::{Body, Names};
use crate::api::json::{List, Locate, Located, Partitions, Trim, Trimmed};
use crate::api::table::Table;
use crate::place::{Place, no_partition};

pub fn add(table: &mut Table) {
    let path = |rest| member_path(Kind::Stream, rest);
    table.post(&path("/offsets"), Need::Monitor, "Find a place in each partition", offsets);
    table.post(&path("/trim"), Need::Admin, "Delete a stream's oldest records", trim);
}

async fn offsets(
    engine: State<Engine>,
    Names((namespace, stream)): Member,
    Body(Locate { at, partitions }): Body<Locate>,
) -> Answer<List<Located>> {
    let chosen = Chosen::find(&engine, &namespace, &stream, partitions).await?;
    Ok(Json(List { items: chosen.locate(at).await? }))
}

async fn trim(
    engine: State<Engine>,
    Names((namespace, stream)): Member,
    Body(Trim { before, partitions, dry_run }): Body<Trim>,
) -> Answer<List<Trimmed>> {
    let chosen = Chosen::find(&engine, &namespace, &stream, partitions).await?;
    chosen.check_trim(before)?;
    let trimmed = |((partition, stats), Located { offset, .. }): (&(u32, PartitionStats), _)| {
        Trimmed { partition: *partition, from: stats.start_offset, to: offset }
    };
    let places = chosen.locate(before).await?;
    let mut items: Vec<_> = chosen.partitions.iter().zip(places).map(trimmed).collect();
    if !dry_run {
        let parts = chosen.names().zip(items.iter().map(|it| Some(it.to))).collect();
        for (item, start) in items.iter_mut().zip(chosen.ask(Request::Trim(parts)).await?) {
            item.to = start.expect("a trim tells each new start").offset;
        }
    }
    Ok(Json(List { items }))
}

/// Some partitions of a stream, as they were when it was looked up.
pub struct Chosen<'a> {
    engine: &'a Engine,
    namespace: &'a str,
    stream: &'a str,
    is_deletable: bool,
    partitions: Vec<(u32, PartitionStats)>,
}

impl<'a> Chosen<'a> {
    /// Refuses a stream or a partition that is not there.
    pub async fn find(
        engine: &'a Engine,
        namespace: &'a str,
        stream: &'a str,
        wanted: Partitions,
    ) -> Result<Self, Error> {
        if wanted.as_ref().is_some_and(|wanted| wanted.is_empty()) {
            return Err(Error::invalid("\"partitions\" names none; leave it out to mean all"));
        }
        let found = engine.describe(namespace, Request::Show(Kind::Stream, stream.into())).await?;
        let (Settings::Stream(settings), Stats::Stream(all)) =
            (&found.definition.settings, &found.stats)
        else {
            unreachable!("{found:?} is not a stream")
        };
        let count = all.len() as u32;
        let with_stats = |index: u32| match all.get(index as usize) {
            Some(&stats) => Ok((index, stats)),
            None => Err(Refusal::new(RefusalKind::NotFound, no_partition(stream, index, count))),
        };
        let wanted = wanted.unwrap_or_else(|| (0..count).collect());
        let partitions = wanted.into_iter().map(with_stats).collect::<Result<_, _>>()?;
        Ok(Self { engine, namespace, stream, is_deletable: settings.cleanup.deletes(), partitions })
    }

    pub fn names(&self) -> impl Iterator<Item = PartitionName> {
        let name = |&(index, _): &(u32, _)| PartitionName { stream: self.stream.into(), index };
        self.partitions.iter().map(name)
    }

    pub fn stats(&self) -> impl Iterator<Item = PartitionStats> {
        self.partitions.iter().map(|&(_, stats)| stats)
    }

    /// The offset of `place` in each. One that lies outside a partition becomes its start or end.
    async fn locate(&self, place: Place) -> Result<Vec<Located>, Error> {
        let records = match place.timestamp_ms().map(SeekTo::Time) {
            Some(to) => self.ask(Request::Seek(self.names().map(|it| (it, to)).collect())).await?,
            None => vec![None; self.partitions.len()],
        };
        let locate = |(&(partition, stats), record): (&(u32, PartitionStats), Option<Found>)| {
            let offset = match (place, record) {
                (_, Some(record)) => record.offset,
                (Place::Beginning, None) => stats.start_offset,
                (Place::Offset(offset), None) => {
                    offset.min(stats.end_offset).max(stats.start_offset)
                }
                // This end is from before the search, so no record that came since lies before it.
                (Place::End | Place::Time(_) | Place::Ago(_), None) => stats.end_offset,
            };
            Located { partition, offset, timestamp_ms: record.and_then(|it| it.timestamp_ms) }
        };
        Ok(self.partitions.iter().zip(records).map(locate).collect())
    }

    /// Refuses what the engine would refuse, so that no partition is trimmed unless all are.
    fn check_trim(&self, before: Place) -> Result<(), Refusal> {
        let stream = self.stream;
        let is_short =
            |it: &PartitionStats| matches!(before, Place::Offset(to) if to > it.end_offset);
        let reason = if !self.is_deletable {
            format!("stream {stream:?} is only compacted; set its cleanup to compact-delete first")
        } else if let Some((index, stats)) = self.partitions.iter().find(|it| is_short(&it.1)) {
            format!(
                "partition {index} of stream {stream:?} ends at offset {}, before {before}; name \
                 the partitions that you mean, or trim before `end` to delete everything",
                stats.end_offset
            )
        } else {
            return Ok(());
        };
        Err(Refusal::new(RefusalKind::Precondition, reason))
    }

    /// Asks what is answered for each partition, and fails if the stream has changed under it.
    async fn ask(&self, request: Request) -> Result<Vec<Option<Found>>, Error> {
        let results = match self.engine.ask(self.namespace, request).await? {
            Reply::Found(results) => results,
            other => unreachable!("{other:?} does not tell what was found"),
        };
        let found = results.into_iter().collect::<Result<_, _>>();
        found.map_err(|error| changed_meanwhile(self.stream, error))
    }
}

/// The failure of a partition that was there, and as the request needs it, a moment ago.
pub fn changed_meanwhile(stream: &str, error: LogError) -> Error {
    let is_gone = error == LogError::UnknownPartition;
    let kind = if is_gone { RefusalKind::NotFound } else { RefusalKind::Precondition };
    Refusal::new(kind, format!("stream {stream:?}: {error}")).into()
}
