//! `explain` and `drops`: where a message would go, and where some were lost.

use anyhow::Result;
use clap::Args;
use trifurca_model::{Reached, TopicError, dotted, format_time};
use ureq::http::Method;

use super::client::{Client, with_query};
use super::messages::preview;
use super::output::{self, escape, headed, joined, or_dash, row, spelled, table};
use crate::api::json::{Dropped, Explanation, List, TopicNames};

#[derive(Debug, Args)]
pub struct Explain {
    /// The topic, as a/b or a.b
    #[arg(value_parser = checked_topic)]
    topic: String,
    /// Judge the publish by this user's rules
    #[arg(long, value_name = "USER")]
    as_user: Option<String>,
    /// The MQTT client id that %c stands for in those
    #[arg(long, value_name = "ID", requires = "as_user")]
    client_id: Option<String>,
}

impl Explain {
    pub fn run(self, client: &Client) -> Result<()> {
        let Self { topic, as_user, client_id } = self;
        let query = [("topic", Some(topic)), ("user", as_user.clone()), ("client_id", client_id)];
        let path = with_query(&client.within("explain"), query);
        client.report(&client.call(Method::GET, &path)?, |it| explanation(it, as_user.as_deref()))
    }
}

pub fn drops(client: &Client) -> Result<()> {
    let all: List<Dropped> = client.list(&client.within("drops"))?;
    if all.items.is_empty() && !client.target.json {
        output::note(format_args!("no drop is on record in namespace {:?}", client.namespace));
        return Ok(());
    }
    client.report(&all, |all| {
        let rows = all.items.iter().map(|it| {
            let (last, reason) = (format_time(it.last_at_ms), spelled(it.reason));
            let (topic, payload) = (or_dash(it.topic.as_ref()), preview(&it.preview, it.size));
            let place = or_dash(Some(&it.place).filter(|place| !place.is_empty()));
            row![last, it.count, reason, place, topic, payload, it.detail]
        });
        headed("LAST COUNT REASON PLACE TOPIC PAYLOAD DETAIL", rows)
    })
}

/// Checks a topic, which the broker then reads for itself.
fn checked_topic(text: &str) -> Result<String, TopicError> {
    dotted::typed_topic(text).map(|_| text.to_owned())
}

fn explanation(it: &Explanation, user: Option<&str>) -> String {
    let mut parts = vec![names(&it.names)];
    parts.extend(match (&it.denial, user) {
        (Some(denial), _) => Some(format!("Denied: {}", escape(denial))),
        (None, Some(user)) => Some(format!("Allowed: user {user:?} may publish to it.")),
        (None, None) => None,
    });
    let lead = if it.denial.is_some() { "If it were allowed, it" } else { "It" };
    parts.push(match &it.reached[..] {
        [] => format!("{lead} would reach nothing: no filter or binding matches."),
        all => format!("{lead} would reach:\n{}", reached(all)),
    });
    parts.extend(it.is_cut_short.then(|| "It would reach more than is listed.".to_owned()));
    parts.join("\n\n")
}

fn names(TopicNames { mqtt, amqp, kafka }: &TopicNames) -> String {
    table([
        row!["MQTT", mqtt],
        row!["AMQP", format!("exchange {:?}, routing key {:?}", amqp.exchange, amqp.routing_key)],
        row!["Kafka", kafka.as_deref().unwrap_or("no Kafka topic can have this name")],
    ])
}

fn reached(all: &[Reached]) -> String {
    let rows = all.iter().map(|Reached { kind, name, through, withheld }| {
        row![spelled(kind), name, joined(through), withheld.as_deref().unwrap_or_default()]
    });
    let is_any_withheld = all.iter().any(|it| it.withheld.is_some());
    headed(if is_any_withheld { "KIND NAME THROUGH BUT" } else { "KIND NAME THROUGH" }, rows)
}
