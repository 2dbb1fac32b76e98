//! DescribeConfigs: shows the configs of topics and of the broker.

use super::resource::{Resource, Subject};
use super::{for_each, respond, settings_of};
use crate::DecodeError;
use crate::api::plan::Plan;
use crate::api::{Action, Api, Call, THROTTLE_MS};
use crate::codec::Encoder;
use crate::configs::{Entry, Source, Topic, describe_broker};

pub(super) const API: Api =
    Api { key: 32, name: "DescribeConfigs", versions: 0..=4, flexible_from: 4, handle };

#[derive(Default)]
struct Described {
    entries: Vec<Entry>,
    is_read_only: bool,
}

fn handle<'a>(call: &mut Call<'a, '_>) -> Result<Action<'a>, DecodeError> {
    let (version, defaults) = (call.version, call.cluster.topics);
    let resources = call.request.structures(|request| {
        let resource = Resource::read(request)?;
        let keys = request.nullable_list(|request| request.string().map(String::from))?;
        Ok((resource, keys.unwrap_or_default()))
    })?;
    let has_synonyms = version >= 1 && call.request.bool()?;

    let plan = for_each(resources, |resource, keys| {
        let is_asked =
            move |entry: &Entry| keys.is_empty() || keys.iter().any(|it| it == entry.name);
        Ok(match resource.subject()? {
            Subject::Topic => {
                let name = resource.name.clone();
                settings_of(&name)?.map(move |settings| {
                    let (topic, settings) = (Topic { name: &name, defaults }, settings?);
                    let entries = topic.describe(&settings).filter(is_asked).collect();
                    Ok(Described { entries, is_read_only: false })
                })
            }
            Subject::Broker => {
                let mut entries = describe_broker(call.cluster, call.node);
                entries.retain(is_asked);
                Plan::Done(Ok(Described { entries, is_read_only: true }))
            }
            Subject::AllBrokers => Plan::Done(Ok(Described::default())),
        })
    });
    respond(plan, move |resources, response| {
        response.i32(THROTTLE_MS);
        response.structures(resources, |response, (resource, outcome)| {
            resource.write(&outcome, response);
            let Described { entries, is_read_only } = outcome.unwrap_or_default();
            response.structures(&entries, |response, entry| {
                write_entry(entry, is_read_only, has_synonyms, version, response);
            });
        });
        response.tags();
        None
    })
}

fn write_entry(
    entry: &Entry,
    is_read_only: bool,
    has_synonyms: bool,
    version: i16,
    response: &mut Encoder<'_>,
) {
    response.string(entry.name);
    response.string(entry.value());
    response.bool(is_read_only);
    if version == 0 {
        response.bool(entry.source() == Source::Default);
    } else {
        response.i8(entry.source() as i8);
    }
    response.bool(false); // sensitive
    if version >= 1 {
        let synonyms = if has_synonyms { &entry.layers[..] } else { &[] };
        response.structures(synonyms, |response, layer| {
            response.string(layer.name);
            response.string(&layer.value);
            response.i8(layer.source as i8);
        });
    }
    if version >= 3 {
        response.i8(entry.kind.id());
        response.nullable_string(None); // documentation
    }
}
