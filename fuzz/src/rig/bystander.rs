//! A well-behaved client in a namespace of its own, which must be served whatever the others do.

use trifurca_mqtt::client::{self, Connect, Packet, Publish};
use trifurca_mqtt::{QoS, Version};
use trifurca_storage::Error;

use super::host::WireId;
use super::{Broker, Door};

pub const NAMESPACE: &str = "bystanders";

const TOPIC: &str = "a/b";

#[derive(Debug)]
pub struct Bystander(WireId);

impl Bystander {
    pub(super) fn connect(broker: &mut Broker) -> Result<Self, Error> {
        let wire = broker.connect(Door::Bystanders);
        let out = &mut broker.wire(wire).to_broker;
        let terms = Connect { client_id: "one", clean_start: true, ..Connect::default() };
        client::connect(Version::V5, &terms, out).expect("its fields are short");
        client::subscribe(Version::V5, 1, &[(TOPIC, QoS::AtLeastOnce)], out).expect("it is short");
        broker.settle()?;
        broker.wire(wire).to_client.clear();
        Ok(Self(wire))
    }

    /// Checks that its own message is acknowledged and comes back, and that nothing else has come.
    pub(super) fn check(&self, broker: &mut Broker) -> Result<(), Error> {
        let (topic, qos, payload) = (TOPIC.as_bytes(), QoS::AtLeastOnce, &b"mine"[..]);
        let publish = Publish { topic, qos, packet_id: 1, payload, ..Publish::default() };
        client::publish(Version::V5, &publish, &mut broker.wire(self.0).to_broker)
            .expect("it fits");
        broker.settle()?;

        let (mut rest, mut packets) = (&broker.wire(self.0).to_client[..], Vec::new());
        while let Ok(Some((packet, size))) = client::decode(Version::V5, rest, usize::MAX) {
            packets.push(packet);
            rest = &rest[size..];
        }
        let is_served = matches!(
            packets[..],
            [Packet::PubAck(ack), Packet::Publish(got)] | [Packet::Publish(got), Packet::PubAck(ack)]
                if !ack.reason.is_error() && got.payload == payload
        );
        assert!(is_served && rest.is_empty(), "the bystander has got {packets:?} and {rest:?}");
        Ok(())
    }
}
