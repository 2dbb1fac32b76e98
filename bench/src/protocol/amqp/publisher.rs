//! A connection that publishes, and reads its confirms.

use anyhow::{Result, bail};
use trifurca_amqp::client::{self, Event, Method};

use super::queues::suffixes;
use super::{CHANNEL, Channel, EXCHANGE, each_frame, unexpected};
use crate::load::{Acks, Burst};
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
    let suffixes = suffixes(role.queues);
    let key = format!("{}{}", role.topic, suffixes[0]);
    client::publish(CHANNEL, EXCHANGE, &key, properties, &body, channel.frame_max, &mut bytes);
    let key_at = bytes.windows(key.len()).position(|window| window == key.as_bytes());
    let suffix_at = key_at.expect("the key is in its frame") + role.topic.len();
    let publisher = Publisher { template: Template::new(bytes), suffixes, suffix_at, turn: 0 };
    Ok(channel.dial.into_client(role.index, Box::new(publisher)))
}

struct Publisher {
    template: Template,
    /// The ends of the keys that it uses in turn, and their place in the template.
    suffixes: Vec<String>,
    suffix_at: usize,
    turn: usize,
}

impl Publishing for Publisher {
    fn publish(&mut self, burst: Burst, out: &mut Vec<u8>) {
        for stamp in burst {
            let suffix = self.suffixes[self.turn].as_bytes();
            self.template.write(stamp, out)[self.suffix_at..][..suffix.len()]
                .copy_from_slice(suffix);
            self.turn = if self.turn + 1 == self.suffixes.len() { 0 } else { self.turn + 1 };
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
