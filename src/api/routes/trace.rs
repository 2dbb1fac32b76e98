//! Where a message would go, and where messages were lost.

use std::cmp::Reverse;

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Deserialize;
use trifurca_model::{self as model, AdminReply, AdminRequest, Kind, Topic, dotted, exchange};

use super::messages::preview;
use super::{Answer, Asker, path};
use crate::api::access::Need;
use crate::api::definition::parse_topic;
use crate::api::engine::Engine;
use crate::api::error::Error;
use crate::api::extract::{Names, Paging, Query};
use crate::api::json::{AmqpAddress, Dropped, Explanation, Page, TopicNames};
use crate::api::table::Table;

pub fn add(table: &mut Table) {
    table.get(&path("explain"), Need::Monitor, "Tell where a message would go", explain);
    table.get(&path("drops"), Need::Monitor, "List the recent drops, the latest first", drops);
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Question {
    /// In either spelling.
    topic: String,
    /// The publisher, whose rules are to judge it. Only an admin may name one.
    user: Option<String>,
    /// What `%c` stands for in those.
    client_id: Option<String>,
}

async fn explain(
    engine: State<Engine>,
    caller: Asker,
    Names(namespace): Names<String>,
    Query(Question { topic, user, client_id }): Query<Question>,
) -> Answer<Explanation> {
    if user.is_some() {
        // It shows that user's rules at work.
        caller.check(Need::Admin)?;
    }
    let topic = parse_topic(&topic)?;
    let request = AdminRequest::Explain { topic: topic.clone(), user, client_id };
    match engine.administer(&namespace, request).await? {
        AdminReply::Explanation(model::Explanation { denial, reached, is_cut_short }) => {
            let names = names(Topic::from_checked(topic.as_bytes()));
            Ok(Json(Explanation { topic, names, denial, reached, is_cut_short }))
        }
        other => unreachable!("{other:?} does not answer Explain"),
    }
}

fn names(topic: Topic<'_>) -> TopicNames {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let mut key = Vec::new();
    let (exchange, _) = exchange::from_topic(topic, &mut key);
    let amqp = AmqpAddress { exchange: text(&exchange), routing_key: text(&key) };
    let kafka = dotted::topic_to_key(topic, &mut key).then(|| text(&key));
    let kafka = kafka.filter(|name| Kind::Stream.check_name(name).is_ok());
    TopicNames { mqtt: topic.to_string(), amqp, kafka }
}

async fn drops(
    engine: State<Engine>,
    caller: Asker,
    Names(namespace): Names<String>,
    Query(paging): Query<Paging>,
) -> Answer<Page<Dropped>> {
    let page = paging.page()?;
    let all = match engine.administer(&namespace, AdminRequest::Drops).await? {
        AdminReply::Drops(all) => all,
        other => unreachable!("{other:?} does not answer Drops"),
    };
    let dropped = |it: model::Dropped| Dropped {
        first_at_ms: it.first_at_ms,
        last_at_ms: it.last_at_ms,
        count: it.count,
        reason: it.reason,
        place: it.place,
        detail: it.detail,
        topic: it.topic,
        size: it.size,
        preview: preview(&caller, &it.preview, it.size),
    };
    page_of(all.into_iter().map(dropped).collect(), page).map(Json)
}

/// Drops have no names. A page ends at `TIME-N`: after the Nth of those with that `last_at_ms`,
/// which new drops do not move.
fn page_of(mut all: Vec<Dropped>, page: model::Page) -> Result<Page<Dropped>, Error> {
    all.sort_by_key(|it| Reverse(it.last_at_ms));
    let later_than = |time_ms| all.partition_point(|it| it.last_at_ms > time_ms);
    let index = |after: &str| {
        let (time_ms, seen) = after.split_once('-')?;
        let (time_ms, seen) = (time_ms.parse().ok()?, seen.parse().ok()?);
        let then = all[later_than(time_ms)..].iter().take_while(|it| it.last_at_ms == time_ms);
        Some(later_than(time_ms) + then.take(seen).count())
    };
    let start = page.after.as_deref().map_or(Some(0), index);
    let start = start.ok_or_else(|| Error::invalid("\"after\" is not the \"next\" of a page"))?;
    let end = all.len().min(start + page.limit);
    let next =
        all.get(end).map(|it| format!("{}-{}", it.last_at_ms, end - later_than(it.last_at_ms)));
    Ok(Page { items: all.drain(start..end).collect(), next })
}
