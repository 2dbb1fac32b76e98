//! An MQTT session, with a publish at QoS 0.

use anyhow::Result;
use trifurca_mqtt::client::{self, Connect, Publish};
use trifurca_mqtt::{Session, Version};

use super::device_topic;
use super::session::Driver;
use crate::PAYLOAD_BYTES;

pub fn run() -> Result<()> {
    for (label, version) in [("3.1.1", Version::V311), ("5", Version::V5)] {
        let (mut driver, mut bytes) = (Driver::new(Session::default()), Vec::new());
        let terms = Connect { client_id: "device", clean_start: true, ..Connect::default() };
        client::connect(version, &terms, &mut bytes)?;
        driver.open(&bytes)?;

        let (topic, payload) = (device_topic(0), &[0; PAYLOAD_BYTES]);
        let publish = Publish { topic: topic.as_bytes(), payload, ..Publish::default() };
        bytes.clear();
        client::publish(version, &publish, &mut bytes)?;
        driver.time(&format!("version {label}"), &bytes)?;
    }
    Ok(())
}
