//! Trifurca's load generator for MQTT, AMQP 0-9-1 and Kafka brokers.
