//! What a run makes on the broker: its names, its connections, and their removal afterwards.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::numbering::Numbering;
use super::{Client, Clients, Consuming, Publishing, amqp, kafka, mqtt};
use crate::echo::Side;
use crate::settings::{Consume, Publish, Settings};
use crate::target::{Protocol, Target, Targets, Transport};
use crate::tls::Connector;

/// What a protocol needs to open one connection.
pub struct Role<'a> {
    pub target: &'a Target,
    /// There is one if the target uses TLS.
    pub connector: Option<&'a Connector>,
    pub timeout: Duration,
    pub index: u16,
    /// A client id, and the name of a consumer's queue.
    pub name: String,
    /// As the target's protocol spells it.
    pub topic: String,
    /// The numbered queues that stand in place of the one.
    pub queues: Option<Numbering>,
    /// The numbered topics below its own that a publisher uses.
    pub subtopics: Option<Numbering>,
    pub partitions: Option<u16>,
    pub payload_bytes: usize,
}

/// Dropping this removes the queues and sessions that the run may have made.
pub struct Site<'a> {
    settings: &'a Settings,
    targets: &'a Targets,
    run_id: &'a str,
    timeout: Duration,
    /// Nothing is to be removed: the user wants it, or it is about to go with its broker.
    is_kept: bool,
    /// For each protocol, how many consumers have got as far as asking for something that lasts.
    consumers_begun: Vec<u16>,
    has_kafka_topics: bool,
}

impl<'a> Site<'a> {
    pub fn new(
        settings: &'a Settings,
        targets: &'a Targets,
        run_id: &'a str,
        timeout: Duration,
        is_kept: bool,
    ) -> Self {
        let (consumers_begun, has_kafka_topics) = (vec![0; settings.consume.len()], false);
        Self { settings, targets, run_id, timeout, is_kept, consumers_begun, has_kafka_topics }
    }

    /// Opens every connection. When it returns, the broker has confirmed every subscription,
    /// or for a backlog every binding.
    pub fn connect(&mut self, interrupted: &AtomicBool) -> Result<Clients> {
        let mut clients = Clients { publishers: Vec::new(), consumers: Vec::new() };
        let Targets { publish, consume, .. } = self.targets;
        if let Some(target) =
            consume.iter().chain([publish]).find(|it| it.protocol == Protocol::Kafka)
            && let Some(partitions) = self.settings.partitions
        {
            for topic in 0..self.settings.topics {
                ensure!(!interrupted.load(Ordering::Relaxed), "interrupted");
                kafka::create_topic(&self.role(target, 't', topic), partitions)
                    .with_context(|| format!("cannot create topic {topic} at {target}"))?;
                self.has_kafka_topics = true;
            }
        }
        for (group, target) in consume.iter().enumerate() {
            for index in 0..self.settings.consumers {
                ensure!(!interrupted.load(Ordering::Relaxed), "interrupted");
                let context = || format!("cannot set up consumer {index} at {target}");
                let consumer = self.consumer(group, index, interrupted).with_context(context)?;
                clients.consumers.push(consumer);
                self.has_kafka_topics |= target.protocol == Protocol::Kafka;
            }
        }
        for index in 0..self.settings.publishers {
            ensure!(!interrupted.load(Ordering::Relaxed), "interrupted");
            let context = || format!("cannot set up publisher {index} at {publish}");
            clients.publishers.push(self.publisher(index).with_context(context)?);
            self.has_kafka_topics |= publish.protocol == Protocol::Kafka;
        }
        let granted = clients.publishers.iter().map(|it| it.codec.unacknowledged_max()).min();
        if let Some(granted) = granted.filter(|&granted| granted < self.settings.window) {
            eprintln!("warning: the broker takes only {granted} unacknowledged messages at a time");
        }
        Ok(clients)
    }

