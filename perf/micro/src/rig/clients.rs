//! MQTT clients at QoS 0 that cost almost nothing: one repeats some bytes, the other compares them.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use trifurca_mqtt::client::{self, Connect, Packet, Publish};
use trifurca_mqtt::{QoS, Version};

use crate::PAYLOAD_BYTES;

const VERSION: Version = Version::V311;

/// What a client says first.
pub fn greeting(client_id: &str, filter: Option<&str>) -> Result<Vec<u8>> {
    let terms = Connect { client_id, clean_start: true, ..Connect::default() };
    let mut bytes = Vec::new();
    client::connect(VERSION, &terms, &mut bytes)?;
    if let Some(filter) = filter {
        client::subscribe(VERSION, 1, &[(filter, QoS::AtMostOnce)], &mut bytes)?;
    }
    Ok(bytes)
}

/// Checks that the broker's answers to a greeting grant it.
pub fn check_welcome(mut bytes: &[u8]) -> Result<()> {
    while let Some((packet, size)) = client::decode(VERSION, bytes, usize::MAX)? {
        match packet {
            Packet::ConnAck(ack) if !ack.reason.is_error() => {}
            Packet::SubAck(ack) if !ack.reasons().any(|reason| reason.is_error()) => {}
            other => bail!("a greeting was answered with {other:?}"),
        }
        bytes = &bytes[size..];
    }
    Ok(())
}

/// Numbered publishes to one topic. A subscriber gets the very same bytes.
pub struct Burst(Vec<u8>);

impl Burst {
    pub fn new(topic: &str, messages: usize) -> Result<Self> {
        let mut bytes = Vec::new();
        for number in 0..messages {
            let payload = format!("{number:0PAYLOAD_BYTES$}");
            let (topic, payload) = (topic.as_bytes(), payload.as_bytes());
            client::publish(
                VERSION,
                &Publish { topic, payload, ..Publish::default() },
                &mut bytes,
            )?;
        }
        Ok(Self(bytes))
    }
}

pub struct Publisher {
    burst: Arc<Burst>,
    unsent_bursts: usize,
}

impl Publisher {
    pub fn new(burst: Arc<Burst>) -> Self {
        Self { burst, unsent_bursts: 0 }
    }

    pub fn order(&mut self, bursts: usize) {
        self.unsent_bursts += bursts;
    }

    pub fn is_done(&self) -> bool {
        self.unsent_bursts == 0
    }

    pub fn next_burst(&mut self) -> Option<&[u8]> {
        self.unsent_bursts = self.unsent_bursts.checked_sub(1)?;
        Some(&self.burst.0)
    }
}

pub struct Subscriber {
    burst: Arc<Burst>,
    expected_bytes: usize,
    received_bytes: usize,
}

impl Subscriber {
    pub fn new(burst: Arc<Burst>) -> Self {
        Self { burst, expected_bytes: 0, received_bytes: 0 }
    }

    pub fn order(&mut self, bursts: usize) {
        self.expected_bytes += bursts * self.burst.0.len();
    }

    pub fn is_done(&self) -> bool {
        self.received_bytes == self.expected_bytes
    }

    /// Checks that `bytes` are the next that were published.
    pub fn receive(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let next = &self.burst.0[self.received_bytes % self.burst.0.len()..];
            let (piece, rest) = bytes.split_at(bytes.len().min(next.len()));
            ensure!(next.starts_with(piece), "a message was lost, changed or overtaken");
            self.received_bytes += piece.len();
            bytes = rest;
        }
        ensure!(self.received_bytes <= self.expected_bytes, "more has arrived than was published");
        Ok(())
    }
}
