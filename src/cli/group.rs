//! `group`: consumer groups, their lag and their offsets.

use std::collections::BTreeSet;

use anyhow::Result;
use clap::Subcommand;
use clap::builder::NonEmptyStringValueParser;
use trifurca_model::{GroupReport, GroupState, MovedOffset};
use ureq::http::Method;

use super::admin::Named;
use super::client::Client;
use super::output::{self, headed, joined, or_dash, row, set_only, table};
use super::stream::{Chosen, place_help};
use crate::api::json::{Discarded, GROUPS, Group, List, Reset};
use crate::place::Place;

#[derive(Debug, Subcommand)]
pub enum Action {
    /// List them all, with their lag
    List,
    /// Show one's members, and its offset and lag in each partition
    Show(Named),
    /// Move the offsets of one that has no members
    #[command(mut_arg("partition", |arg| arg.requires("stream")))]
    Reset {
        #[command(flatten)]
        named: Named,
        #[arg(long, value_name = "PLACE", help = place_help("Where it reads next"))]
        to: Place,
        /// Only this stream, which may be new to it [default: all that it has offsets in]
        #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
        stream: Option<String>,
        #[command(flatten)]
        chosen: Chosen,
        /// Print what would move, and move nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Delete one that has no members, with its offsets
    Delete(Named),
}

impl Action {
    pub fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::List => client.report(&client.list(&client.within(GROUPS))?, overview),
            Self::Show(Named { name }) => {
                client.report(&client.call(Method::GET, &client.item(GROUPS, &name))?, details)
            }
            Self::Reset { named, to, stream, chosen, dry_run } => {
                let path = client.item(GROUPS, &named.name) + "/reset";
                let body = Reset { to, stream, partitions: chosen.into(), dry_run };
                client.report(&client.send(Method::POST, &path, &body)?, moves)?;
                if dry_run {
                    output::note("this was a dry run: nothing is moved");
                }
                Ok(())
            }
            Self::Delete(Named { name }) => {
                let deleted: Discarded =
                    client.call(Method::DELETE, &client.item(GROUPS, &name))?;
                client.report(&deleted, |_| format!("deleted group {name:?}"))
            }
        }
    }
}

fn overview(all: &List<Group>) -> String {
    let rows = all.items.iter().map(|Group { report, lag }| {
        let streams: BTreeSet<_> = report.partitions.iter().map(|it| &it.stream).collect();
        let (state, members) = (state(report.state), report.members.len());
        row![report.name, state, members, or_dash(*lag), joined(streams)]
    });
    headed("NAME STATE MEMBERS LAG STREAMS", rows)
}

fn details(Group { report, lag }: &Group) -> String {
    let head = table(set_only([
        ("name", Some(report.name.clone())),
        ("state", Some(state(report.state).to_owned())),
        ("type", Some(report.protocol_type.clone()).filter(|it| !it.is_empty())),
        ("assignor", report.protocol.clone()),
        ("generation", Some(report.generation.to_string())),
        ("lag", Some(or_dash(*lag))),
    ]));
    let members = (!report.members.is_empty()).then(|| members(report));
    let partitions = (!report.partitions.is_empty()).then(|| partitions(report));
    [Some(head), members, partitions].into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

fn members(GroupReport { members, partitions, .. }: &GroupReport) -> String {
    let rows = members.iter().map(|it| {
        let own = partitions.iter().filter(|part| part.member_id.as_ref() == Some(&it.member_id));
        row![it.member_id, it.client_id, or_dash(it.instance_id.as_ref()), it.host, own.count()]
    });
    headed("MEMBER CLIENT INSTANCE HOST PARTITIONS", rows)
}

fn partitions(report: &GroupReport) -> String {
    let rows = report.partitions.iter().map(|it| {
        let member = or_dash(it.member_id.as_ref());
        row![it.stream, it.partition, or_dash(it.offset), it.end_offset, or_dash(it.lag), member]
    });
    headed("STREAM PARTITION OFFSET END LAG MEMBER", rows)
}

fn moves(all: &List<MovedOffset>) -> String {
    let rows = all.items.iter().map(|it| row![it.stream, it.partition, or_dash(it.from), it.to]);
    headed("STREAM PARTITION FROM TO", rows)
}

fn state(state: GroupState) -> &'static str {
    match state {
        GroupState::Empty => "empty",
        GroupState::PreparingRebalance => "preparing-rebalance",
        GroupState::CompletingRebalance => "completing-rebalance",
        GroupState::Stable => "stable",
    }
}
