//! CONNECT, as a server reads it.

use trifurca_model::Password;
use trifurca_model::wire::Reader;

use super::field::Fields;
use super::{Error, QoS, Version, quote};

/// What CONNECT calls the protocol.
pub fn protocol_name(version: Version) -> &'static str {
    if version == Version::V31 { "MQIsdp" } else { "MQTT" }
}

const RESERVED: u8 = 0x01;
pub const CLEAN_START: u8 = 0x02;
const WILL: u8 = 0x04;
const WILL_QOS: u8 = 0x18;
const WILL_RETAIN: u8 = 0x20;
pub const PASSWORD: u8 = 0x40;
pub const USER: u8 = 0x80;

/// Reads the protocol name and level, which decide how the rest is read and answered.
pub fn read_protocol<'a>(reader: &mut Reader<'a>) -> Result<(&'a [u8], u8), Error> {
    match reader.binary()? {
        name @ (b"MQTT" | b"MQIsdp") => Ok((name, reader.u8()?)),
        name => Err(Error::malformed(format!("the protocol name {} is not MQTT", quote(name)))),
    }
}

/// What follows the protocol level. Its properties are not checked yet.
#[derive(Debug)]
pub struct Connect<'a> {
    pub clean_start: bool,
    pub keep_alive_s: u16,
    pub properties: &'a [u8],
    pub client_id: &'a str,
    pub will: Option<Will<'a>>,
    pub user: Option<&'a str>,
    pub password: Option<Password>,
}

#[derive(Debug)]
pub struct Will<'a> {
    pub qos: QoS,
    pub retain: bool,
    pub properties: &'a [u8],
    pub topic: &'a str,
    pub payload: &'a [u8],
}

impl<'a> Connect<'a> {
    pub fn read(version: Version, mut reader: Reader<'a>) -> Result<Self, Error> {
        let flags = reader.u8()?;
        let has = |flag: u8| flags & flag != 0;
        if has(RESERVED) {
            return Err(Error::malformed("CONNECT has its reserved flag set"));
        }
        if version > Version::V31 && !has(WILL) && has(WILL_QOS | WILL_RETAIN) {
            return Err(Error::malformed("CONNECT has a will's QoS or retain flag, but no will"));
        }
        if version == Version::V311 && has(PASSWORD) && !has(USER) {
            return Err(Error::malformed("CONNECT has a password but no user name"));
        }
        let keep_alive_s = reader.u16()?;
        let properties = reader.properties(version)?;
        let client_id = reader.string()?;
        let will = if has(WILL) {
            Some(Will {
                qos: QoS::from_bits(flags >> WILL_QOS.trailing_zeros())?,
                retain: has(WILL_RETAIN),
                properties: reader.properties(version)?,
                topic: reader.portable_string()?,
                payload: reader.binary()?,
            })
        } else {
            None
        };
        // MQTT 3.1 lets the packet end before a field that its flags announce.
        let follows =
            |flag, rest: Reader<'_>| has(flag) && (version > Version::V31 || !rest.is_empty());
        let user = follows(USER, reader).then(|| reader.string()).transpose()?;
        let password = follows(PASSWORD, reader).then(|| reader.binary()).transpose()?;
        let (clean_start, password) = (has(CLEAN_START), password.map(|it| Password(it.into())));
        reader.finish()?;
        Ok(Self { clean_start, keep_alive_s, properties, client_id, will, user, password })
    }
}
