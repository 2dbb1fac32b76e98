//! `client`: the connections that are open now, in every protocol.

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};
use serde::de::IgnoredAny;
use trifurca_model::format_time;
use ureq::http::Method;

use super::Exit;
use super::client::Client;
use super::output::{headed, listed, or_dash, row, set_only, table};
use super::sessions::SESSIONS;
use crate::api::json::{ClientSession, Connection, List};
use crate::units::rounded_bytes;

const CONNECTIONS: &str = "connections";

#[derive(Debug, Subcommand)]
pub enum Action {
    /// List those that are connected
    List,
    /// Show one's traffic, and what it consumes
    Show(Which),
    /// Close one's connection; it may connect again
    Disconnect(Which),
}

#[derive(Debug, Args)]
#[group(required = true, multiple = false)]
pub struct Which {
    /// The id of its connection, or else its MQTT client id
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    id: Option<String>,
    /// Its MQTT client id, even if that is also the id of some connection
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    client_id: Option<String>,
}

impl Action {
    pub fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::List => client.report(&client.list(&client.within(CONNECTIONS))?, overview),
            Self::Show(which) => client.report(&which.find(client)?, details),
            Self::Disconnect(which) => {
                let found = which.find(client)?;
                client.call::<IgnoredAny>(Method::DELETE, &client.item(CONNECTIONS, &found.id))?;
                client
                    .report(&found, |it| format!("closed connection {:?} from {}", it.id, it.peer))
            }
        }
    }
}

impl Which {
    fn find(self, client: &Client) -> Result<Connection> {
        let connection = |id: &str| client.find(&client.item(CONNECTIONS, id));
        if let Some(found) = self.id.as_deref().map(connection).transpose()?.flatten() {
            return Ok(found);
        }
        let id = self.id.or(self.client_id).expect("the arguments require one");
        let session: Option<ClientSession> = client.find(&client.item(SESSIONS, &id))?;
        let id_now = session.as_ref().and_then(|it| it.connection.as_deref());
        id_now.map(connection).transpose()?.flatten().ok_or_else(|| {
            Exit::NotFound.error(match session {
                Some(_) => format!("client {id:?} is not connected; see `trifurca session show`"),
                None => format!("no client has the id {id:?}; see `trifurca client list`"),
            })
        })
    }
}

fn overview(all: &List<Connection>) -> String {
    let rows = all.items.iter().map(|it| {
        let (user, client_id) = (or_dash(it.user.as_ref()), or_dash(it.client_id.as_ref()));
        let [received, sent] = [it.received_bytes, it.sent_bytes].map(rounded_bytes);
        row![
            it.id,
            protocol(it),
            it.peer,
            format_time(it.opened_at_ms),
            received,
            sent,
            user,
            client_id
        ]
    });
    headed("ID PROTOCOL PEER SINCE RECEIVED SENT USER CLIENT-ID", rows)
}

fn details(it: &Connection) -> String {
    let mut rows = set_only([
        ("id", Some(it.id.clone())),
        ("protocol", Some(protocol(it))),
        ("peer", Some(it.peer.to_string())),
        ("user", it.user.clone()),
        ("client id", it.client_id.clone()),
        ("since", Some(format_time(it.opened_at_ms))),
        ("received from it", Some(rounded_bytes(it.received_bytes))),
        ("sent to it", Some(rounded_bytes(it.sent_bytes))),
        ("waiting for it", Some(rounded_bytes(it.waiting_bytes))),
        ("paused for", it.paused_for.clone()),
    ]);
    rows.extend(listed("consumes", it.sources.iter().cloned()));
    table(rows)
}

fn protocol(it: &Connection) -> String {
    let layers = [Some(&*it.protocol), it.is_websocket.then_some("ws"), it.is_tls.then_some("tls")];
    layers.into_iter().flatten().collect::<Vec<_>>().join("+")
}
