//! What is there before a script starts, so that its first steps have something to act on.

use std::sync::LazyLock;

use trifurca_model::{
    AdminRequest, Cleanup, DEFAULT_NAMESPACE, Definition, ExchangeSettings, ExchangeType, Filter,
    IfExists, Namespace, QueueSettings, REPLAY_LOG, ReplayLogSettings, Request, Settings,
    StreamSettings, limits,
};
use trifurca_storage::sim::SimDisk;

use super::{Broker, START, bystander};

/// The data directory of a broker with one shard, which has stopped.
pub fn furnished_disk() -> SimDisk {
    static DISK: LazyLock<SimDisk> = LazyLock::new(|| {
        let mut broker = Broker::start(SimDisk::new(1), 1, START).expect("the disk is new");
        let namespace = AdminRequest::CreateNamespace(Namespace::new(bystander::NAMESPACE));
        let destinations = definitions().map(|it| Request::Create(it, IfExists::Refuse));
        for request in destinations.into_iter().chain([Request::Admin(namespace.into())]) {
            let ticket = broker.ask(DEFAULT_NAMESPACE, request);
            broker.settle().expect("the disk is new");
            broker.answer(ticket).expect("it has settled").expect("the request is valid");
        }
        broker.stop().expect("the disk is new")
    });
    DISK.clone()
}

fn definitions() -> [Definition; 6] {
    let bound = |name: &str, settings: Settings, filters: &[&str]| Definition {
        filters: filters.iter().map(|it| Filter::parse(it).expect("it is a filter")).collect(),
        ..Definition::new(name, settings)
    };
    let work = QueueSettings {
        max_priority: 3,
        max_length: Some(6),
        delivery_limit: Some(2),
        dead_letter_exchange: Some(String::new()),
        dead_letter_key: Some("d".into()),
        ..QueueSettings::default()
    };
    let stream =
        StreamSettings { partitions: 2, ..StreamSettings::default_for("t", Cleanup::Delete) };
    let replay_log = ReplayLogSettings { max_bytes: limits::REPLAY_LOG_MIN_BYTES };
    [
        bound("q", work.into(), &["a/#", "t"]),
        bound("d", QueueSettings::default().into(), &[]),
        bound("t", stream.into(), &["t", "a/+"]),
        bound("s", Settings::Subscription, &["#"]),
        bound("x", Settings::Exchange(ExchangeSettings::new(ExchangeType::Topic)), &[]),
        bound(REPLAY_LOG, Settings::ReplayLog(replay_log), &[]),
    ]
}
