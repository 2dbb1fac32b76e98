//! What an examination has found, for programs and in words.

use std::fmt;

use serde::Serialize;
use trifurca_model::{Role, Rules};

/// The state of a data directory, and what a repair would make of it.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// What is intact.
    pub totals: Totals,
    /// The last commits that a crash has torn. They were never acknowledged, and are no damage.
    pub torn: Vec<Spot>,
    /// Every place that is not as it was written.
    pub damage: Vec<Damage>,
    /// What that means to users.
    pub consequences: Vec<Consequence>,
    /// Why it cannot be repaired as it is.
    pub obstacles: Vec<String>,
}

/// How much has been read and found intact.
#[derive(Debug, Default, Serialize)]
pub struct Totals {
    /// Lanes, whatever their state.
    pub lanes: u64,
    /// Records in the catalog and the lanes.
    pub records: u64,
    /// Chunks that count.
    pub chunks: u64,
    /// Messages that wait in queues, sessions and shared subscriptions.
    pub messages: u64,
}

/// A place in a file.
#[derive(Debug, Serialize)]
pub struct Spot {
    /// Below the data directory.
    pub file: String,
    /// In bytes.
    pub offset: u64,
}

/// A place that is not as it was written.
#[derive(Debug, Serialize)]
pub struct Damage {
    /// Where it starts.
    #[serde(flatten)]
    pub at: Spot,
    /// How far it reaches, if that is known.
    pub bytes: Option<u64>,
    /// What is wrong there.
    pub problem: String,
    /// What the damaged bytes seem to have been.
    pub looks_like: Option<String>,
}

/// Something that users know by name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Subject {
    /// Its namespace's name.
    pub namespace: String,
    /// Such as `queue`, `stream`, `session` or `user`.
    pub kind: String,
    /// A session's is its client id.
    pub name: String,
}

/// The sorts of [`Consequence`], from the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// It is gone.
    Lost,
    /// It may be gone or out of date, and nothing that is left can tell.
    Uncertain,
    /// It may be delivered again.
    Repeated,
    /// The repair changes it, to save it or to be safe.
    Changed,
}

/// One thing that damage, once repaired, means to users. Its `Display` explains each.
#[derive(Debug, Serialize)]
#[serde(tag = "what", rename_all = "snake_case")]
pub enum Consequence {
    MessagesLost { of: Subject, messages: u64, is_upper_bound: bool },
    RecordsLost { of: Subject, partition: u32, first: u64, last: u64, may_be_trimmed: bool },
    SessionLost { namespace: String, subscriptions: usize },
    GroupLost { namespace: String, offsets: Vec<(String, u32, i64)> },
    BindingLost { of: Subject, exchange: String },
    EndUncertain { of: Subject, partition: u32, end: u64 },
    LaneUncertain { lane: u16, queues: Vec<Subject> },
    CatalogUncertain,
    UsersUncertain,
    MayRepeat { of: Subject, at_most: u64 },
    MayResend { at_most: u64 },
    Uncompacted { of: Subject, partition: u32 },
    Adopted { of: Subject, perhaps: Option<String> },
    Ended { of: Subject },
    ReplayEnded { of: Subject },
    UserLocked { of: Subject, role: Role, rules: Box<Rules> },
    UserAdopted { of: Subject },
    OwnerCreated { of: Subject },
    AnonymousDenied,
    Secured,
    AdminCreated { name: &'static str },
}

impl Report {
    /// Whether the broker can start on the directory and serve all of it.
    pub fn is_intact(&self) -> bool {
        self.damage.is_empty()
    }

    /// Adds damage, as part of the last if it goes on from there, as each chunk of a lost file does.
    pub(super) fn add(&mut self, found: trifurca_storage::Damage, looks_like: Option<String>) {
        let trifurca_storage::Damage { file, offset, bytes, problem } = found;
        if let Some(last) = self.damage.last_mut()
            && (&*last.at.file, &last.problem, &last.looks_like) == (&*file, &problem, &looks_like)
            && last.bytes.is_some_and(|len| last.at.offset + len == offset)
        {
            last.bytes = last.bytes.zip(bytes).map(|(before, more)| before + more);
            return;
        }
        let at = Spot { file: file.to_string(), offset };
        self.damage.push(Damage { at, bytes, problem, looks_like });
    }
}

impl Consequence {
    /// Its sort.
    pub fn effect(&self) -> Effect {
        match self {
            Self::MessagesLost { .. }
            | Self::RecordsLost { .. }
            | Self::SessionLost { .. }
            | Self::GroupLost { .. }
            | Self::BindingLost { .. } => Effect::Lost,
            Self::EndUncertain { .. }
            | Self::LaneUncertain { .. }
            | Self::CatalogUncertain
            | Self::UsersUncertain => Effect::Uncertain,
            Self::MayRepeat { .. } | Self::MayResend { .. } | Self::Uncompacted { .. } => {
                Effect::Repeated
            }
            Self::Adopted { .. }
            | Self::Ended { .. }
            | Self::ReplayEnded { .. }
            | Self::UserLocked { .. }
            | Self::UserAdopted { .. }
            | Self::OwnerCreated { .. }
            | Self::AnonymousDenied
            | Self::Secured
            | Self::AdminCreated { .. } => Effect::Changed,
        }
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Spot { file, offset } = &self.at;
        match self.bytes {
            Some(bytes) => write!(f, "{file} at byte {offset}, {bytes} bytes: {}", self.problem)?,
            None => write!(f, "{file} from byte {offset}: {}", self.problem)?,
        }
        self.looks_like.iter().try_for_each(|what| write!(f, "; it looks like {what}"))
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.kind, self.name)?;
        if self.kind == "namespace" { Ok(()) } else { write!(f, " in {:?}", self.namespace) }
    }
}
