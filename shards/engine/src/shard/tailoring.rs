//! A message as one subscriber is to get it.

use smallvec::SmallVec;
use trifurca_model::{Dialect, Guarantee, Message, Metadata, SubscriptionId, SubscriptionOptions};

/// What the options of a subscriber's matching subscriptions make of a message.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tailoring {
    pub guarantee: Guarantee,
    pub retain: bool,
    ids: SmallVec<[SubscriptionId; 4]>,
}

impl Tailoring {
    #[inline]
    pub fn new(message: &Message<'_>, options: SubscriptionOptions) -> Self {
        Self {
            guarantee: message.guarantee.min(options.guarantee()),
            retain: message.retain && options.keeps_retain,
            ids: options.id.into_iter().collect(),
        }
    }

    /// Takes in the other subscriptions that match.
    #[inline]
    pub fn extend(
        &mut self,
        message: &Message<'_>,
        more: impl Iterator<Item = SubscriptionOptions>,
    ) {
        for other in more.map(|options| Self::new(message, options)) {
            self.guarantee = self.guarantee.max(other.guarantee);
            self.retain |= other.retain;
            self.ids.extend(other.ids);
        }
        if self.ids.len() > 1 {
            self.ids.sort_unstable();
            self.ids.dedup();
        }
    }

    /// Whether the delivery has neither flag nor identifier, and so is like most others.
    #[inline]
    pub fn is_plain(&self) -> bool {
        !self.retain && self.ids.is_empty()
    }

    #[inline]
    pub fn has_ids(&self) -> bool {
        !self.ids.is_empty()
    }

    /// Whether `message` is as the subscriber is to get it already.
    #[inline]
    pub fn fits(&self, message: &Message<'_>) -> bool {
        (self.guarantee, self.retain) == (message.guarantee, message.retain) && !self.has_ids()
    }

    /// Sets the flag of `message`, and adds the identifiers to its metadata, which for that must be
    /// MQTT's and is written over `buffer`.
    #[inline]
    pub fn apply<'a>(&self, message: Message<'a>, buffer: &'a mut Vec<u8>) -> Message<'a> {
        let mut metadata = message.metadata;
        if self.has_ids() {
            buffer.clear();
            buffer.extend_from_slice(metadata.bytes);
            self.ids.iter().for_each(|&id| trifurca_mqtt::put_subscription_id(id, buffer));
            metadata = Metadata { dialect: Dialect::Mqtt, bytes: buffer };
        }
        Message { metadata, retain: self.retain, ..message }
    }
}
