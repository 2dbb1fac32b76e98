//! Decoding the responses to [`Requests`](super::Requests), without copying.

use trifurca_model::{Found, Offset};

use super::requests::{CREATE_TOPICS_KEY, CREATE_TOPICS_VERSION};
use crate::batch::{self, Batch, BatchError, Producer};
use crate::codec::{self, Decoder, PREFIX_BYTES};
use crate::{DecodeError, ErrorCode};

/// The largest response that is waited for.
const RESPONSE_BYTES: usize = 256 * 1024 * 1024;

/// One response, to be decoded by the method named after its request.
#[derive(Clone, Copy, Debug)]
pub struct Response<'a> {
    /// That of its request.
    pub correlation_id: i32,
    body: &'a [u8],
}

/// The answer to Metadata.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cluster<'a> {
    /// The brokers that are up.
    pub brokers: Vec<Broker<'a>>,
    /// The topics asked for, in any order.
    pub topics: Vec<TopicInfo<'a>>,
}

/// A broker and its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Broker<'a> {
    /// What partitions name as their leader.
    pub node_id: i32,
    /// A host name or an IP address.
    pub host: &'a str,
    /// The TCP port.
    pub port: i32,
}

/// A topic in Metadata.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicInfo<'a> {
    /// The topic.
    pub name: &'a str,
    /// Its partitions, in any order. A topic that is being created may report an error at first.
    pub partitions: Result<Vec<PartitionInfo>, ErrorCode>,
}

/// A partition in Metadata.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PartitionInfo {
    /// The partition.
    pub index: u32,
    /// The node id of its leader.
    pub leader: Result<i32, ErrorCode>,
}

/// What a request did in one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PartitionResult<'a, T> {
    /// The topic.
    pub topic: &'a str,
    /// The partition.
    pub partition: u32,
    /// The result.
    pub result: Result<T, ErrorCode>,
    /// The broker's words for an error, which only Produce can have.
    pub message: Option<&'a str>,
}

/// What a fetch found in one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FetchedRecords<'a> {
    /// The high watermark.
    pub end_offset: Offset,
    /// Batches, of which the last may be cut short.
    pub bytes: &'a [u8],
}

impl<'a> FetchedRecords<'a> {
    /// The whole batches.
    pub fn batches(self) -> impl Iterator<Item = Result<Batch<'a>, BatchError>> {
        batch::split(self.bytes)
    }
}

type Results<'a, T> = Result<Vec<PartitionResult<'a, T>>, DecodeError>;

impl<'a> Response<'a> {
    /// The first response in `input` and how many bytes it takes, once all of it is there.
    pub fn split_first(input: &'a [u8]) -> Result<Option<(Self, usize)>, DecodeError> {
        let Some(frame) = codec::first_frame(input, RESPONSE_BYTES)? else { return Ok(None) };
        let (&id, body) = frame.split_first_chunk().ok_or(DecodeError::Truncated)?;
        let response = Self { correlation_id: i32::from_be_bytes(id), body };
        Ok(Some((response, PREFIX_BYTES + frame.len())))
    }

