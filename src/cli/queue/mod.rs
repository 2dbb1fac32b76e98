//! `queue`: the commands that only queues have.

mod options;
mod peek;
mod redrive;

use anyhow::Result;
use clap::Subcommand;
use trifurca_model::Kind;
use ureq::http::Method;

use super::admin::{self, Named};
use super::client::Client;
use super::exchange::Binding;
use super::output::messages;
use crate::api::json::Discarded;

#[derive(Debug, Subcommand)]
pub enum Action {
    #[command(flatten)]
    Common(Box<admin::Action<options::Create>>),
    #[command(flatten)]
    Binding(Binding),
    /// Print messages that wait in one, and leave them there
    Peek(peek::Peek),
    /// Move dead letters back to the queues that they died in
    Redrive(redrive::Redrive),
    /// Discard the messages that wait in one
    Purge(Named),
}

impl Action {
    pub fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::Common(action) => action.run(client),
            Self::Binding(action) => action.run(client, Kind::Queue),
            Self::Peek(peek) => peek.run(client),
            Self::Redrive(redrive) => redrive.run(client),
            Self::Purge(Named { name }) => {
                let path = client.member(Kind::Queue, &name) + "/purge";
                client.report(&client.call(Method::POST, &path)?, |purged: &Discarded| {
                    format!("discarded {} from queue {name:?}", messages(purged.discarded))
                })
            }
        }
    }
}
