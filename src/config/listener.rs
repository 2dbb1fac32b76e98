//! The `[[listener]]` tables of a config file.

use std::net::{Ipv4Addr, SocketAddr};

use trifurca_engine::Protocols;
use trifurca_model::Namespace;

use super::document::{Entry, Problem, Table};
use super::reader::Reader;
use crate::serve::{Wanted, parse_address};

pub const KEYS: [&str; 6] =
    ["address", "namespace", "protocols", "proxy_protocol", "require_tls", "allow_anonymous"];

pub fn read(table: Table<'_>, reader: &mut Reader<'_>) -> Wanted {
    reader.take(table.require("address"));
    let mut wanted = Wanted::new(SocketAddr::from((Ipv4Addr::LOCALHOST, 0)));
    for entry in reader.known(table, &KEYS) {
        reader.take(set(&mut wanted, entry));
    }
    wanted
}

fn set(wanted: &mut Wanted, entry: Entry<'_>) -> Result<(), Problem> {
    match entry.key {
        "address" => {
            wanted.address =
                parse_address(entry.word()?.trim()).map_err(|why| entry.problem(why))?
        }
        "namespace" => {
            let namespace = Namespace::new(entry.text()?);
            namespace.check().map_err(|refusal| entry.problem(refusal.reason))?;
            wanted.namespace = Some(namespace.name);
        }
        "protocols" => wanted.protocols = protocols(entry)?,
        "proxy_protocol" => wanted.proxy_protocol = entry.switch()?,
        "require_tls" => wanted.require_tls = Some(entry.switch()?),
        "allow_anonymous" => wanted.allow_anonymous = Some(entry.switch()?),
        other => unreachable!("{other} is not among the keys"),
    }
    Ok(())
}

fn protocols(entry: Entry<'_>) -> Result<Protocols, Problem> {
    const CHOICE: &str = "list one or more of \"mqtt\", \"amqp\", \"kafka\" and \"http\"";
    let none = Protocols { mqtt: false, amqp: false, kafka: false, http: false };
    let mut chosen = none;
    for name in entry.texts()? {
        match name.to_lowercase().as_str() {
            "mqtt" => chosen.mqtt = true,
            "amqp" => chosen.amqp = true,
            "kafka" => chosen.kafka = true,
            "http" => chosen.http = true,
            _ => return Err(entry.problem(format!("{name:?} is not supported; {CHOICE}"))),
        }
    }
    Some(chosen).filter(|&it| it != none).ok_or_else(|| entry.problem(CHOICE))
}
