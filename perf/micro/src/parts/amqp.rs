//! An AMQP session, with a transient publish to `amq.topic` and a consumer that does not ack.

use std::mem;

use anyhow::{Result, bail};
use trifurca_amqp::Session;
use trifurca_amqp::client::{self, Event, Handshake, Received, TRANSIENT_PROPERTIES};

use super::device_topic;
use super::session::Driver;
use crate::PAYLOAD_BYTES;

const CHANNEL: u16 = 1;

pub fn run() -> Result<()> {
    let mut driver = Driver::new(Session::default());
    let mut handshake = Handshake::new("guest", "guest", "/", 0);
    let (mut bytes, mut is_open) = (client::PROTOCOL_HEADER.to_vec(), false);
    while !is_open {
        driver.open(&mem::take(&mut bytes))?;
        let answer = mem::take(&mut driver.output);
        let Some(Received { event: Event::Method(method), .. }) = client::decode(&answer)? else {
            bail!("the handshake has stalled");
        };
        is_open = handshake.advance(&method, &mut bytes)?;
    }
    client::open_channel(CHANNEL, &mut bytes);
    client::consume(CHANNEL, "readings", "reader", true, &mut bytes);
    driver.open(&mem::take(&mut bytes))?;

    let (key, body) = (device_topic(0).replace('/', "."), [0; PAYLOAD_BYTES]);
    let frame_max = handshake.frame_max();
    client::publish(CHANNEL, "amq.topic", &key, TRANSIENT_PROPERTIES, &body, frame_max, &mut bytes);
    driver.time("transient", &bytes)
}
