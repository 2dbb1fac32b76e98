//! A connection that consumes its queues, all on one channel.

use anyhow::Result;
use trifurca_amqp::client::{self, Event, Method};

use super::{CHANNEL, each_frame, unexpected};
use crate::load::{Deliveries, STAMP_BYTES};
use crate::protocol::{Connection, Consuming};
use crate::target::Protocol;

#[derive(Default)]
pub struct Consumer {
    acks: bool,
    /// What it says when it is first driven.
    opening: Vec<u8>,
    /// The latest whole delivery that has not been acknowledged.
    unacknowledged: Option<u64>,
    /// The delivery that is arriving.
    tag: u64,
    body_bytes: usize,
    arrived_bytes: usize,
    head: [u8; STAMP_BYTES],
}

impl Consumer {
    pub fn new(acks: bool, opening: Vec<u8>) -> Self {
        Self { acks, opening, ..Self::default() }
    }

    /// A message counts as received when its last body frame is.
    #[inline]
    fn body(&mut self, part: &[u8], deliveries: &mut Deliveries<'_>) -> Result<()> {
        let is_whole = self.arrived_bytes == 0 && part.len() == self.body_bytes;
        if !is_whole {
            self.head.iter_mut().skip(self.arrived_bytes).zip(part).for_each(|(to, by)| *to = *by);
        }
        self.arrived_bytes += part.len();
        if self.arrived_bytes < self.body_bytes {
            return Ok(());
        }
        self.unacknowledged = self.acks.then_some(self.tag);
        deliveries.accept(if is_whole { part } else { &self.head }, self.arrived_bytes)
    }
}

impl Consuming for Consumer {
    fn protocol(&self) -> Protocol {
        Protocol::Amqp
    }

    fn receive(
        &mut self,
        input: &[u8],
        deliveries: &mut Deliveries<'_>,
        _out: &mut Vec<u8>,
    ) -> Result<usize> {
        each_frame(input, |event| {
            match event {
                Event::Method(Method::BasicDeliver { delivery_tag, .. }) => self.tag = delivery_tag,
                Event::Method(method) => return Err(unexpected(&method)),
                Event::Header(header) => {
                    (self.body_bytes, self.arrived_bytes) = (header.body_bytes as usize, 0);
                }
                Event::Body(part) => self.body(part, deliveries)?,
                Event::Heartbeat => {}
            }
            Ok(())
        })
    }

    fn respond(&mut self, out: &mut Vec<u8>) {
        out.append(&mut self.opening);
        if let Some(tag) = self.unacknowledged.take() {
            client::ack(CHANNEL, tag, true, out);
        }
    }
}

impl Connection for Consumer {
    fn disconnect(&mut self, out: &mut Vec<u8>) {
        self.respond(out);
        client::close(out);
    }
}
