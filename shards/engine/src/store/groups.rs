//! Consumer groups, as their lanes keep them.
//!
//! A group has one pinned record for its members and one for each offset, so a commit costs the
//! same however much else the group has. Each states its whole subject, and the last one counts.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::Arc;

use bytes::BufMut;
use trifurca_model::wire::{Reader, Truncated};
use trifurca_model::{
    CommittedOffset, GroupMember, GroupRoll, GroupState, MemberProfile, NamespaceId,
};
use trifurca_storage::Location;

use super::Store;
use super::lane::{Lane, LaneSlot, Pin};
use super::record::{self, put_partition, read_partition};
use crate::ids::{LaneId, PartitionId};

const ROLL: u8 = 1;
const OFFSET: u8 = 2;
const OFFSET_DELETED: u8 = 3;
const DELETED: u8 = 4;

/// A group in its records. One that is deleted and made again has another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GroupId(pub u64);

impl GroupId {
    /// Writes the record that deletes the group.
    pub fn write_deleted(self, out: &mut Vec<u8>, namespace: NamespaceId, now_ms: u64) {
        self.start_record(out, namespace, DELETED, now_ms);
    }

    fn start_record(self, out: &mut Vec<u8>, namespace: NamespaceId, kind: u8, now_ms: u64) {
        record::start_group(out, namespace);
        out.put_u8(kind);
        out.put_u64(self.0);
        out.put_u64(now_ms);
    }
}

/// Where a group's records go.
#[derive(Clone, Copy, Debug)]
pub struct GroupHome {
    pub id: GroupId,
    pub namespace: NamespaceId,
    pub slot: LaneSlot,
}

/// Writes the records of one group. Its caller unpins those that they replace.
#[derive(Debug)]
pub struct GroupWriter<'a> {
    lane: &'a mut Lane,
    home: GroupHome,
    now_ms: u64,
}

impl Store {
    pub fn group_writer(&mut self, home: GroupHome, now_ms: u64) -> GroupWriter<'_> {
        GroupWriter { lane: &mut self.lanes[home.slot], home, now_ms }
    }
}

impl GroupWriter<'_> {
    pub fn roll(&mut self, name: &str, roll: &GroupRoll) -> Pin {
        let location = self.append(ROLL, |out| {
            put_bytes(out, name);
            write_roll(out, roll);
        });
        self.lane.pin(location)
    }

    pub fn offset(&mut self, partition: PartitionId, committed: &CommittedOffset) -> Pin {
        let location = self.append(OFFSET, |out| {
            put_partition(out, partition);
            out.put_i64(committed.offset);
            out.put_i32(committed.leader_epoch);
            put_bytes(out, &*committed.metadata);
        });
        self.lane.pin(location)
    }

    pub fn offset_deleted(&mut self, partition: PartitionId) {
        self.append(OFFSET_DELETED, |out| put_partition(out, partition));
    }

    pub fn deleted(&mut self) {
        self.append(DELETED, |_| {});
    }

    pub fn unpin(&mut self, pin: Pin) {
        self.lane.unpin(pin);
    }

    fn append(&mut self, kind: u8, body: impl FnOnce(&mut Vec<u8>)) -> Location {
        self.lane.journal.append(|out| {
            self.home.id.start_record(out, self.home.namespace, kind, self.now_ms);
            body(out);
        })
    }
}

/// A group that was found in a lane. Its offsets may be in streams that have been deleted.
#[derive(Debug)]
pub struct StoredGroup {
    pub id: GroupId,
    pub namespace: NamespaceId,
    pub lane: LaneId,
    pub name: String,
    pub roll: (GroupRoll, Pin),
    pub offsets: Vec<(PartitionId, CommittedOffset, Pin)>,
    /// When its latest record was written.
    pub changed_at_ms: u64,
}

/// The groups that were found in a shard's lanes.
pub type StoredGroups = Vec<StoredGroup>;

/// What a lane's journal has said of one group so far.
#[derive(Debug, Default)]
pub struct RecoveredGroup {
    pub namespace: NamespaceId,
    roll: Option<(String, GroupRoll, Location)>,
    offsets: BTreeMap<PartitionId, (CommittedOffset, Location)>,
    changed_at_ms: u64,
}

impl RecoveredGroup {
    pub fn name(&self) -> Option<&str> {
        self.roll.as_ref().map(|(name, ..)| name.as_str())
    }

    pub fn offsets(&self) -> impl Iterator<Item = (PartitionId, i64)> {
        self.offsets.iter().map(|(&partition, (committed, _))| (partition, committed.offset))
    }
}

/// What a lane's journal has said of groups so far.
#[derive(Debug, Default)]
pub struct RecoveredGroups(BTreeMap<GroupId, RecoveredGroup>);

