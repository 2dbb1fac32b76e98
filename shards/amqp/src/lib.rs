//! Trifurca's AMQP 0-9-1 codec and sans-IO session.
