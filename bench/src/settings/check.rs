//! Refusing, by name, an option that would have no effect or cannot work with the others.

use anyhow::{Result, ensure};
use trifurca_model::limits::MESSAGE_BYTES;

use super::Settings;
use crate::args::RunArgs;
use crate::load::STAMP_BYTES;
use crate::target::Protocol;

/// Each consumer follows each publisher of its topic along each way, which takes memory.
const PAIRS_MAX: usize = 1_000_000;

pub fn protocol_options(args: &RunArgs, from: Protocol, to: &[Protocol]) -> Result<()> {
    use Protocol::{Amqp, Kafka, Mqtt};
    for (index, protocol) in to.iter().enumerate() {
        ensure!(!to[..index].contains(protocol), "--consume-protocol names {protocol} twice");
    }
    let consumes = |protocol| to.contains(&protocol) && args.consumers > 0;
    let mqtt = (from == Mqtt || consumes(Mqtt), "MQTT");
    let mqtt_publishers = (from == Mqtt, "MQTT publishers");
    let mqtt_consumers = (consumes(Mqtt), "MQTT consumers");
    let amqp = (from == Amqp || consumes(Amqp), "AMQP");
    let amqp_publishers = (from == Amqp, "AMQP publishers");
    let amqp_consumers = (consumes(Amqp), "AMQP consumers");
    let kafka = (from == Kafka || to.contains(&Kafka), "Kafka");
    let kafka_publishers = (from == Kafka, "Kafka publishers");
    for (option, is_given, (applies, side)) in [
        ("--qos", args.qos.is_some(), mqtt),
        ("--qos", args.qos.and(args.consume_qos).is_some(), mqtt_publishers),
        ("--consume-qos", args.consume_qos.is_some(), mqtt_consumers),
        ("--mqtt-version", args.mqtt_version.is_some(), mqtt),
        ("--persistent-sessions", args.persistent_sessions, mqtt_consumers),
        ("--distinct-topics", args.distinct_topics.is_some(), mqtt_publishers),
        ("--durable", args.durable, amqp),
        ("--confirms", args.confirms, amqp_publishers),
        ("--consumer-acks", args.consumer_acks, amqp_consumers),
        ("--shared-queue", args.shared_queue, amqp_consumers),
        ("--queues", args.queues.is_some(), amqp_publishers),
        ("--queues", args.queues.is_some(), amqp_consumers),
        ("--backlog", args.backlog, amqp_consumers),
        ("--acks", args.acks.is_some(), kafka_publishers),
        ("--batch", args.batch.is_some(), kafka_publishers),
        ("--request", args.request.is_some(), kafka_publishers),
        ("--incompressible", args.incompressible, kafka_publishers),
        ("--partitions", args.partitions.is_some(), kafka),
        ("--subtopics", args.subtopics.is_some(), (from != Kafka, "MQTT and AMQP publishers")),
        ("--compression", args.compression.is_some(), kafka_publishers),
    ] {
        ensure!(applies || !is_given, "{option} is for {side}, which this run does not use");
    }
    for (option, is_given, sole) in [
        ("--shared-queue", args.shared_queue, Amqp),
        ("--queues", args.queues.is_some(), Amqp),
        ("--backlog", args.backlog, Amqp),
        ("--subtopics", args.subtopics.is_some(), Kafka),
        ("--distinct-topics", args.distinct_topics.is_some(), Mqtt),
    ] {
        ensure!(to == [sole] || !is_given, "{option} needs all consumers to use {sole}");
    }
    Ok(())
}

pub fn load(args: &RunArgs) -> Result<()> {
    let RunArgs { publishers, consumers, topics, window, .. } = *args;
    ensure!(
        topics <= publishers && (topics <= consumers || consumers == 0),
        "--topics {topics} needs at least as many --publishers and --consumers"
    );
    ensure!(
        (STAMP_BYTES..=MESSAGE_BYTES).contains(&args.size),
        "--size must be from {STAMP_BYTES} to {MESSAGE_BYTES} bytes"
    );
    ensure!(args.batch.unwrap_or(0) <= window, "--batch is larger than --window {window}");
    if let Some((request, batch)) = args.request.zip(args.batch) {
        ensure!(request.is_multiple_of(batch), "--request is not a multiple of --batch {batch}");
        ensure!(request <= window, "--request is larger than --window {window}");
        ensure!(
            request as usize * args.size <= MESSAGE_BYTES,
            "--request holds over {MESSAGE_BYTES} bytes at this --size"
        );
    }
    Ok(())
}

pub fn pairs(settings: &Settings) -> Result<()> {
    let Settings { publishers, consumers, topics, .. } = *settings;
    let consumers = usize::from(consumers) * settings.consume.len();
    let pairs = usize::from(publishers.div_ceil(topics)) * consumers;
    ensure!(
        pairs <= PAIRS_MAX,
        "--publishers and --consumers make over {PAIRS_MAX} pairs to check; use more --topics"
    );
    let option = match (settings.queues, settings.subtopics) {
        (Some(_), _) => "--queues",
        (_, Some(_)) => "--subtopics",
        _ => "--partitions",
    };
    ensure!(
        pairs * settings.spread().ways() <= PAIRS_MAX,
        "{option} can be at most {} with these --publishers and --consumers",
        PAIRS_MAX / pairs
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::settings::Settings;

    #[test]
    fn an_option_without_effect_is_refused_by_name() {
        for (line, option) in [
            ("--confirms --consume-protocol amqp", "--confirms"),
            ("--protocol kafka --qos 1", "--qos"),
            ("--consume-protocol kafka --acks 1", "--acks"),
            ("--protocol kafka --batch 11 --window 10", "--batch"),
            ("--topics 2 --consumers 2", "--topics"),
            ("--consume-protocol mqtt,amqp,mqtt", "--consume-protocol"),
            ("--consume-protocol mqtt,amqp --shared-queue", "--shared-queue"),
            ("--consume-protocol amqp --consume-qos 0", "--consume-qos"),
            ("--protocol kafka --consume-protocol mqtt --qos 1 --consume-qos 0", "--qos"),
            ("--protocol amqp --consume-protocol mqtt --distinct-topics 2", "--distinct-topics"),
            ("--consume-protocol mqtt,amqp --distinct-topics 2", "--distinct-topics"),
            ("--size 19", "--size"),
            ("--protocol amqp --consume-protocol mqtt --queues 2", "--queues"),
            ("--protocol amqp --publishers 100 --queues 10001", "--queues"),
            ("--partitions 2", "--partitions"),
            ("--protocol kafka --publishers 100 --partitions 10001", "--partitions"),
            ("--protocol kafka --id a --partitions 2 --subtopics 2", "--subtopics"),
            ("--protocol kafka --batch 10 --request 25", "--request"),
            ("--protocol kafka --batch 10 --request 2000", "--request"),
            ("--protocol kafka --batch 10 --request 20 --size 1000000", "--request"),
            ("--protocol kafka --acks 0 --consumers 0", "--consumers"),
            ("--protocol amqp --confirms --consumer-acks --consumers 0", "--consumer-acks"),
            ("--qos 1 --messages 9 --backlog", "--backlog"),
            ("--protocol amqp --messages 9 --backlog", "--backlog"),
        ] {
            let error = Settings::parse(line).unwrap_err().to_string();
            assert!(error.starts_with(option), "{line}: {error}");
        }
    }
}
