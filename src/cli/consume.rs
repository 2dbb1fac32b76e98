//! `consume`: its arguments, and the sources that it reads over MQTT.

use std::time::Duration;

use anyhow::{Result, bail};
use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args, value_parser};
use trifurca_model::{Filter, Kind, dotted};
use trifurca_mqtt::client::{self, Packet, Publish, QoS};

use super::kafka::{self, Start};
use super::mqtt::{self, Connection, V5};
use super::output;
use super::printer::{Object, Printer};
use super::target::Client;

/// The most messages on their way to standard output.
const WINDOW: u16 = 64;

#[derive(Debug, Args)]
#[command(group(ArgGroup::new("source").required(true)))]
pub struct Consume {
    /// Print what is published from now on and matches, as a/+/# or a.*.#
    #[arg(group = "source", value_parser = dotted::typed_filter)]
    filter: Option<Filter>,
    /// The same as FILTER
    #[arg(long, group = "source", value_name = "FILTER", value_parser = dotted::typed_filter)]
    topic: Option<Filter>,
    /// Take messages from this queue
    #[arg(long, group = "source", value_name = "NAME")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    queue: Option<String>,
    /// Join this named subscription
    #[arg(long, group = "source", value_name = "NAME")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    subscription: Option<String>,
    /// Read all partitions of this stream
    #[arg(long, group = "source", value_name = "NAME")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    stream: Option<String>,
    /// Where to start in each partition: beginning, end or an offset [default: beginning]
    #[arg(long, value_name = "PLACE", value_parser = Start::parse)]
    #[arg(conflicts_with_all = ["filter", "topic", "queue", "subscription"])]
    from: Option<Start>,
    /// Stop after this many messages
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Stop after this long, such as 500ms or 2m; an error if --count was not reached
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
}

impl Consume {
    pub fn run(self, client: &Client) -> Result<()> {
        let mut printer = Printer::new(client.json, self.count, self.timeout);
        if let Some(stream) = &self.stream {
            kafka::consume(client, stream, self.from.unwrap_or(Start::Beginning), &mut printer)?;
        } else if let Some(queue) = &self.queue {
            consume(client, &mqtt::address(Kind::Queue, queue), Takes::Away, &mut printer)?;
        } else if let Some(name) = &self.subscription {
            consume(client, &mqtt::address(Kind::Subscription, name), Takes::Copies, &mut printer)?;
        } else {
            let filter = self.filter.or(self.topic).expect("the arguments require a source");
            consume(client, filter.as_str(), Takes::Copies, &mut printer)?;
        }
        printer.finish()
    }
}

/// What receiving a message does to other consumers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Takes {
    Away,
    Copies,
}

fn consume(client: &Client, filter: &str, takes: Takes, printer: &mut Printer) -> Result<()> {
    // With a window of one, and the last ack held back until the subscription has ended, a queue
    // cannot send a message beyond the count.
    let window = if takes == Takes::Away && printer.count.is_some() { 1 } else { WINDOW };
    let mut connection = Connection::open(client, window)?;
    connection.send(|out| client::subscribe(V5, 1, &[(filter, QoS::AtLeastOnce)], out))?;

    let mut subscribed = false;
    let mut held = Vec::new();
    while !printer.is_full() {
        // However short the timeout, a source that is not there is reported.
        match connection.receive(printer.deadline.filter(|_| subscribed))? {
            Some(Packet::SubAck(ack)) => {
                let Some(reason) = ack.reasons().next() else { bail!("the SUBACK is empty") };
                mqtt::check("cannot subscribe", reason, ack.reason_string)?;
            }
            // A message may come ahead of the SUBACK, and proves as much.
            Some(Packet::Publish(message)) => {
                announce(filter, &mut subscribed);
                match print(&message, printer)? {
                    Some(packet_id) if printer.is_full() => held.push(packet_id),
                    Some(packet_id) => connection.acknowledge(packet_id)?,
                    None => {}
                }
            }
            Some(_) => continue,
            None => break,
        }
        announce(filter, &mut subscribed);
    }
    if takes == Takes::Copies {
        return Ok(());
    }

    // What the queue has handed out by the time it hears this is printed too.
    connection.send(|out| client::unsubscribe(V5, 2, &[filter], out))?;
    loop {
        match connection.receive(None)? {
            Some(Packet::Publish(message)) if !printer.is_full() => {
                held.extend(print(&message, printer)?);
            }
            Some(Packet::UnsubAck(_)) => break,
            _ => {}
        }
    }
    held.into_iter().try_for_each(|packet_id| connection.acknowledge(packet_id))
}

fn announce(filter: &str, subscribed: &mut bool) {
    if !std::mem::replace(subscribed, true) {
        output::note(format_args!("subscribed to {filter}"));
    }
}

/// Returns the packet identifier to acknowledge, if there is one.
fn print(message: &Publish<'_>, printer: &mut Printer) -> Result<Option<u16>> {
    printer.print(Some(message.payload), || {
        let headers = trifurca_mqtt::metadata::decode(message.properties).into_headers();
        Object::default().with_bytes("topic", Some(message.topic)).with_headers(headers)
    })?;
    Ok((message.qos != QoS::AtMostOnce).then_some(message.packet_id))
}
