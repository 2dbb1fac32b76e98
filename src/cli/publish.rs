//! `publish` and `send`: one message, which counts once the broker has acknowledged it.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Read};
use std::os::unix::ffi::OsStringExt;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::json;
use trifurca_model::{DELAY_HEADER, Field, Header, Kind, Properties, limits};
use trifurca_mqtt::client::{self, Packet, Publish, QoS, Reason};

use super::client::Target;
use super::mqtt::{self, Connection, V5};
use super::{Exit, output};
use crate::units::parse_wait;

#[derive(Debug, Args)]
pub struct Message {
    /// The payload [default: all of standard input]
    #[arg(allow_negative_numbers = true)]
    payload: Option<OsString>,
    /// Add a header; repeatable
    #[arg(long = "header", value_name = "NAME=VALUE", value_parser = parse_header)]
    headers: Vec<(String, String)>,
    /// The key, which picks a stream's partition
    #[arg(long)]
    key: Option<String>,
    /// The payload's media type
    #[arg(long, value_name = "TYPE")]
    content_type: Option<String>,
    /// Its id, at which a replay can start
    #[arg(long, value_name = "ID")]
    message_id: Option<String>,
    /// Its priority in queues that have priorities
    #[arg(long, value_name = "0-255")]
    priority: Option<u8>,
    /// Hold it back in queues for this long, such as 500ms or 2h
    #[arg(long, value_name = "DURATION", value_parser = parse_wait)]
    delay: Option<u64>,
    /// How long it may wait in a queue
    #[arg(long, value_name = "DURATION", value_parser = parse_wait)]
    ttl: Option<u64>,
}

impl Message {
    pub fn publish(self, target: &Target, topic: &str, retain: bool) -> Result<()> {
        let matched = self.deliver(target, topic, retain)? != Reason::NO_MATCHING_SUBSCRIBERS;
        if !matched && !retain {
            output::note(format_args!("note: nothing matches {topic:?}"));
        }
        if target.json {
            output::json(&json!({ "topic": topic, "matched": matched }))?;
        }
        Ok(())
    }

    pub fn send(self, target: &Target, queue: &str) -> Result<()> {
        let reason = self.deliver(target, &mqtt::address(Kind::Queue, queue), false)?;
        if reason == Reason::NO_MATCHING_SUBSCRIBERS {
            return Err(Exit::NotFound.error(format_args!(
                "there is no queue {queue:?}; create it with `trifurca queue create`"
            )));
        }
        if target.json {
            output::json(&json!({ "queue": queue }))?;
        }
        Ok(())
    }

    /// Returns the reason code of a PUBACK that is no error.
    fn deliver(self, target: &Target, topic: &str, retain: bool) -> Result<Reason> {
        let properties = self.properties()?;
        let payload = self.payload.map_or_else(read_stdin, |text| Ok(text.into_vec()))?;
        let packet = Publish {
            topic: topic.as_bytes(),
            qos: QoS::AtLeastOnce,
            packet_id: 1,
            retain,
            properties: &properties,
            payload: &payload,
            ..Publish::default()
        };
        let mut connection = Connection::open(target, 1)?;
        connection.send(|out| client::publish(V5, &packet, out))?;
        loop {
            let answer = connection.receive(None).context("the message was not acknowledged")?;
            if let Some(Packet::PubAck(ack)) = answer {
                mqtt::check("the broker refused the message", ack.reason, ack.reason_string)?;
                return Ok(ack.reason);
            }
        }
    }

    fn properties(&self) -> Result<Vec<u8>> {
        let mut properties = Properties::default();
        let priority = self.priority.map(|priority| priority.to_string());
        for (field, value) in [
            (Field::Key, &self.key),
            (Field::ContentType, &self.content_type),
            (Field::MessageId, &self.message_id),
            (Field::Priority, &priority),
        ] {
            if let Some(value) = value {
                properties.set(field, value.as_bytes());
            }
        }
        for (name, value) in &self.headers {
            let (name, value) = (name.as_bytes().into(), Some(value.as_bytes().into()));
            properties.push_header(Header { name, value });
        }
        let mut encoded = Vec::new();
        trifurca_mqtt::metadata::encode(properties, &mut encoded);
        // MQTT's own expiry counts whole seconds, so the TTL goes as a header too.
        for (name, ms) in [(DELAY_HEADER, self.delay), (Field::ExpiryMs.header_name(), self.ttl)] {
            if let Some(ms) = ms {
                client::user_property(name, &ms.to_string(), &mut encoded)?;
            }
        }
        Ok(encoded)
    }
}

fn read_stdin() -> Result<Vec<u8>> {
    const MOST: usize = limits::MESSAGE_BYTES;
    if io::stdin().is_terminal() {
        output::note("type the payload, then Ctrl-D");
    }
    let mut payload = Vec::new();
    let read = io::stdin().take(MOST as u64 + 1).read_to_end(&mut payload);
    read.context("cannot read standard input")?;
    ensure!(payload.len() <= MOST, "the payload is over the limit of {MOST} bytes");
    Ok(payload)
}

fn parse_header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}
