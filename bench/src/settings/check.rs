//! Refusing, by name, an option that would have no effect or cannot work with the others.

use anyhow::{Result, ensure};
use trifurca_model::limits::MESSAGE_BYTES;

use crate::args::RunArgs;
use crate::load::STAMP_BYTES;
use crate::target::Protocol;

/// Each consumer follows each publisher of its topic through each queue, which takes memory.
const PAIRS_MAX: usize = 1_000_000;

pub fn protocol_options(args: &RunArgs, from: Protocol, to: Protocol) -> Result<()> {
    use Protocol::{Amqp, Kafka, Mqtt};
    let mqtt = (from == Mqtt || to == Mqtt, "MQTT");
    let mqtt_consumers = (to == Mqtt, "MQTT consumers");
    let amqp = (from == Amqp || to == Amqp, "AMQP");
    let amqp_publishers = (from == Amqp, "AMQP publishers");
    let amqp_consumers = (to == Amqp, "AMQP consumers");
    let kafka_publishers = (from == Kafka, "Kafka publishers");
    for (option, is_given, (applies, side)) in [
        ("--qos", args.qos.is_some(), mqtt),
        ("--mqtt-version", args.mqtt_version.is_some(), mqtt),
        ("--persistent-sessions", args.persistent_sessions, mqtt_consumers),
        ("--durable", args.durable, amqp),
        ("--confirms", args.confirms, amqp_publishers),
        ("--consumer-acks", args.consumer_acks, amqp_consumers),
        ("--shared-queue", args.shared_queue, amqp_consumers),
        ("--queues", args.queues.is_some(), amqp_publishers),
        ("--queues", args.queues.is_some(), amqp_consumers),
        ("--backlog", args.backlog, amqp_consumers),
        ("--acks", args.acks.is_some(), kafka_publishers),
        ("--batch", args.batch.is_some(), kafka_publishers),
        ("--compression", args.compression.is_some(), kafka_publishers),
    ] {
        ensure!(applies || !is_given, "{option} is for {side}, which this run does not use");
    }
    Ok(())
}

pub fn load(args: &RunArgs) -> Result<()> {
    let RunArgs { publishers, consumers, topics, window, .. } = *args;
    ensure!(
        topics <= publishers.min(consumers),
        "--topics {topics} needs at least as many --publishers and --consumers"
    );
    let pairs = usize::from(publishers.div_ceil(topics)) * usize::from(consumers);
    ensure!(
        pairs <= PAIRS_MAX,
        "--publishers and --consumers make over {PAIRS_MAX} pairs to check; use more --topics"
    );
    ensure!(
        pairs * usize::from(args.queues.unwrap_or(1)) <= PAIRS_MAX,
        "--queues can be at most {} with these --publishers and --consumers",
        PAIRS_MAX / pairs
    );
    ensure!(
        (STAMP_BYTES..=MESSAGE_BYTES).contains(&args.size),
        "--size must be from {STAMP_BYTES} to {MESSAGE_BYTES} bytes"
    );
    ensure!(args.batch.unwrap_or(0) <= window, "--batch is larger than --window {window}");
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
            ("--size 19", "--size"),
            ("--protocol amqp --consume-protocol mqtt --queues 2", "--queues"),
            ("--protocol amqp --publishers 100 --queues 10001", "--queues"),
            ("--qos 1 --messages 9 --backlog", "--backlog"),
            ("--protocol amqp --messages 9 --backlog", "--backlog"),
        ] {
            let error = Settings::parse(line).unwrap_err().to_string();
            assert!(error.starts_with(option), "{line}: {error}");
        }
    }
}
