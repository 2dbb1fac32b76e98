//! A Kafka connection to the broker, and the look-ups that a reader makes on it.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use trifurca_kafka::ErrorCode;
use trifurca_kafka::client::{Requests, Response, SeekIn};
use trifurca_model::{Offset, SeekTo};

use crate::cli::Exit;
use crate::cli::client::{Frames, Target};

pub struct Connection<'a> {
    target: &'a Target,
    frames: Frames<'a>,
    requests: Requests,
}

impl<'a> Connection<'a> {
    /// Connects, and logs in if there is a user or a namespace to name.
    pub fn open(target: &'a Target) -> Result<Self> {
        target.check_namespace()?;
        let (frames, requests) = (Frames::open(target)?, Requests::new("trifurca"));
        let mut connection = Self { target, frames, requests };
        if let Some(user) = target.login_name() {
            connection
                .log_in(&user)
                .with_context(|| format!("cannot log in to {}", target.origin))?;
        }
        Ok(connection)
    }

    fn log_in(&mut self, user: &str) -> Result<()> {
        let target = self.target;
        self.ask(Requests::sasl_handshake)?.sasl_handshake()?.or_value(())?;
        let password = target.password.as_ref().map_or(&[][..], |password| &password.0);
        let response = self.ask(|requests, out| requests.sasl_plain(user, password, out))?;
        let (code, text) = response.sasl_authenticate()?;
        let why = text.map_or_else(|| code.to_string(), str::to_owned);
        match code {
            ErrorCode::NONE => Ok(()),
            ErrorCode::SASL_AUTHENTICATION_FAILED => Err(target.bad_login(why)),
            _ => Err(Exit::Denied.error(why)),
        }
    }

    pub fn send(&mut self, encode: impl FnOnce(&mut Requests, &mut Vec<u8>) -> i32) -> Result<()> {
        let mut out = Vec::new();
        encode(&mut self.requests, &mut out);
        self.frames.send(&out)
    }

    pub fn receive(&mut self, deadline: Option<Instant>) -> Result<Option<Response<'_>>> {
        let size = |input: &[u8]| Ok(Response::split_first(input)?.map(|(_, size)| size));
        let Some(frame) = self.frames.next(deadline, size)? else { return Ok(None) };
        Ok(Response::split_first(frame)?.map(|(response, _)| response))
    }

    fn ask(
        &mut self,
        encode: impl FnOnce(&mut Requests, &mut Vec<u8>) -> i32,
    ) -> Result<Response<'_>> {
        self.send(encode)?;
        Ok(self.receive(None)?.expect("only a deadline ends the wait without a response"))
    }

    /// How many partitions `topic` has, if it exists.
    pub fn partitions(&mut self, topic: &str) -> Result<Option<u32>> {
        let target = self.target;
        let response = self.ask(|requests, out| requests.metadata(Some(&[topic]), false, out))?;
        match response.metadata()?.topics.pop().map(|info| info.partitions) {
            Some(Ok(partitions)) => Ok(Some(partitions.len() as u32)),
            None | Some(Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)) => Ok(None),
            // Without SASL, this is also how a broker asks for a login.
            Some(Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED)) if target.login_name().is_none() => {
                Err(target.bad_login(format_args!("the broker denies access to stream {topic:?}")))
            }
            Some(Err(code)) => Err(code).context(format!("cannot look up stream {topic:?}")),
        }
    }

    /// Where `to` leads in each of `partitions`; `None` for a time that is after all its records.
    pub fn seek(
        &mut self,
        topic: &str,
        partitions: &[u32],
        to: SeekTo,
    ) -> Result<Vec<Option<Offset>>> {
        let parts: Vec<_> =
            partitions.iter().map(|&partition| SeekIn { topic, partition, to }).collect();
        let answers =
            self.ask(|requests, out| requests.list_offsets(&parts, out))?.list_offsets()?;
        let context = || format!("cannot find the offsets of stream {topic:?}");
        ensure!(answers.iter().map(|it| &it.partition).eq(partitions), context());
        let offsets = answers.iter().map(|it| it.result.map(|found| found.map(|it| it.offset)));
        offsets.collect::<Result<_, _>>().with_context(context)
    }

    /// As [`seek`](Self::seek), to the start or the end, which every partition has.
    pub fn bounds(&mut self, topic: &str, partitions: &[u32], to: SeekTo) -> Result<Vec<Offset>> {
        let found: Option<_> = self.seek(topic, partitions, to)?.into_iter().collect();
        found.with_context(|| format!("a partition of stream {topic:?} has no start or end"))
    }
}
