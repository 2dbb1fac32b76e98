//! Trifurca's MQTT codec and sans-IO session.
