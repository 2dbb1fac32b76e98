//! An engine in memory, which drives a session as the real one does.

use std::collections::{BTreeMap, VecDeque};

use trifurca_kafka::batch::{self, Batch};
use trifurca_model::{
    Append, Appended, Command, Definition, Description, Fetched, Found, LogError, Login, Offset,
    PartitionName, Receipt, Refusal, RefusalKind, Reply, Request, Scratch, SeekTo, Session as _,
    Stats, StreamSettings, StreamSummary, Violation,
};

use crate::group;

/// Streams of one partition each, as their batches.
#[derive(Default)]
pub struct Engine {
    pub streams: BTreeMap<String, Vec<Vec<u8>>>,
    /// The answers to the next logins. After those it is an open broker.
    pub verdicts: VecDeque<Result<Reply, Refusal>>,
    pub logins: Vec<Login>,
    pub denies_all: bool,
}

fn view(bytes: &[u8]) -> Batch<'_> {
    Batch::split_first(bytes).unwrap().0
}

fn end(log: &[Vec<u8>]) -> Offset {
    log.last().map_or(Offset(0), |batch| view(batch).next_offset())
}

impl Engine {
    fn log(&mut self, stream: &str, index: u32) -> Result<&mut Vec<Vec<u8>>, LogError> {
        self.streams.get_mut(stream).filter(|_| index == 0).ok_or(LogError::UnknownPartition)
    }

    fn append(&mut self, append: &Append<'_>) -> Result<Appended, LogError> {
        let log = self.log(append.stream, append.partition)?;
        let (mut bytes, offset) = (append.batch.to_vec(), end(log));
        batch::set_base_offset(&mut bytes, offset);
        log.push(bytes);
        Ok(Appended { offset, ..Appended::default() })
    }

    fn find(&mut self, name: String, create: bool) -> StreamSummary {
        if create {
            self.streams.entry(name.clone()).or_default();
        }
        let missing = Refusal::new(RefusalKind::NotFound, "no such stream");
        StreamSummary { partitions: self.streams.get(&name).map(|_| 1).ok_or(missing), name }
    }

    fn fetch(&mut self, from: &PartitionName, offset: Offset) -> Result<Fetched, LogError> {
        let log = self.log(&from.stream, from.index)?;
        if offset > end(log) {
            return Err(LogError::OffsetOutOfRange);
        }
        let first = log.partition_point(|batch| view(batch).next_offset() <= offset);
        Ok(Fetched {
            start_offset: Offset(0),
            end_offset: end(log),
            batches: log[first..].concat(),
        })
    }

    fn seek(&mut self, at: &PartitionName, to: SeekTo) -> Result<Option<Found>, LogError> {
        let log = self.log(&at.stream, at.index)?;
        Ok(match to {
            SeekTo::Start => Some(Found { offset: Offset(0), timestamp_ms: None }),
            SeekTo::End => Some(Found { offset: end(log), timestamp_ms: None }),
            SeekTo::LatestTime => None,
            SeekTo::Time(time_ms) => log.iter().find_map(|batch| {
                let mut inflated = Vec::new();
                let mut records = view(batch).records(&mut inflated).unwrap().flatten();
                let record = records.find(|record| record.timestamp_ms >= time_ms)?;
                Some(Found { offset: record.offset, timestamp_ms: Some(record.timestamp_ms) })
            }),
        })
    }

    fn describe(&self, name: &str) -> Result<Description, Refusal> {
        self.streams.get(name).ok_or(Refusal::new(RefusalKind::NotFound, "no such stream"))?;
        let definition = Definition::new(name, StreamSettings::default());
        Ok(Description { definition, stats: Stats::Stream(vec![Default::default()]) })
    }