    /// The brokers and topics.
    pub fn metadata(self) -> Result<Cluster<'a>, DecodeError> {
        let mut body = self.after_throttle_time()?;
        let brokers = list(&mut body, |body| {
            let broker = Broker { node_id: body.i32()?, host: body.string()?, port: body.i32()? };
            let _rack = body.raw_string()?;
            Ok(broker)
        })?;
        let _cluster_id = body.raw_string()?;
        let _controller = body.i32()?;
        let topics = list(&mut body, |body| {
            let (code, name, _internal) = (body.error_code()?, body.string()?, body.bool()?);
            let partitions = list(body, |body| {
                let (code, index, leader) = (body.error_code()?, body.i32()?, body.i32()?);
                let _leader_epoch = body.i32()?;
                for _replicas_in_sync_and_offline in 0..3 {
                    body.skip_array(size_of::<i32>())?;
                }
                Ok(PartitionInfo { index: index.cast_unsigned(), leader: code.or_value(leader) })
            })?;
            let _authorized_operations = body.i32()?;
            Ok(TopicInfo { name, partitions: code.or_value(partitions) })
        })?;
        Ok(Cluster { brokers, topics })
    }

    /// From the answer to ApiVersions: whether the broker serves
    /// [`create_topic`](super::Requests::create_topic).
    pub fn offers_create_topic(self) -> Result<bool, DecodeError> {
        let mut body = self.decoder();
        let _code = body.error_code()?;
        let apis = list(&mut body, |body| Ok((body.i16()?, body.i16()?..=body.i16()?)))?;
        Ok(apis.iter().any(|(key, versions)| {
            *key == CREATE_TOPICS_KEY && versions.contains(&CREATE_TOPICS_VERSION)
        }))
    }

    /// Whether the broker takes the mechanism.
    pub fn sasl_handshake(self) -> Result<ErrorCode, DecodeError> {
        self.decoder().error_code()
    }

    /// The login's code, and the broker's words for it.
    pub fn sasl_authenticate(self) -> Result<(ErrorCode, Option<&'a str>), DecodeError> {
        let mut body = self.decoder();
        Ok((body.error_code()?, body.nullable_string()?))
    }

    /// The topic's code, and the broker's words for it.
    pub fn create_topic(self) -> Result<(ErrorCode, Option<&'a str>), DecodeError> {
        let mut body = self.after_throttle_time()?;
        let (_topics, _name) = (body.array()?, body.string()?);
        Ok((body.error_code()?, body.nullable_string()?))
    }

    /// The new producer, at sequence number 0.
    pub fn init_producer_id(self) -> Result<Result<Producer, ErrorCode>, DecodeError> {
        let mut body = self.after_throttle_time()?;
        let code = body.error_code()?;
        Ok(code.or_value(Producer { id: body.i64()?, epoch: body.i16()?, base_sequence: 0 }))
    }

    /// The offset of each partition's batch.
    pub fn produce(self) -> Results<'a, Offset> {
        partitions(&mut self.decoder(), |body| {
            let offset = Offset(body.i64()?.cast_unsigned());
            let (_append_time, _start_offset) = (body.i64()?, body.i64()?);
            list(body, |record_error| record_error.i32().and(record_error.raw_string()))?;
            Ok((offset, body.nullable_string()?))
        })
    }

    /// Each partition's records.
    pub fn fetch(
        self,
    ) -> Result<Result<Vec<PartitionResult<'a, FetchedRecords<'a>>>, ErrorCode>, DecodeError> {
        let mut body = self.after_throttle_time()?;
        let (code, _session_id) = (body.error_code()?, body.i32()?);
        let results = partitions(&mut body, |body| {
            let end_offset = Offset(body.i64()?.cast_unsigned());
            let (_last_stable_offset, _start_offset) = (body.i64()?, body.i64()?);
            body.skip_array(2 * size_of::<i64>())?; // aborted transactions
            let _preferred_replica = body.i32()?;
            Ok((FetchedRecords { end_offset, bytes: body.bytes()? }, None))
        })?;
        Ok(code.or_value(results))
    }

    /// Where each look-up led; `None` if no record is as late as the time asked for.
    pub fn list_offsets(self) -> Results<'a, Option<Found>> {
        partitions(&mut self.after_throttle_time()?, |body| {
            let timestamp_ms = Some(body.i64()?).filter(|&timestamp_ms| timestamp_ms >= 0);
            let offset = u64::try_from(body.i64()?).ok().map(Offset);
            let _leader_epoch = body.i32()?;
            Ok((offset.map(|offset| Found { offset, timestamp_ms }), None))
        })
    }

    fn decoder(self) -> Decoder<'a> {
        // The size of the frame is bound enough for what a client itself asked for.
        Decoder::new(self.body, usize::MAX)
    }

    fn after_throttle_time(self) -> Result<Decoder<'a>, DecodeError> {
        let mut body = self.decoder();
        body.i32()?;
        Ok(body)
    }
}

fn list<'a, T>(
    body: &mut Decoder<'a>,
    mut item: impl FnMut(&mut Decoder<'a>) -> Result<T, DecodeError>,
) -> Result<Vec<T>, DecodeError> {
    (0..body.array()?).map(|_| item(body)).collect()
}

/// Reads topics and their partitions. `fields` reads what follows a partition's error code.
fn partitions<'a, T>(
    body: &mut Decoder<'a>,
    fields: impl Fn(&mut Decoder<'a>) -> Result<(T, Option<&'a str>), DecodeError>,
) -> Results<'a, T> {
    let mut results = Vec::new();
    for _ in 0..body.array()? {
        let topic = body.string()?;
        for _ in 0..body.array()? {
            let (partition, code) = (body.i32()?.cast_unsigned(), body.error_code()?);
            let (value, message) = fields(body)?;
            let result = code.or_value(value);
            results.push(PartitionResult { topic, partition, result, message });
        }
    }
    Ok(results)
}
