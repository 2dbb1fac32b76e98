//! A connection that publishes, and reads its confirms.

use anyhow::{Result, bail};
use trifurca_amqp::client::{self, Event, Method};

use super::{CHANNEL, Channel, EXCHANGE, each_frame, unexpected};
use crate::load::{Acks, Burst};
use crate::protocol::numbering::first_topic;
use crate::protocol::site::Role;
use crate::protocol::template::{self, Template};
use crate::protocol::{Client, Connection, Publishing};

pub fn publisher(
    role: &Role<'_>,
    confirms: bool,
    persistent: bool,
) -> Result<Client<dyn Publishing>> {
    let mut channel = Channel::open(role)?;
    if confirms {
        channel.call("confirm.select-ok", |out| client::select_confirms(CHANNEL, out))?;
    }
    let properties =
        if persistent { client::PERSISTENT_PROPERTIES } else { client::TRANSIENT_PROPERTIES };
    let (body, mut bytes) = (template::payload(role.payload_bytes), Vec::new());
    let key = first_topic(&role.topic, role.subtopics, '.');
    client::publish(CHANNEL, EXCHANGE, &key, properties, &body, channel.frame_max, &mut bytes);
    let publisher = Publisher(Template::new(bytes, &key, role.subtopics));
    Ok(channel.dial.into_client(role.index, Box::new(publisher)))
}

struct Publisher(Template);

impl Publishing for Publisher {
    fn publish(&mut self, burst: Burst, out: &mut Vec<u8>) {
        for stamp in burst {
            self.0.write(stamp, out);
        }
    }

    fn receive(&mut self, input: &[u8], acks: &mut Acks<'_>) -> Result<usize> {
        // Tags count from 1, and sequence numbers from 0.
        each_frame(input, |event| match event {
            Event::Method(Method::BasicAck { delivery_tag, multiple: true }) => {
                acks.all_before(delivery_tag)
            }
            Event::Method(Method::BasicAck { delivery_tag, .. }) => {
                acks.one(delivery_tag.wrapping_sub(1))
            }
            Event::Method(method) => Err(unexpected(&method)),
            Event::Header(_) | Event::Body(_) => bail!("the broker sent content to a publisher"),
            Event::Heartbeat => Ok(()),
        })
    }
}

impl Connection for Publisher {
    fn disconnect(&mut self, out: &mut Vec<u8>) {
        client::close(out);
    }
}