impl RecoveredGroups {
    /// Takes what follows [`start_group`](super::record::start_group) in a record.
    pub fn take(
        &mut self,
        namespace: NamespaceId,
        location: Location,
        body: &[u8],
    ) -> Result<(), Box<dyn Error>> {
        let reader = &mut Reader::new(body);
        let (kind, id) = (reader.u8()?, GroupId(reader.u64()?));
        let group = self.0.entry(id).or_default();
        group.namespace = namespace;
        group.changed_at_ms = group.changed_at_ms.max(reader.u64()?);
        match kind {
            ROLL => group.roll = Some((text(reader)?.into(), read_roll(reader)?, location)),
            OFFSET => {
                let partition = read_partition(reader)?;
                let committed = CommittedOffset {
                    offset: reader.i64()?,
                    leader_epoch: reader.i32()?,
                    metadata: text(reader)?.into(),
                };
                group.offsets.insert(partition, (committed, location));
            }
            OFFSET_DELETED => _ = group.offsets.remove(&read_partition(reader)?),
            DELETED => _ = self.0.remove(&id),
            unknown => Err(format!("a group's record is of the unknown kind {unknown}"))?,
        }
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = (GroupId, &RecoveredGroup)> {
        self.0.iter().map(|(&id, group)| (id, group))
    }

    /// Pins what still counts, and adds it to `stored`.
    pub fn finish(self, lane_id: LaneId, lane: &mut Lane, stored: &mut StoredGroups) {
        stored.extend(self.0.into_iter().filter_map(|(id, group)| {
            let (name, roll, location) = group.roll?;
            let offsets = group.offsets.into_iter();
            Some(StoredGroup {
                id,
                namespace: group.namespace,
                lane: lane_id,
                name,
                roll: (roll, lane.pin(location)),
                offsets: offsets
                    .map(|(partition, (it, at))| (partition, it, lane.pin(at)))
                    .collect(),
                changed_at_ms: group.changed_at_ms,
            })
        }));
    }
}

fn write_roll(out: &mut Vec<u8>, roll: &GroupRoll) {
    let state = GroupState::ALL.iter().position(|&state| state == roll.state);
    out.put_u8(state.expect("every state is listed") as u8);
    out.put_i32(roll.generation);
    [&roll.protocol_type, &roll.protocol, &roll.leader].iter().for_each(|it| put_bytes(out, it));
    out.put_u32(roll.members.len() as u32);
    for GroupMember { id, profile, assignment } in &roll.members {
        put_bytes(out, id);
        out.put_u8(profile.instance_id.is_some().into());
        profile.instance_id.iter().for_each(|instance_id| put_bytes(out, instance_id));
        put_bytes(out, &profile.client_id);
        put_bytes(out, &profile.host);
        out.put_u32(profile.session_timeout_ms);
        out.put_u32(profile.rebalance_timeout_ms);
        out.put_u32(profile.protocols.len() as u32);
        for (name, metadata) in &profile.protocols {
            put_bytes(out, name);
            put_bytes(out, metadata);
        }
        put_bytes(out, assignment);
    }
}

fn read_roll(reader: &mut Reader<'_>) -> Result<GroupRoll, Box<dyn Error>> {
    Ok(GroupRoll {
        state: *GroupState::ALL
            .get(usize::from(reader.u8()?))
            .ok_or("a group's state is unknown")?,
        generation: reader.i32()?,
        protocol_type: text(reader)?.into(),
        protocol: text(reader)?.into(),
        leader: text(reader)?.into(),
        members: (0..reader.u32()?).map(|_| read_member(reader)).collect::<Result<_, _>>()?,
    })
}

fn read_member(reader: &mut Reader<'_>) -> Result<GroupMember, Box<dyn Error>> {
    let id = text(reader)?.into();
    let profile = MemberProfile {
        instance_id: if reader.u8()? == 0 { None } else { Some(text(reader)?.into()) },
        client_id: text(reader)?.into(),
        host: text(reader)?.into(),
        session_timeout_ms: reader.u32()?,
        rebalance_timeout_ms: reader.u32()?,
        protocols: (0..reader.u32()?)
            .map(|_| Ok((text(reader)?.into(), bytes(reader)?.into())))
            .collect::<Result<_, Box<dyn Error>>>()?,
    };
    Ok(GroupMember { id, profile: Arc::new(profile), assignment: bytes(reader)?.into() })
}

fn put_bytes(out: &mut Vec<u8>, bytes: impl AsRef<[u8]>) {
    out.put_u32(bytes.as_ref().len() as u32);
    out.put_slice(bytes.as_ref());
}

fn bytes<'a>(reader: &mut Reader<'a>) -> Result<&'a [u8], Truncated> {
    let len = reader.u32()?;
    reader.take(len as usize)
}

fn text<'a>(reader: &mut Reader<'a>) -> Result<&'a str, Box<dyn Error>> {
    Ok(str::from_utf8(bytes(reader)?)?)
}