    fn publisher(&self, index: u16) -> Result<Client<dyn Publishing>> {
        let role = self.role(&self.targets.publish, 'p', index);
        match self.settings.publish {
            Publish::Mqtt { version, qos } if role.target.transport == Transport::Echo => {
                mqtt::Session::relayed(&role, version, Side::Publisher)?.into_publisher(&role, qos)
            }
            Publish::Mqtt { version, qos } => {
                mqtt::Session::open(&role, version, false)?.into_publisher(&role, qos)
            }
            Publish::Amqp { confirms, persistent } => amqp::publisher(&role, confirms, persistent),
            Publish::Kafka(terms) => kafka::publisher(&role, terms, self.settings.spread()),
        }
    }

    /// `group` is the place of its protocol among the consumers'.
    fn consumer(
        &mut self,
        group: usize,
        index: u16,
        interrupted: &AtomicBool,
    ) -> Result<Client<dyn Consuming>> {
        let role = self.consumer_role(group, index);
        match self.settings.consume[group] {
            Consume::Mqtt { version, .. } if role.target.transport == Transport::Echo => {
                Ok(mqtt::Session::relayed(&role, version, Side::Consumer)?.into_consumer(&role))
            }
            Consume::Mqtt { version, qos, persistent_sessions } => {
                let session = mqtt::Session::open(&role, version, persistent_sessions)?;
                self.consumers_begun[group] += 1;
                session.subscribe(&role, qos)
            }
            Consume::Amqp(terms) => {
                let channel = amqp::Channel::open(&role)?;
                self.consumers_begun[group] += 1;
                channel.consume(&role, terms, self.settings.backlog, interrupted)
            }
            Consume::Kafka => kafka::consumer(&role),
        }
    }

    fn consumer_role(&self, group: usize, index: u16) -> Role<'a> {
        let mut role = self.role(&self.targets.consume[group], 'c', index);
        if self.settings.shares_queues() {
            role.name = format!("bench-{}-q{}", self.run_id, index % self.settings.topics);
        }
        role
    }

    fn role(&self, target: &'a Target, side: char, index: u16) -> Role<'a> {
        let Self { run_id, timeout, settings, targets, .. } = *self;
        let separator = if target.protocol == Protocol::Mqtt { '/' } else { '.' };
        let subtopics = settings.queues.or(settings.subtopics).map(Numbering::narrow);
        Role {
            target,
            connector: targets.connector.as_ref().filter(|_| target.transport == Transport::Tls),
            timeout,
            index,
            name: format!("bench-{run_id}-{side}{index}"),
            topic: format!("bench{separator}{run_id}{separator}{}", index % settings.topics),
            queues: settings.queues.map(Numbering::narrow),
            subtopics: subtopics.or(settings.distinct_topics.map(Numbering::wide)),
            partitions: settings.partitions,
            payload_bytes: settings.payload_bytes,
        }
    }

    /// It uses new connections, since the run's own may be what failed.
    fn clean_up(&self, group: usize) -> Result<()> {
        let mut count = self.consumers_begun[group];
        if self.settings.shares_queues() {
            count = count.min(self.settings.topics);
        }
        let mut roles = (0..count).map(|index| self.consumer_role(group, index));
        match self.settings.consume[group] {
            Consume::Mqtt { version, persistent_sessions: true, .. } => {
                roles.try_for_each(|role| mqtt::Session::open(&role, version, false)?.close())
            }
            Consume::Amqp(terms) if count > 0 && !amqp::is_exclusive(terms) => {
                amqp::Channel::open(&self.consumer_role(group, 0))?.delete_queues(roles)
            }
            _ => Ok(()),
        }
    }
}

impl Drop for Site<'_> {
    fn drop(&mut self) {
        if self.is_kept {
            return;
        }
        let run_id = self.run_id;
        for error in (0..self.consumers_begun.len()).filter_map(|it| self.clean_up(it).err()) {
            eprintln!("warning: queues or sessions named bench-{run_id}-* may remain: {error:#}");
        }
        if self.has_kafka_topics {
            eprintln!("note: the Kafka topics bench.{run_id}.* remain on the broker");
        }
    }
}
