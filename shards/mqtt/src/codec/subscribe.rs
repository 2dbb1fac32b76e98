//! SUBSCRIBE and UNSUBSCRIBE, as a server reads them.

use trifurca_model::wire::Reader;

use super::field::Fields;
use super::frame::{self, Frame};
use super::property::{self, Id, Place};
use super::{Error, QoS, Version};

const NO_LOCAL: u8 = 0x04;
const RETAIN_HANDLING: u8 = 0x30;

/// A SUBSCRIBE or an UNSUBSCRIBE, which yields its filters.
#[derive(Debug)]
pub struct Filters<'a> {
    pub packet_id: u16,
    pub has_subscription_id: bool,
    /// Checked, and without their length.
    pub properties: &'a [u8],
    version: Version,
    has_options: bool,
    rest: Reader<'a>,
}

/// One filter. In an UNSUBSCRIBE its options are all zero.
#[derive(Clone, Copy, Debug)]
pub struct Item<'a> {
    pub filter: &'a str,
    pub qos: QoS,
    pub no_local: bool,
}

impl<'a> Filters<'a> {
    pub fn read(version: Version, frame: Frame<'a>) -> Result<Self, Error> {
        let has_options = frame.kind == frame::SUBSCRIBE;
        let place = if has_options { Place::SUBSCRIBE } else { Place::UNSUBSCRIBE };
        let mut rest = Reader::new(frame.body);
        let packet_id = rest.packet_id()?;
        let properties = rest.properties(version)?;
        let has_subscription_id =
            property::find(properties, place, Id::SubscriptionIdentifier)?.is_some();
        if rest.is_empty() {
            return Err(Error::protocol(format!("{} has no filter", frame::name(frame.kind))));
        }
        Ok(Self { packet_id, has_subscription_id, properties, version, has_options, rest })
    }

    pub fn next_item(&mut self) -> Result<Option<Item<'a>>, Error> {
        if self.rest.is_empty() {
            return Ok(None);
        }
        let filter = self.rest.string()?;
        let options = if self.has_options { self.rest.u8()? } else { 0 };
        let reserved = if self.version == Version::V5 { 0xc0 } else { 0xfc };
        if options & reserved != 0 {
            return Err(Error::malformed("a subscription's options have reserved bits set"));
        }
        if options & RETAIN_HANDLING == RETAIN_HANDLING {
            return Err(Error::protocol("there is no retain handling 3"));
        }
        let qos = QoS::from_bits(options).map_err(|error| Error::protocol(error.text))?;
        Ok(Some(Item { filter, qos, no_local: options & NO_LOCAL != 0 }))
    }
}
