//! SUBSCRIBE and UNSUBSCRIBE, as a server reads them.

use trifurca_model::wire::Reader;
use trifurca_model::{SendRetained, SubscriptionId};

use super::field::Fields;
use super::frame::{self, Frame};
use super::property::{self, Id, Place, Value};
use super::{Error, QoS, Version};

const NO_LOCAL: u8 = 0x04;
const RETAIN_AS_PUBLISHED: u8 = 0x08;
const RETAIN_HANDLING: u8 = 0x30;

/// A SUBSCRIBE or an UNSUBSCRIBE, which yields its filters.
#[derive(Debug)]
pub struct Filters<'a> {
    pub packet_id: u16,
    pub subscription_id: Option<SubscriptionId>,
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
    pub retain_as_published: bool,
    pub retain_handling: SendRetained,
}

impl<'a> Filters<'a> {
    pub fn read(version: Version, frame: Frame<'a>) -> Result<Self, Error> {
        let has_options = frame.kind == frame::SUBSCRIBE;
        let place = if has_options { Place::SUBSCRIBE } else { Place::UNSUBSCRIBE };
        let mut rest = Reader::new(frame.body);
        let packet_id = rest.packet_id()?;
        let properties = rest.properties(version)?;
        let subscription_id = match property::find(properties, place, Id::SubscriptionIdentifier)? {
            Some(Value::Number(id)) => SubscriptionId::new(id),
            _ => None,
        };
        if rest.is_empty() {
            return Err(Error::protocol(format!("{} has no filter", frame::name(frame.kind))));
        }
        Ok(Self { packet_id, subscription_id, properties, version, has_options, rest })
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
        let retain_handling = match (options & RETAIN_HANDLING) >> RETAIN_HANDLING.trailing_zeros()
        {
            0 => SendRetained::Always,
            1 => SendRetained::IfNew,
            2 => SendRetained::Never,
            _ => return Err(Error::protocol("there is no retain handling 3")),
        };
        Ok(Some(Item {
            filter,
            qos: QoS::from_bits(options).map_err(|error| Error::protocol(error.text))?,
            no_local: options & NO_LOCAL != 0,
            retain_as_published: options & RETAIN_AS_PUBLISHED != 0,
            retain_handling,
        }))
    }
}
