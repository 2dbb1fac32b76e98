//! `/metrics`: what the shards count, in Prometheus's text format.

mod counters;
mod destinations;
mod families;
mod page;
mod shards;

use std::collections::BTreeMap;
use std::fmt;

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, prometheus_text};
use prometheus_client::registry::Registry;
use trifurca_model::{Description, GroupReport, Kind, ShardMetrics, ShardStatus};

pub use self::counters::sum;
use self::families::Families;
use self::page::Page;
use super::engine::{Engine, aside};
use super::error::Error;
use super::openapi::{Draft, Output};
use crate::space::Space;

const MEDIA_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// The text of one scrape.
#[derive(Debug)]
pub struct Exposition(String);

impl IntoResponse for Exposition {
    fn into_response(self) -> Response {
        ([(CONTENT_TYPE, MEDIA_TYPE)], self.0).into_response()
    }
}

impl Output for Exposition {
    fn describe(draft: &mut Draft<'_>) {
        draft.answer(200, MEDIA_TYPE, serde_json::json!({ "type": "string" }));
    }
}

/// What the engine has told for one scrape.
#[derive(Debug)]
struct Snapshot {
    tenants: Vec<Tenant>,
    /// Left out of a scrape of one namespace.
    host: Option<(Vec<ShardMetrics>, Space)>,
}

#[derive(Debug)]
struct Tenant {
    name: String,
    counters: ShardStatus,
    quotas: trifurca_model::Quotas,
    destinations: Vec<Description>,
    groups: Vec<GroupReport>,
}

/// The metrics of `only` one namespace, or else of all and of the shards.
pub async fn scrape(engine: &Engine, only: Option<&str>) -> Result<Exposition, Error> {
    let namespaces = match only {
        Some(name) => vec![engine.namespace(name).await?],
        None => engine.namespaces().await?,
    };
    let shards = engine.metrics().await?;
    let mut counted = BTreeMap::<&str, Vec<_>>::new();
    for (name, counters) in shards.iter().flat_map(|shard| &shard.namespaces) {
        counted.entry(name).or_default().push(counters);
    }
    let mut tenants = Vec::new();
    for trifurca_model::Namespace { name, quotas, .. } in namespaces {
        let counters = sum(counted.remove(name.as_str()).unwrap_or_default());
        match contents(engine, &name).await {
            Ok((destinations, groups)) => {
                tenants.push(Tenant { name, counters, quotas, destinations, groups });
            }
            // It has just been deleted.
            Err(error) if error.is_unknown_namespace() => {}
            Err(error) => return Err(error),
        }
    }
    let host = only.is_none().then(|| (shards, *engine.space.borrow()));
    aside(|| Snapshot { tenants, host }.into_text()).await
}

async fn contents(
    engine: &Engine,
    namespace: &str,
) -> Result<(Vec<Description>, Vec<GroupReport>), Error> {
    let mut all = Vec::new();
    for kind in [Kind::Queue, Kind::Subscription, Kind::Stream, Kind::ReplayLog] {
        all.extend(engine.all_destinations(namespace, kind).await?);
    }
    Ok((all, engine.groups(namespace).await?))
}

impl Snapshot {
    fn into_text(self) -> Exposition {
        let (mut registry, mut page) = (Registry::with_prefix("trifurca"), Page::new());
        registry.register_collector(Box::new(self));
        prometheus_text::encode(&mut page, &registry).expect("a string takes everything");
        Exposition(page.text)
    }
}

impl Collector for Snapshot {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let mut families = Families(encoder);
        if let Some((shards, space)) = &self.host {
            shards::encode(&mut families, shards, *space)?;
        }
        counters::encode(&mut families, &self.tenants)?;
        destinations::encode(&mut families, &self.tenants)
    }
}
