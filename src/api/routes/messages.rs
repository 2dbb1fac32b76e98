//! Publishing a message, and listing and clearing retained ones.

use axum::Json;
use axum::extract::State;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use schemars::JsonSchema;
use serde::Deserialize;
use trifurca_model::{
    self as model, AdminReply, AdminRequest, Dialect, Field, Filter, Guarantee, Kind, Message,
    Metadata, OwnedMessage, Paged, Properties, RetainedReport, Topic,
};

use super::{Answer, Asker, path};
use crate::api::access::{Caller, Need};
use crate::api::definition::{parse_filter, parse_topic};
use crate::api::engine::Engine;
use crate::api::error::Error;
use crate::api::extract::{Body, Names, Paging, Query};
use crate::api::json::{Discarded, Headers, Outcome, Page, Publish, Published, Retained};
use crate::api::object::Object;
use crate::api::table::Table;

pub fn add(table: &mut Table) {
    table.post(&path("publish"), Need::Admin, "Publish a message, or send one to a queue", publish);
    table.get(&path("retained"), Need::Monitor, "List the retained messages", list_retained);
    table.delete(&path("retained"), Need::Admin, "Remove retained messages", clear_retained);
}

async fn publish(
    engine: State<Engine>,
    caller: Asker,
    Names(namespace): Names<String>,
    Body(body): Body<Publish>,
) -> Answer<Published> {
    let (message, user) = (message(body)?, caller.name_in(&namespace).map(Into::into));
    let topic = message.view().topic.to_string();
    let outcome =
        match engine.administer(&namespace, AdminRequest::Publish { message, user }).await? {
            AdminReply::Published(model::Outcome::Routed) => Outcome::Routed,
            AdminReply::Published(model::Outcome::Unroutable) => Outcome::Unroutable,
            AdminReply::Published(model::Outcome::Rejected) => Outcome::Rejected,
            AdminReply::Published(model::Outcome::Denied) => {
                return Err(Error::forbidden(format!("the publish to {topic:?} is denied")));
            }
            other => unreachable!("{other:?} does not answer Publish"),
        };
    Ok(Json(Published { outcome }))
}

/// The message as an MQTT 5 client would publish it at QoS 1.
fn message(body: Publish) -> Result<OwnedMessage, Error> {
    let Publish { topic, queue, payload, payload_base64, headers, content_type, retain } = body;
    let mut buffer = Vec::new();
    let topic = match (topic, queue) {
        (Some(typed), None) => {
            buffer = parse_topic(&typed)?.into();
            Topic::from_checked(&buffer)
        }
        (None, Some(queue)) => {
            Kind::Queue.check_name(&queue)?;
            Topic::of_queue(queue.as_bytes(), &mut buffer)
        }
        _ => return Err(Error::invalid("give either a \"topic\" or a \"queue\"")),
    };
    if topic.is_brokers_own() {
        return Err(Error::forbidden(format!("only the broker publishes to {topic:?}")));
    }
    if retain && topic.queue_name().is_some() {
        return Err(Error::invalid("a message that is sent to a queue cannot be retained"));
    }
    let payload = match (payload, payload_base64) {
        (text, None) => text.unwrap_or_default().into_bytes(),
        (None, Some(encoded)) => STANDARD.decode(encoded).map_err(|error| {
            Error::invalid(format!("\"payload_base64\" is not Base64: {error}"))
        })?,
        _ => return Err(Error::invalid("give either a \"payload\" or a \"payload_base64\"")),
    };

    let mut properties = Properties::default();
    if let Some(content_type) = content_type {
        properties.set(Field::ContentType, content_type.into_bytes());
    }
    let headers: Vec<_> = match headers {
        Headers::Named(all) => all.into_iter().collect(),
        Headers::Listed(all) => all.into_iter().map(|it| (it.name, it.value)).collect(),
    };
    let bytes = |text: String| text.into_bytes().into();
    for (name, value) in headers {
        properties.push_header(model::Header { name: bytes(name), value: value.map(bytes) });
    }
    let (expiry_ms, mut metadata) = (properties.number(Field::ExpiryMs), Vec::new());
    trifurca_mqtt::metadata::encode(properties, &mut metadata);
    Ok(OwnedMessage::from(&Message {
        topic,
        metadata: Metadata { dialect: Dialect::Mqtt, bytes: &metadata },
        payload: Some(&payload),
        guarantee: Guarantee::AtLeastOnce,
        expiry_ms,
        retain,
    }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Listing {
    /// Only those that match.
    filter: Option<String>,
    /// The most items, from 1 to 1000; by default 100.
    limit: Option<usize>,
    /// The `next` of the part before.
    after: Option<String>,
}

async fn list_retained(
    engine: State<Engine>,
    caller: Asker,
    Names(namespace): Names<String>,
    Query(Listing { filter, limit, after }): Query<Listing>,
) -> Answer<Page<Retained>> {
    let request = AdminRequest::Retained(optional(filter)?, Paging { limit, after }.page()?);
    let retained = |RetainedReport { topic, size, preview: start, published_at_ms }| Retained {
        topic,
        size,
        published_at_ms,
        preview: preview(&caller, &start, size),
    };
    match engine.administer(&namespace, request).await? {
        AdminReply::Retained(Paged { items, next }) => {
            Ok(Json(Page { items: items.into_iter().map(retained).collect(), next }))
        }
        other => unreachable!("{other:?} does not answer Retained"),
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Clearing {
    /// Only those that match; by default all.
    filter: Option<String>,
}

async fn clear_retained(
    engine: State<Engine>,
    Names(namespace): Names<String>,
    Query(Clearing { filter }): Query<Clearing>,
) -> Answer<Discarded> {
    match engine.administer(&namespace, AdminRequest::ClearRetained(optional(filter)?)).await? {
        AdminReply::Cleared(discarded) => Ok(Json(Discarded { discarded })),
        other => unreachable!("{other:?} does not answer ClearRetained"),
    }
}

fn optional(filter: Option<String>) -> Result<Option<Filter>, Error> {
    filter.as_deref().map(parse_filter).transpose()
}

/// The `start` of a payload of `size` bytes, if `caller` may read messages.
pub fn preview(caller: &Caller, start: &[u8], size: u64) -> Object {
    let start = match str::from_utf8(start) {
        // Text that was cut inside a character is still text.
        Err(cut) if cut.error_len().is_none() && size > start.len() as u64 => {
            &start[..cut.valid_up_to()]
        }
        _ => start,
    };
    Object::default().with_bytes("preview", caller.role().is_admin().then_some(start))
}
