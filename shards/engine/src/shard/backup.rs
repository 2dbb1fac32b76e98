//! Backups: cutting all journals at one moment, and reading out the files that the cut needs.
//!
//! One lane may record that another has synced something, and a client may act on one shard
//! because of what another has acknowledged. So each shard notes how far its journals are synced,
//! and acts on no later sync until every shard has noted its own. The copy is then what a power
//! cut would have left at the moment of the last note, had the disk been slow meanwhile. The disk
//! does not stop, so acknowledgements wait for no more than a round of the mesh.

use std::collections::{BTreeMap, VecDeque};

use trifurca_model::{
    AdminReply, Backup, BackupFile, BackupId, BackupStep, Refusal, RefusalKind, Reply, ShardId,
};
use trifurca_storage::{
    BLOCK_BYTES, Error, Extent, FileNumber, Operation, Output, SegmentId, Snapshot,
};

use super::Shard;
use super::tasks::{Requester, Work};
use crate::ids::PartitionId;
use crate::mesh::{Answer, Call, Caller};
use crate::store::LaneSlot;

/// What the shard that was asked wants of every shard.
#[derive(Clone, Copy, Debug)]
pub enum BackupCall {
    /// Answered with the receiver's files.
    Freeze,
    Thaw,
    /// Another shard is being read from, so the backup is still wanted.
    Renew,
    Read,
    End,
}

/// What keeps a file for a backup.
#[derive(Clone, Copy, Debug)]
enum Keeper {
    Catalog(SegmentId),
    Lane(LaneSlot, SegmentId),
    Partition(PartitionId, FileNumber),
}

#[derive(Clone, Copy, Debug)]
enum Stage {
    Frozen,
    /// It has not been asked for anything since this time.
    Idle(u64),
    Reading(Caller),
    /// It has been ended, but the disk is still reading.
    Ending(Caller),
}

/// One shard's part of one backup.
#[derive(Debug)]
struct Part {
    stage: Stage,
    /// Those that are still to be read, and how far the first has been.
    files: VecDeque<(Keeper, Extent)>,
    offset: u64,
}

#[derive(Debug, Default)]
pub struct Backups {
    parts: BTreeMap<BackupId, Part>,
    /// For the disk.
    pub reads: Vec<(BackupId, Operation)>,
}

impl Shard {
    pub(super) fn back_up(&mut self, requester: Requester, step: BackupStep) {
        let done = Work::Reply(requester, Ok(reply(AdminReply::Done)));
        match step {
            BackupStep::Begin => {
                let id = BackupId(self.ids.next());
                let work = Work::Backup(requester, Backup { id, files: Vec::new() });
                self.call_everyone(work, id, |_| BackupCall::Freeze);
            }
            BackupStep::Read(id, shard) => self.call_everyone(done, id, |to| {
                if to == shard { BackupCall::Read } else { BackupCall::Renew }
            }),
            BackupStep::End(id) => self.call_everyone(done, id, |_| BackupCall::End),
        }
    }

    /// Every shard has frozen its journals.
    pub(super) fn finish_cut(&mut self, requester: Requester, backup: Backup) {
        let id = backup.id;
        let work = Work::Reply(requester, Ok(reply(AdminReply::Backup(backup))));
        self.call_everyone(work, id, |_| BackupCall::Thaw);
    }

    /// `None` means that the answer will follow.
    pub(super) fn on_backup_call(
        &mut self,
        caller: Caller,
        id: BackupId,
        call: BackupCall,
    ) -> Result<Option<Answer>, Refusal> {
        let idle = Stage::Idle(self.now.monotonic_ms);
        match (call, self.backups.parts.get_mut(&id).map(|part| &mut part.stage)) {
            (BackupCall::Freeze, _) => return Ok(Some(self.freeze(id))),
            (BackupCall::Thaw, stage) => {
                *stage.expect("only a thaw ends a freeze") = idle;
                self.writer.iter_mut().for_each(|writer| writer.journal().thaw());
                let lanes = &mut self.store.lanes;
                lanes.durable_slots().for_each(|slot| lanes[slot].journal.thaw());
            }
            (BackupCall::Renew, Some(stage @ Stage::Idle(_))) => *stage = idle,
            (BackupCall::Read, Some(Stage::Idle(_))) => {
                return self.read_on(caller, id).map(|()| None);
            }
            (BackupCall::Read | BackupCall::Renew, _) => return Err(not_readable()),
            (BackupCall::End, Some(Stage::Idle(_))) => self.end_backup(id),
            (BackupCall::End, Some(stage)) => {
                if let Stage::Reading(reader) = *stage {
                    *stage = Stage::Ending(reader);
                }
            }
            (BackupCall::End, None) => {}
        }
        Ok(Some(Answer::Done))
    }