    /// Administrators' changes are agreed to, and not made.
    fn answer(&mut self, request: Request) -> Result<Reply, Refusal> {
        Ok(match request {
            Request::Login(login) => {
                self.logins.push(login);
                self.verdicts.pop_front().unwrap_or(Ok(Reply::Done))?
            }
            _ if self.denies_all => Err(Refusal::new(RefusalKind::Denied, "no"))?,
            Request::AlterStream { .. } | Request::Delete { .. } => Reply::Done,
            Request::Create(..) => Err(Refusal::new(RefusalKind::AlreadyExists, "it exists"))?,
            Request::Show(_, name) => Reply::Destination(self.describe(&name)?),
            Request::List(_) => Reply::Destinations(vec![self.describe("t")?]),
            Request::Trim(trims) => {
                let start = |offset| Found { offset, timestamp_ms: None };
                Reply::Found(trims.into_iter().map(|(_, before)| Ok(before.map(start))).collect())
            }
            Request::Group(request) => Reply::Group(group::answer(request)),
            Request::NewProducerId => Reply::ProducerId(7),
            Request::FindStreams { names, create } => {
                let names = names.unwrap_or_else(|| self.streams.keys().cloned().collect());
                Reply::Streams(
                    names.into_iter().map(|name| self.find(name, create.is_some())).collect(),
                )
            }
            Request::Fetch(fetch) => Reply::Fetched(
                fetch.parts.iter().map(|part| self.fetch(&part.partition, part.offset)).collect(),
            ),
            Request::Seek(seeks) => {
                Reply::Found(seeks.iter().map(|(at, to)| self.seek(at, *to)).collect())
            }
            other => panic!("a Kafka session asked {other:?}"),
        })
    }
}

/// A session with its buffers, and what it has told the engine.
pub struct Connection {
    pub session: trifurca_kafka::Session,
    pub input: Vec<u8>,
    pub output: Vec<u8>,
    pub warnings: Vec<String>,
    /// Results of appends that the session has not been given yet.
    pub unsynced: Vec<(Receipt, Result<Appended, LogError>)>,
    pub logged_in: bool,
}

impl Connection {
    pub fn new(address: &str) -> Self {
        Self {
            session: trifurca_kafka::Session::new(
                Default::default(),
                address.parse().unwrap(),
                "127.0.0.1:50000".parse().unwrap(),
            ),
            input: Vec::new(),
            output: Vec::new(),
            warnings: Vec::new(),
            unsynced: Vec::new(),
            logged_in: false,
        }
    }

    /// Feeds the session until it rests.
    pub fn feed(&mut self, engine: &mut Engine, bytes: &[u8]) -> Result<(), Violation> {
        self.input.extend_from_slice(bytes);
        let mut scratch = Scratch::default();
        loop {
            let step = self.session.receive(&self.input, &mut scratch, &mut self.output)?;
            match step.command {
                None if step.consumed == 0 => return Ok(()),
                None => {}
                Some(Command::Warn(line)) => self.warnings.push(line),
                Some(Command::Request(request)) => {
                    let is_login = matches!(*request, Request::Login(_));
                    assert_ne!(is_login, self.logged_in, "one login, before all else");
                    let reply = engine.answer(*request);
                    self.logged_in |= matches!(reply, Ok(Reply::Done | Reply::Admitted { .. }));
                    self.session.reply(reply, &mut self.output)?;
                }
                Some(Command::Append(appends)) => {
                    assert!(self.logged_in);
                    for append in appends {
                        let result = engine.append(&append);
                        self.unsynced.extend(append.receipt.map(|receipt| (receipt, result)));
                    }
                }
                Some(other) => panic!("a Kafka session commanded {other:?}"),
            }
            self.input.drain(..step.consumed);
        }
    }

    /// Reports the appends, the latest first, and takes the output.
    pub fn sync(&mut self) -> Vec<u8> {
        while let Some((receipt, result)) = self.unsynced.pop() {
            self.session.appended(receipt, result, &mut self.output);
        }
        std::mem::take(&mut self.output)
    }
}
