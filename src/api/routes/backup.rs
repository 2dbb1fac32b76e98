//! A copy of the data directory, as a tar archive that is read from the shards as it is sent.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::http::header::{CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use tar::{EntryType, Header};
use trifurca_engine::offline::{FORMAT_FILE, UNFINISHED_BACKUP, format_line};
use trifurca_model::{
    AdminReply, AdminRequest, Backup, BackupId, BackupStep, DEFAULT_NAMESPACE, ShardId,
};

use crate::api::access::Need;
use crate::api::engine::Engine;
use crate::api::error::Error;
use crate::api::openapi::{Draft, Output};
use crate::api::server::Visitor;
use crate::api::table::Table;
use crate::clock;
use crate::serve::SALT_KEY_FILE;

const MEDIA_TYPE: &str = "application/x-tar";
const TAR_BLOCK_BYTES: usize = 512;

pub fn add(table: &mut Table) {
    let summary = "Give a consistent copy of the data directory, with the hashes of all passwords";
    table.post("/api/v1/backup", Need::BrokerAdmin, summary, back_up);
}

#[derive(Debug)]
enum Piece {
    Bytes(Vec<u8>),
    /// This much of what a shard reads next.
    Stored(ShardId, u64),
}

/// What is still to be sent. Dropping it ends the backup.
#[derive(Debug)]
struct Archive {
    engine: Engine,
    visitor: Arc<Visitor>,
    id: BackupId,
    time_s: u64,
    pieces: VecDeque<Piece>,
}

async fn back_up(
    State(engine): State<Engine>,
    Extension(visitor): Extension<Arc<Visitor>>,
) -> Result<Archive, Error> {
    let salt_key = std::fs::read(engine.data_dir.join(SALT_KEY_FILE)).map_err(|error| {
        Error::unavailable(format!("the broker cannot read {SALT_KEY_FILE}: {error}"))
    })?;
    let Backup { id, files } = match take_step(&engine, BackupStep::Begin).await? {
        AdminReply::Backup(backup) => backup,
        other => unreachable!("{other:?} does not begin a backup"),
    };
    let time_s = clock::now_ms() / 1000;
    let mut archive = Archive { engine, visitor, id, time_s, pieces: VecDeque::new() };

    archive.add_header(".", EntryType::Directory, 0o700, 0);
    // The last entry replaces this, so no broker starts from an archive that was cut short.
    archive.add_file(FORMAT_FILE, Piece::Bytes(UNFINISHED_BACKUP.into()));
    archive.add_file(SALT_KEY_FILE, Piece::Bytes(salt_key));
    files.iter().for_each(|it| archive.add_file(&it.name, Piece::Stored(it.shard, it.len)));
    archive.add_file(FORMAT_FILE, Piece::Bytes(format_line().into()));
    archive.pieces.push_back(Piece::Bytes(vec![0; 2 * TAR_BLOCK_BYTES]));
    Ok(archive)
}

async fn take_step(engine: &Engine, step: BackupStep) -> Result<AdminReply, Error> {
    engine.administer(DEFAULT_NAMESPACE, AdminRequest::Backup(step)).await
}

impl Piece {
    fn len(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Stored(_, len) => *len,
        }
    }
}

impl Archive {
    fn add_file(&mut self, name: &str, contents: Piece) {
        let len = contents.len();
        self.add_header(name, EntryType::Regular, 0o600, len);
        self.pieces.extend((len > 0).then_some(contents));
        let padding = (len.next_multiple_of(TAR_BLOCK_BYTES as u64) - len) as usize;
        self.pieces.extend((padding > 0).then(|| Piece::Bytes(vec![0; padding])));
    }

    fn add_header(&mut self, name: &str, kind: EntryType, mode: u32, len: u64) {
        let mut header = Header::new_ustar();
        header.set_path(name).expect("the names in a data directory are short");
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_uid(rustix::process::getuid().as_raw().into());
        header.set_gid(rustix::process::getgid().as_raw().into());
        header.set_size(len);
        header.set_mtime(self.time_s);
        header.set_cksum();
        self.pieces.push_back(Piece::Bytes(header.as_bytes().into()));
    }

    async fn next(&mut self) -> Result<Option<Vec<u8>>, Error> {
        self.visitor.note_progress();
        let (shard, len) = match self.pieces.pop_front() {
            None => return Ok(None),
            Some(Piece::Bytes(bytes)) => return Ok(Some(bytes)),
            Some(Piece::Stored(shard, len)) => (shard, len),
        };
        let bytes = match take_step(&self.engine, BackupStep::Read(self.id, shard)).await? {
            AdminReply::BackupBytes(bytes) => bytes,
            other => unreachable!("{other:?} is not part of a file"),
        };
        if let rest @ 1.. = len - bytes.len() as u64 {
            self.pieces.push_front(Piece::Stored(shard, rest));
        }
        Ok(Some(bytes))
    }
}

impl Drop for Archive {
    fn drop(&mut self) {
        let (engine, id) = (self.engine.clone(), self.id);
        // If this fails, the shards lose patience by themselves.
        tokio::spawn(async move { take_step(&engine, BackupStep::End(id)).await });
    }
}

impl IntoResponse for Archive {
    fn into_response(self) -> Response {
        let len: u64 = self.pieces.iter().map(Piece::len).sum();
        let body = stream::try_unfold(self, async |mut archive| match archive.next().await {
            Ok(bytes) => Ok(bytes.map(|bytes| (bytes, archive))),
            Err(error) => {
                let (address, reason) = (archive.visitor.address, error.into_message());
                tracing::warn!("the backup for {address} is cut short: {reason}");
                Err(io::Error::other(reason))
            }
        });
        let headers = [(CONTENT_TYPE, MEDIA_TYPE), (CACHE_CONTROL, "no-store")];
        (headers, [(CONTENT_LENGTH, len)], Body::from_stream(body)).into_response()
    }
}

impl Output for Archive {
    fn describe(draft: &mut Draft<'_>) {
        draft.answer(200, MEDIA_TYPE, serde_json::json!({}));
    }
}