    pub(super) fn on_backup_read(&mut self, id: BackupId, output: Output) {
        let Output::Data(bytes) = output else { unreachable!("a read yielded {output:?}") };
        let part = self.backups.parts.get_mut(&id).expect("a backup outlives its read");
        let (caller, result) = match part.stage {
            Stage::Reading(caller) if bytes.is_empty() => {
                let file = part.files[0].1.file.clone();
                let damage = Error::damaged(file, part.offset, "the file is cut short");
                tracing::error!("{damage}");
                (caller, Err(Refusal::new(RefusalKind::Precondition, damage.to_string())))
            }
            Stage::Reading(caller) => (caller, Ok(self.advance_backup(id, bytes))),
            Stage::Ending(caller) => (caller, Err(not_readable())),
            Stage::Frozen | Stage::Idle(_) => unreachable!("it has asked for no read"),
        };
        if result.is_err() {
            self.end_backup(id);
        }
        self.outbox.answer(caller, result.unwrap_or_else(Answer::Refused));
    }

    /// Ends the backups whose clients have stalled. Call it about once a second.
    pub(super) fn sweep_backups(&mut self) {
        let is_stalled = |part: &Part| match part.stage {
            Stage::Idle(since_ms) => self.now.monotonic_ms > since_ms + Backup::PATIENCE_MS,
            Stage::Frozen | Stage::Reading(_) | Stage::Ending(_) => false,
        };
        let stalled = self.backups.parts.iter().filter(|(_, part)| is_stalled(part));
        for id in stalled.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.end_backup(id);
        }
    }

    fn call_everyone(&mut self, work: Work, id: BackupId, call: impl Fn(ShardId) -> BackupCall) {
        let task = self.start(work);
        self.outbox.everyone().for_each(|to| self.call(task, to, Call::Backup(id, call(to))));
        self.step(task);
    }

    fn freeze(&mut self, id: BackupId) -> Answer {
        let (mut files, mut witnesses) = (VecDeque::new(), Vec::new());
        let mut add = |snapshot: Snapshot, keeper: &dyn Fn(SegmentId) -> Keeper| {
            files.extend(snapshot.segments.into_iter().map(|(id, extent)| (keeper(id), extent)));
            witnesses.push(Extent { file: snapshot.witness, len: 0 });
        };
        self.writer.iter_mut().for_each(|it| add(it.journal().freeze(), &Keeper::Catalog));
        for slot in self.store.lanes.durable_slots() {
            add(self.store.lanes[slot].journal.freeze(), &|segment| Keeper::Lane(slot, segment));
        }
        let chunks = self.store.streams.keep_files().into_iter();
        files.extend(chunks.map(|(id, file, extent)| (Keeper::Partition(id, file), extent)));

        let describe =
            |it: &Extent| BackupFile { shard: self.me, name: it.file.to_string(), len: it.len };
        let listed = files.iter().map(|(_, it)| it).chain(&witnesses).map(describe).collect();
        self.backups.parts.insert(id, Part { stage: Stage::Frozen, files, offset: 0 });
        Answer::BackupFiles(listed)
    }

    fn read_on(&mut self, caller: Caller, id: BackupId) -> Result<(), Refusal> {
        let part = self.backups.parts.get_mut(&id).expect("the caller has found it");
        let (_, extent) = part.files.front().ok_or_else(not_readable)?;
        let most_bytes = self.config.sizes.chunk_bytes.next_multiple_of(BLOCK_BYTES);
        let len = (extent.len - part.offset).min(most_bytes as u64) as usize;
        let read = Operation::Read { file: extent.file.clone(), offset: part.offset, len };
        part.stage = Stage::Reading(caller);
        self.backups.reads.push((id, read));
        Ok(())
    }

    /// Goes past `bytes`, and lets go of a file that they are the last of.
    fn advance_backup(&mut self, id: BackupId, bytes: Vec<u8>) -> Answer {
        let part = self.backups.parts.get_mut(&id).expect("the caller has found it");
        part.stage = Stage::Idle(self.now.monotonic_ms);
        part.offset += bytes.len() as u64;
        let is_read = |(_, it): &mut (_, Extent)| part.offset == it.len;
        if let Some((keeper, _)) = part.files.pop_front_if(is_read) {
            part.offset = 0;
            self.let_go(keeper);
        }
        Answer::Reply(reply(AdminReply::BackupBytes(bytes)))
    }

    fn end_backup(&mut self, id: BackupId) {
        let part = self.backups.parts.remove(&id).expect("the caller has found it");
        part.files.into_iter().for_each(|(keeper, _)| self.let_go(keeper));
    }

    fn let_go(&mut self, keeper: Keeper) {
        match keeper {
            Keeper::Catalog(segment) => {
                self.writer.as_mut().expect("it has listed the catalog").journal().let_go(segment)
            }
            Keeper::Lane(slot, segment) => self.store.lanes[slot].journal.let_go(segment),
            Keeper::Partition(id, file) => self.store.streams.let_go(id, file),
        }
    }
}

fn reply(reply: AdminReply) -> Reply {
    Reply::Admin(reply.into())
}

fn not_readable() -> Refusal {
    let seconds = Backup::PATIENCE_MS / 1000;
    let reason = format!("the backup has ended; one does if it is not read for {seconds} s");
    Refusal::new(RefusalKind::Precondition, reason)
}
