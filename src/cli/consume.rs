//! `consume`: its arguments, and the sources that it reads over MQTT.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args, value_parser};
use trifurca_model::{Filter, Kind, dotted};
use trifurca_mqtt::client::{self, Packet, Publish, QoS, Reason};
use trifurca_mqtt::terms;

use super::client::Target;
use super::kafka::Reading;
use super::mqtt::{self, Connection, V5};
use super::printer::Printer;
use super::stream::place_help;
use super::{Exit, output, replay};
use crate::api::object::Object;
use crate::place::Place;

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
    /// Read this stream
    #[arg(long, group = "source", value_name = "NAME")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    stream: Option<String>,
    /// Stop after this many messages
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Stop after this long, such as 500ms or 2m; an error if --count was not reached
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    terms: QueueTerms,
    #[command(flatten)]
    stream_terms: StreamTerms,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "With --stream")]
#[group(conflicts_with_all = ["filter", "topic", "queue", "subscription"])]
struct StreamTerms {
    #[arg(long, value_name = "PLACE", help = place_help("Where to start") + " [default: beginning]")]
    from: Option<Place>,
    /// Only this partition, counted from 0; repeatable [default: all, and any that are added]
    #[arg(long, value_name = "N", value_delimiter = ',')]
    partition: Option<Vec<u32>>,
    /// Stop at the end that the stream has now
    #[arg(long)]
    no_follow: bool,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "With --queue")]
#[group(conflicts_with_all = ["filter", "topic", "subscription", "stream"])]
struct QueueTerms {
    /// First make this a topic endpoint's filter, or add it to a queue, which is created if need be
    #[arg(long, value_name = "FILTER", value_parser = dotted::typed_filter)]
    bind: Option<Filter>,
    /// First start a replay: from beginning, a time, a duration such as 2h, or a message id
    #[arg(long, value_name = "WHEN", value_parser = replay::parse_start)]
    replay_from: Option<String>,
    /// Replay this stream instead of the replay log
    #[arg(long, value_name = "NAME", requires = "replay_from")]
    replay_stream: Option<String>,
    /// Get messages only while no consumer with a higher priority has room [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i32>,
}

impl QueueTerms {
    /// The filter and the properties of the SUBSCRIBE.
    fn encode(self, queue: &str) -> Result<(String, Vec<u8>)> {
        let mut properties = Vec::new();
        for (name, value) in [
            (terms::REPLAY_FROM, self.replay_from),
            (terms::REPLAY_STREAM, self.replay_stream),
            (terms::PRIORITY, self.priority.map(|priority| priority.to_string())),
        ] {
            if let Some(value) = value {
                client::user_property(name, &value, &mut properties)?;
            }
        }
        let bind = self.bind.map(|filter| format!("/{filter}")).unwrap_or_default();
        Ok((mqtt::address(Kind::Queue, queue) + &bind, properties))
    }
}

impl Consume {
    pub fn run(self, target: &Target) -> Result<()> {
        let mut printer = Printer::new(target.json, self.count, self.timeout);
        if let Some(stream) = &self.stream {
            let StreamTerms { from, partition, no_follow } = self.stream_terms;
            let (from, partitions) =
                (from.unwrap_or(Place::Beginning), partition.map(BTreeSet::from_iter));
            return Reading { stream, partitions, from, follows: !no_follow }.run(target, printer);
        }
        if let Some(queue) = &self.queue {
            let (filter, properties) = self.terms.encode(queue)?;
            consume(target, &filter, &properties, Takes::Away, &mut printer)?;
        } else if let Some(name) = &self.subscription {
            let filter = mqtt::address(Kind::Subscription, name);
            consume(target, &filter, &[], Takes::Copies, &mut printer)?;
        } else {
            let filter = self.filter.or(self.topic).expect("the arguments require a source");
            consume(target, filter.as_str(), &[], Takes::Copies, &mut printer)?;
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

fn consume(
    target: &Target,
    filter: &str,
    properties: &[u8],
    takes: Takes,
    printer: &mut Printer,
) -> Result<()> {
    // With a window of one, and the last ack held back until the subscription has ended, a queue
    // cannot send a message beyond the count.
    let window = if takes == Takes::Away && printer.count.is_some() { 1 } else { WINDOW };
    let mut connection = Connection::open(target, window)?;
    let filters = [(filter, QoS::AtLeastOnce)];
    connection.send(|out| client::subscribe_with(V5, 1, properties, &filters, out))?;

    let mut subscribed = false;
    let mut held = Vec::new();
    while !printer.is_full() {
        // However short the timeout, a source that is not there is reported.
        match connection.receive(printer.deadline.filter(|_| subscribed))? {
            Some(Packet::SubAck(ack)) => {
                let Some(reason) = ack.reasons().next() else { bail!("the SUBACK is empty") };
                mqtt::check("cannot subscribe", reason, ack.reason_string).map_err(|error| {
                    // MQTT has no code for it, but nothing else is in the way of a bare name.
                    let is_bare = properties.is_empty() && filter.matches('/').count() == 1;
                    let is_absent = is_bare && reason == Reason::IMPLEMENTATION_SPECIFIC;
                    if is_absent { Exit::NotFound.error(error) } else { error }
                })?;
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
