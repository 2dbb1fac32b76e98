//! Trifurca's Kafka codec, record batches and sans-IO session.
