//! Ending a run with a backup, from which the next broker starts.
//!
//! The story's clients hear nothing after the cut, so to them it is a power cut, and the story's own
//! rules judge the copy. While it is read, the broker does its best to lose what the copy needs.

use trifurca_model::{
    AdminReply, AdminRequest, Backup, BackupFile, BackupId, BackupStep, Guarantee, Kind, Message,
    QueueSettings, Refusal, Reply, Request, Topic,
};
use trifurca_storage::sim::SimDisk;
use trifurca_storage::{BlockingDisk, Operation};

use crate::Outcome;
use crate::stage::{Stage, Story, delete};
use crate::tally::Case;
use crate::world::SIZES;

const FILLER: &str = "filler";

/// Takes a backup under the story's traffic. There is a copy unless its client has given up.
pub fn take(stage: &mut Stage, story: &mut impl Story) -> Outcome<Option<SimDisk>> {
    // One shard hears of it late, and goes on meanwhile with the others, which have made their cut.
    let late_steps = stage.rng.u32(1..300);
    let ticket = stage.world.ask_slowly(request(BackupStep::Begin), late_steps);
    while stage.world.clogged_steps() > 1 {
        stage.beat(story)?;
    }
    // A client that waits for an answer in the middle of its move has heard of things after the cut.
    let has_heard_too_much = stage.world.has_outlasted_clog();
    let AdminReply::Backup(backup) = admin_reply(stage.world.answer_to(ticket)?)? else {
        unreachable!()
    };
    if has_heard_too_much {
        step(stage, BackupStep::End(backup.id))??;
        return Ok(None);
    }

    let mut copy = SimDisk::new(stage.rng.u64(..));
    let wreck_at = stage.rng.usize(..backup.files.len());
    for (index, file) in backup.files.iter().enumerate() {
        if index == wreck_at {
            if file.len > 0 && stage.one_in(8) {
                return give_up(stage, backup.id, file).map(|()| None);
            }
            wreck(stage)?;
        }
        read(stage, backup.id, file, &mut copy)?;
    }
    step(stage, BackupStep::End(backup.id))??;
    stage.settle()?;
    ensure!(stage.world.used_bytes("streams") == 0, "a deleted stream's files are still kept");
    stage.world.note(Case::Backup);
    Ok(Some(copy))
}

fn read(stage: &mut Stage, id: BackupId, file: &BackupFile, copy: &mut SimDisk) -> Outcome {
    let mut data = Vec::new();
    while (data.len() as u64) < file.len {
        let AdminReply::BackupBytes(bytes) = step(stage, BackupStep::Read(id, file.shard))?? else {
            unreachable!()
        };
        data.extend(bytes);
    }
    ensure!(data.len() as u64 == file.len, "{file:?} has come as {} bytes", data.len());
    let (file, padded_len) = (file.name.as_str().into(), data.len());
    copy.run(Operation::Create(std::sync::Arc::clone(&file)))?;
    copy.run(Operation::Write { file, offset: 0, data: data.into(), padded_len, sync: true })?;
    Ok(())
}

/// Deletes every destination, and writes enough to recycle the segments that this frees.
fn wreck(stage: &mut Stage) -> Outcome {
    stage.world.set_shortage(None);
    for kind in [Kind::Queue, Kind::Stream, Kind::ReplayLog] {
        for found in stage.list(kind)? {
            // It may be exclusive, or have just deleted itself.
            let _ = stage.world.admin(delete(kind, &found.definition.name))?;
        }
    }
    let payload = vec![0; SIZES.segment_bytes as usize / 2];
    let (topic, guarantee) = (Topic::parse(FILLER.as_bytes())?, Guarantee::AtLeastOnce);
    let message = Message { payload: Some(&payload), guarantee, ..Message::empty(topic) };
    for _ in 0..4 {
        stage.create(FILLER, QueueSettings::default(), &[FILLER])?;
        for _ in 0..3 {
            let publish = AdminRequest::Publish { message: (&message).into(), user: None };
            stage.world.admin(Request::Admin(publish.into()))??;
        }
        stage.world.admin(delete(Kind::Queue, FILLER))??;
    }
    Ok(())
}

/// The client stalls, or hangs up during a read.
fn give_up(stage: &mut Stage, id: BackupId, file: &BackupFile) -> Outcome {
    let read = BackupStep::Read(id, file.shard);
    if stage.rng.bool() {
        let ticket = stage.world.ask(request(read));
        step(stage, BackupStep::End(id))??;
        let _ = stage.world.answer_to(ticket)?;
    } else {
        stage.world.pass_time(Backup::PATIENCE_MS + 1);
        // A shard's timers come after its mail, so it takes two turns.
        (0..2).try_for_each(|_| stage.world.admin(Request::Status).map(drop))?;
    }
    ensure!(step(stage, read)?.is_err(), "the backup has not ended");
    stage.world.note(Case::BackupGivenUp);
    Ok(())
}

fn step(stage: &mut Stage, step: BackupStep) -> Outcome<Result<AdminReply, Refusal>> {
    Ok(admin_reply(stage.world.admin(request(step))?))
}

fn request(step: BackupStep) -> Request {
    Request::Admin(AdminRequest::Backup(step).into())
}

fn admin_reply(answer: Result<Reply, Refusal>) -> Result<AdminReply, Refusal> {
    let Reply::Admin(reply) = answer? else { unreachable!() };
    Ok(*reply)
}
