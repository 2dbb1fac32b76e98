//! Producing to a topic's partitions, and fetching them without a group, over Kafka's protocol.

mod fetcher;
mod producer;

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use trifurca_kafka::ErrorCode;
use trifurca_kafka::client::{self, Cluster, PartitionInfo, Requests, Response};

pub(super) use self::fetcher::consumer;
pub(super) use self::producer::publisher;
use super::dial::Dial;
use super::site::Role;
use crate::target::Login;

const RETRY: Duration = Duration::from_millis(50);
const TOPIC_ALREADY_EXISTS: ErrorCode = ErrorCode(36);

/// Sees to it that the topic exists with that many partitions. A broker that has no CreateTopics
/// must make them on first use.
pub(super) fn create_topic(role: &Role<'_>, partitions: u16) -> Result<()> {
    let mut requests = Requests::new(&*role.name);
    let mut dial = connect(role, &role.target.address, &mut requests)?;
    requests.api_versions(&mut dial.out);
    if answer(&mut dial, "ApiVersions response", |it| Ok(it.offers_create_topic()?))? {
        requests.create_topic(&role.topic, partitions.into(), &mut dial.out);
        answer(&mut dial, "CreateTopics response", |response| match response.create_topic()? {
            (ErrorCode::NONE | TOPIC_ALREADY_EXISTS, _) => Ok(()),
            (code, text) => bail!("the broker refused: {}", explained(code, text)),
        })?;
    }
    dial_leader(role, &mut requests).map(drop)
}

/// Connects to one broker of the cluster, with SASL PLAIN if there is a login.
fn connect(role: &Role<'_>, address: &str, requests: &mut Requests) -> Result<Dial> {
    let mut dial = Dial::open(address, role.connector, role.timeout)?;
    let Some(Login { user, password }) = role.target.prefixed_login() else { return Ok(dial) };
    requests.sasl_handshake(&mut dial.out);
    let code = answer(&mut dial, "SaslHandshake response", |it| Ok(it.sasl_handshake()?))?;
    ensure!(code == ErrorCode::NONE, "the broker does not take SASL PLAIN: {code}");
    requests.sasl_plain(&user, password.as_bytes(), &mut dial.out);
    answer(&mut dial, "SaslAuthenticate response", |response| {
        match response.sasl_authenticate()? {
            (ErrorCode::NONE, _) => Ok(()),
            (code, text) => bail!("the broker refused the login: {}", explained(code, text)),
        }
    })?;
    Ok(dial)
}

/// Has the topic created if it is missing, and connects to its leader.
fn dial_leader(role: &Role<'_>, requests: &mut Requests) -> Result<Dial> {
    let mut dial = connect(role, &role.target.address, requests)?;
    let deadline = Instant::now() + role.timeout;
    loop {
        requests.metadata(Some(&[&role.topic]), true, &mut dial.out);
        match answer(&mut dial, "Metadata response", |it| leader_address(&it.metadata()?, role))? {
            Ok(address) if address == role.target.address => return Ok(dial),
            Ok(address) => return connect(role, &address, requests),
            Err(ErrorCode::LEADER_NOT_AVAILABLE | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
                if Instant::now() < deadline =>
            {
                std::thread::sleep(RETRY);
            }
            Err(code) => bail!("the broker did not create the topic {}: {code}", role.topic),
        }
    }
}

/// The one leader of the partitions in use. The inner error is the broker's, and may pass.
fn leader_address(cluster: &Cluster<'_>, role: &Role<'_>) -> Result<Result<String, ErrorCode>> {
    let partitions = match cluster.topics.first().map(|topic| &topic.partitions) {
        Some(Ok(partitions)) if !partitions.is_empty() => partitions,
        Some(Err(code)) => return Ok(Err(*code)),
        _ => return Ok(Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)),
    };
    let (topic, count) = (&role.topic, partitions.len());
    if let Some(wanted) = role.partitions.filter(|&wanted| usize::from(wanted) != count) {
        bail!("--partitions is {wanted}, and the topic {topic} has {count}");
    }
    let is_used = |it: &&PartitionInfo| it.index < partition_count(role);
    let leaders = partitions.iter().filter(is_used).map(|it| it.leader);
    let mut leaders = match leaders.collect::<Result<Vec<_>, _>>() {
        Ok(leaders) => leaders,
        Err(code) => return Ok(Err(code)),
    };
    leaders.dedup();
    ensure!(leaders.len() <= 1, "--partitions needs one broker to lead all of {topic}");
    let broker = cluster.brokers.iter().find(|broker| leaders.contains(&broker.node_id));
    Ok(broker.ok_or(ErrorCode::LEADER_NOT_AVAILABLE).map(
        |client::Broker { host, port, .. }| {
            if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
        },
    ))
}

fn partition_count(role: &Role<'_>) -> u32 {
    role.partitions.map_or(1, u32::from)
}

fn explained(code: ErrorCode, text: Option<&str>) -> String {
    text.map_or_else(|| code.to_string(), |text| format!("{code}, {text:?}"))
}

fn answer<T>(dial: &mut Dial, what: &str, read: impl Fn(Response<'_>) -> Result<T>) -> Result<T> {
    dial.exchange(what, |input, _| {
        Response::split_first(input)?
            .map(|(response, size)| Ok((read(response)?, size)))
            .transpose()
    })
}

fn each_response(
    input: &[u8],
    mut handle: impl FnMut(Response<'_>) -> Result<()>,
) -> Result<usize> {
    let mut rest = input;
    while let Some((response, size)) = Response::split_first(rest)? {
        handle(response)?;
        rest = &rest[size..];
    }
    Ok(input.len() - rest.len())
}
