//! The user properties of a SUBSCRIBE that say how its queues and streams are consumed.

use trifurca_model::{Kind, ReadTerms, ReplayStart, Source, StreamStart};

use crate::codec::property::{self, Place, Value};
use crate::codec::{Error, Reason, quote};

/// Starts a replay into each queue first. Its value is a [`ReplayStart`].
pub const REPLAY_FROM: &str = "replay-from";

/// The stream that is replayed, in place of the replay log.
pub const REPLAY_STREAM: &str = "replay-stream";

/// The consumer's priority, an integer.
pub const PRIORITY: &str = "priority";

/// Where each stream is read from, as a [`StreamStart`]. On a delivery it is the record's offset.
pub const STREAM_OFFSET: &str = "stream-offset";

/// The one partition of each stream to read. On a delivery it is the record's partition.
pub const STREAM_PARTITION: &str = "stream-partition";

/// A fault quotes the client, and is copied for each filter that it fails.
const FAULT_BYTES: usize = 512;

#[derive(Debug, Default)]
pub(crate) struct Terms {
    pub replay_from: Option<ReplayStart>,
    pub replay_stream: Option<String>,
    priority: i32,
    reading: ReadTerms,
    /// What is wrong with one of those for queues.
    fault: Option<String>,
    /// Likewise for streams.
    stream_fault: Option<String>,
}

impl Terms {
    /// Reads a SUBSCRIBE's checked properties. Other user properties are the client's own affair.
    pub fn read(properties: &[u8]) -> Self {
        let mut terms = Self::default();
        for property in property::read(properties, Place::SUBSCRIBE).flatten() {
            if let Value::Pair(name, value) = property.value
                && let Err(fault) = terms.set(name, value)
            {
                let is_for_streams = matches!(name, STREAM_OFFSET | STREAM_PARTITION);
                let slot = if is_for_streams { &mut terms.stream_fault } else { &mut terms.fault };
                let fault = &fault[..fault.floor_char_boundary(FAULT_BYTES)];
                *slot = Some(format!("the user property {name} is wrong: {fault}"));
            }
        }
        if terms.replay_stream.is_some() && terms.replay_from.is_none() {
            terms.fault.get_or_insert_with(|| format!("{REPLAY_STREAM} needs {REPLAY_FROM}"));
        }
        terms
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        match name {
            REPLAY_FROM => {
                self.replay_from = Some(value.parse::<ReplayStart>().map_err(|it| it.reason)?);
            }
            REPLAY_STREAM => {
                Kind::Stream.check_name(value).map_err(|refusal| refusal.reason)?;
                self.replay_stream = Some(value.to_owned());
            }
            PRIORITY => {
                let fault = |_| format!("{} is not a 32-bit integer", quote(value));
                self.priority = value.parse().map_err(fault)?;
            }
            STREAM_OFFSET => {
                self.reading.start = Some(value.parse::<StreamStart>().map_err(|it| it.reason)?);
            }
            STREAM_PARTITION => {
                let fault = |_| format!("{} is not a partition's number", quote(value));
                self.reading.partition = Some(value.parse().map_err(fault)?);
            }
            _ => {}
        }
        Ok(())
    }

    /// What a subscription asks of `source`. A `start` in its address goes before the property.
    pub fn reading_for(
        &self,
        source: &Source,
        start: Option<StreamStart>,
    ) -> Result<ReadTerms, Error> {
        match (source, &self.stream_fault) {
            (Source::Stream(_), None) => {
                Ok(ReadTerms { start: start.or(self.reading.start), ..self.reading.clone() })
            }
            (Source::Stream(_), Some(fault)) => {
                Err(Error::new(Reason::IMPLEMENTATION_SPECIFIC, fault.clone()))
            }
            _ => Ok(ReadTerms::default()),
        }
    }

    /// The priority of a subscription to `source`, if it can be made on these terms.
    pub fn priority_for(&self, source: &Source) -> Result<i32, Error> {
        let text = match (source, &self.fault) {
            (Source::Queue(_), None) => return Ok(self.priority),
            (Source::Queue(_), Some(fault)) => fault.clone(),
            _ if self.replay_from.is_none() => return Ok(0),
            _ => format!("{REPLAY_FROM} needs a queue; subscribe to $queue/NAME/FILTER"),
        };
        Err(Error::new(Reason::IMPLEMENTATION_SPECIFIC, text))
    }
}
