//! The history that a dead letter carries.

use DeathReason::{Expired, Rejected};
use trifurca_amqp::metadata::death::{Aftermath, Death, latest, record};

use super::*;

fn death<'a>(queue: &'a str, reason: DeathReason, topic: &'a str) -> Death<'a> {
    let topic = Topic::parse(topic.as_bytes()).unwrap();
    Death { queue, reason, time_ms: 5_999, topic, keeps_copies: true }
}

fn die(bytes: &mut Vec<u8>, death: Death<'_>) -> Aftermath {
    record(&bytes.clone(), Guarantee::AtLeastOnce, &death, bytes)
}

fn history(bytes: &[u8]) -> Vec<Table<'_>> {
    let Some(Value::Array(entries)) = headers(bytes).get("x-death") else { panic!("{bytes:?}") };
    let table = |entry| if let Value::Table(table) = entry { table } else { panic!("{entry:?}") };
    entries.values().map(table).collect()
}

#[test]
fn deaths_are_counted_by_queue_and_reason_with_the_latest_first() {
    let mut bytes = Vec::new();
    die(&mut bytes, death("work", Rejected, "$exchange/jobs/a/b"));
    die(&mut bytes, death("wait", Expired, "$queue/wait"));
    die(&mut bytes, death("work", Rejected, "$queue/work"));
    let (mut keys, mut entries) = (Vec::new(), Vec::new());
    let expected = [
        ("count", Value::Integer(2)),
        ("reason", Value::Text(b"rejected")),
        ("queue", Value::Text(b"work")),
        ("time", Value::Timestamp(5)),
        ("exchange", Value::Text(b"jobs")),
        ("routing-keys", Value::Array(Array::build([Value::Text(b"a.b")], &mut keys))),
    ];
    let [work, wait] = history(&bytes)[..] else { panic!("{bytes:?}") };
    assert_eq!(work, table(&expected, &mut entries));
    assert_eq!(wait.get("count"), Some(Value::Integer(1)));
    assert_eq!(headers(&bytes).get("x-first-death-exchange"), Some(Value::Text(b"jobs")));
    assert_eq!(headers(&bytes).get("x-last-death-exchange"), Some(Value::Text(b"")));
    assert_eq!(BasicProperties::decode(&bytes).unwrap().delivery_mode, Some(2));
}

#[test]
fn a_cycle_is_the_queues_since_the_last_rejection() {
    let mut bytes = Vec::new();
    assert_eq!(die(&mut bytes, death("a", Expired, "t")).cycle, ["a"]);
    assert_eq!(die(&mut bytes, death("b", DeathReason::Overflow, "t")).cycle, ["b", "a"]);
    assert!(die(&mut bytes, death("c", Rejected, "t")).cycle.is_empty());
    assert_eq!(die(&mut bytes, death("b", Expired, "t")).cycle, ["b"]);
}

#[test]
fn the_expiration_and_the_delay_go_and_other_headers_keep_their_bytes() {
    let entries = b"\x01ns\x00\x07\x07x-delayb\x09\x0bx-expiry-msb\x3c";
    let headers_in = Some(Table::parse(entries).unwrap());
    let mut bytes = Vec::new();
    BasicProperties { headers: headers_in, expiration: Some(b"60"), ..Default::default() }
        .write(&mut bytes);
    die(&mut bytes, death("q", Expired, "t"));
    assert!(headers(&bytes).as_bytes().starts_with(&entries[..5]));
    assert_eq!(headers(&bytes).get("x-delay"), None);
    assert_eq!(headers(&bytes).get("x-expiry-ms"), None);
    assert_eq!(BasicProperties::decode(&bytes).unwrap().expiration, None);
    assert_eq!(history(&bytes)[0].get("original-expiration"), Some(Value::Text(b"60")));
}

#[test]
fn copies_are_kept_only_with_the_messages_own_key() {
    let mut buffer = Vec::new();
    let keys = Value::Array(Array::build([Value::Text(b"k"), Value::Integer(1)], &mut buffer));
    let mut bytes = with_headers(&[("CC", keys)]);
    assert_eq!(die(&mut bytes, death("a", Rejected, "t")).copy_keys, [b"k"]);
    assert_eq!(headers(&bytes).get("CC"), Some(keys));
    let rekeyed = Death { keeps_copies: false, ..death("b", Rejected, "t") };
    assert!(die(&mut bytes, rekeyed).copy_keys.is_empty());
    assert_eq!(headers(&bytes).get("CC"), None);
}

#[test]
fn the_latest_death_gives_back_any_topic() {
    let (mut bytes, long) = (Vec::new(), "a/".repeat(200));
    assert_eq!(latest(&bytes), None);
    for topic in ["a/b", "$queue/a%2Fb", "$exchange/x", "$SYS/load", "caf%C3%A9", &long] {
        die(&mut bytes, death(topic, Rejected, topic));
        assert_eq!(latest(&bytes), Some((topic.into(), topic.into())));
    }
}

#[test]
fn a_long_history_is_brief_but_still_shows_its_cycle() {
    let (mut bytes, topic) = (Vec::new(), "t".repeat(10_000));
    let queues: Vec<_> = (0..100).map(|number| number.to_string()).collect();
    for (earlier, queue) in queues.iter().enumerate() {
        assert_eq!(die(&mut bytes, death(queue, Expired, &topic)).cycle.len(), earlier + 1);
    }
    assert!(bytes.len() < 40_000, "{}", bytes.len());
    for queue in &queues {
        die(&mut bytes, death(queue, Rejected, &topic));
    }
    assert_eq!(history(&bytes).len(), 3);
}

#[test]
fn a_forged_history_never_hides_the_real_death() {
    let mut genuine = Vec::new();
    die(&mut genuine, death("a", Expired, "$SYS/x"));
    die(&mut genuine, death("b", Rejected, "$queue/b"));
    for seed in 0..5_000 {
        let (mut random, mut bytes) = (fastrand::Rng::with_seed(seed), genuine.clone());
        for _ in 0..random.usize(1..4) {
            bytes[random.usize(..genuine.len())] = random.u8(..);
        }
        assert_eq!(die(&mut bytes, death("a", Expired, "t")).cycle[0], "a", "seed {seed}");
        let (queue, topic) = latest(&bytes).unwrap();
        assert!(queue == "a" && Topic::parse(&topic).is_ok(), "seed {seed}");
    }
}

#[test]
fn other_protocols_get_the_history_as_json() {
    let mut bytes = Vec::new();
    die(&mut bytes, death("q", Expired, "a/b"));
    let json = trifurca_amqp::metadata::decode(&bytes).take_header("x-death").unwrap();
    let expected = serde_json::json!([{
        "count": 1, "reason": "expired", "queue": "q", "time": 5,
        "exchange": "amq.topic", "routing-keys": ["a.b"],
    }]);
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&json).unwrap(), expected);
}
