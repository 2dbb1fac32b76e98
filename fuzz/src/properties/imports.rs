//! Other brokers' files: what comes of them is valid, and grants no more than they did.

use fancy_regex::Regex;
use serde_json::json;
use trifurca::readers::{self, Import};
use trifurca_model::{Kind, NamePattern, Part, Resource, Topic, TopicPattern};

use super::{fields, texts};
use crate::target::Property;

/// RabbitMQ's definitions become an export, which imports as itself.
pub const DEFINITIONS: Property = Property {
    check: |input| {
        let Some(Ok(import)) = fields(input).map(|[text]| readers::definitions(text)) else {
            return;
        };
        assert!(import.users.iter().all(|user| user.check().is_ok()) || !import.is_foreign);
        let again = readers::definitions(&import.export).expect("it is an export");
        assert_eq!(again.export, import.export);
    },
    seeds: || {
        let exports = [
            include_str!("../../../tests/fixtures/rabbitmq-management.json"),
            include_str!("../../../tests/fixtures/rabbitmq-ctl.json"),
        ];
        // Small documents, since most changes to a large one only break its syntax.
        let mut seeds = texts(&exports);
        let whole: serde_json::Value = serde_json::from_str(exports[0]).expect("it is JSON");
        let sections = whole.as_object().into_iter().flatten();
        seeds.extend(sections.map(|(key, items)| json!({ key: items }).to_string().into_bytes()));
        seeds
    },
    words: &[
        "null",
        "[]",
        "{}",
        "-1",
        "1e99",
        "\"x-max-age\":\"7D\"",
        "\"namespaces\"",
        "{client_id}",
    ],
};

/// An input is a permission's expression, and a queue's name.
pub const PERMISSIONS: Property = Property {
    check: permissions,
    seeds: || texts(&["^(amq\\.gen.*|q[12]?)$\0q1", "^a.+b|c$\0abc", ".*\0q", "^(?!x)\\w+\0a*"]),
    words: &["(?i)", "(?s)", "(?m)", "{2}", "[^a]", ".*", ".+", "\\b", "%u", "{username}"],
};

/// An input is an ACL, a user, a topic to publish to, and a password file.
pub const MOSQUITTO: Property = Property {
    check: mosquitto,
    seeds: || {
        let passwords =
            format!("# note\nu:$7$101${}${}==\nv:plain", "A".repeat(16), "A".repeat(86));
        texts(&[
            "topic read #\nuser u\ntopic a/#\ntopic deny a/+/c\npattern write d/%u/%c\0u\0a/b/c\0",
            "pattern all/#\npattern deny all/k-%c/#\nuser u\ntopic write all/+\0u\0all/k-id\0",
            &format!("user u\ntopic readwrite v1.0\npattern %u\0u\0v1.0\0{passwords}"),
        ])
    },
    words: &[
        "\ntopic ",
        "\npattern ",
        "\nuser ",
        "deny ",
        "write ",
        "%u",
        "%c",
        "/#",
        "/+",
        "$queue",
    ],
};

const CLIENT_ID: &str = "id";

fn permissions(input: &[u8]) {
    let Some([expression, name]) = fields(input).filter(|[it, _]| it.len() < 100) else { return };
    let document = json!({
        "users": [{"name": "u"}],
        "permissions": [{"user": "u", "configure": "", "write": expression, "read": expression}],
        "topic_permissions":
            [{"user": "u", "exchange": "amq.topic", "write": expression, "read": expression}],
    });
    let Import { users, .. } = readers::definitions(&document.to_string()).expect("it is valid");
    let names = |rule: &String| {
        let pattern = NamePattern::parse(rule).expect("an import writes valid rules");
        pattern.for_user("u").matches(Resource::Destination(Kind::Queue), name)
    };
    // Beyond printable ASCII, this crate's expressions are not RabbitMQ's.
    let is_plain =
        |text: &str| !text.is_empty() && text.bytes().all(|it| matches!(it, b' '..=b'~'));
    // Its own refuse to count a repetition, so no file has that, and the crates differ on it.
    let is_stacked = ["*{", "+{", "?{", "}{"].into_iter().any(|it| expression.contains(it));
    if users.iter().any(|user| user.rules.consume.iter().any(names))
        && !is_stacked
        && [expression, name].into_iter().all(is_plain)
        && let Ok(Ok(was_granted)) = Regex::new(expression).map(|regex| regex.is_match(name))
    {
        assert!(was_granted, "{:?} grants {name:?}", users[0].rules.consume);
    }
}

fn mosquitto(input: &[u8]) {
    let Some([acl, name, topic, passwords]) = fields(input) else { return };
    let passwords = Some(passwords).filter(|text| !text.is_empty());
    let Ok(Import { users, .. }) = readers::mosquitto(passwords, acl) else { return };
    assert!(users.iter().all(|user| user.check().is_ok()));
    let user = users.iter().find(|user| user.name == name && name != "anonymous");
    let Some(user) = user.filter(|_| Topic::parse(topic.as_bytes()).is_ok()) else { return };
    let any_matches = |rules: &[String]| {
        rules.iter().any(|rule| {
            let parts = TopicPattern::parse(rule).expect("it has been checked").0;
            let levels = parts.iter().map(|part| match part {
                Part::Literal(level) => str::from_utf8(level).expect("a rule is text"),
                Part::One => "+",
                Part::Any => "#",
                Part::User => name,
                Part::Client => CLIENT_ID,
            });
            matches(&Vec::from_iter(levels).join("/"), topic)
        })
    };
    if any_matches(&user.rules.publish) && !any_matches(&user.rules.deny_publish) {
        assert!(mosquitto_allows(acl, name, topic), "{:?} grants {topic:?}", user.rules);
    }
}

/// The first that matches counts, of the user's denials, its grants, the patterns' denials and
/// their grants.
fn mosquitto_allows(acl: &str, user: &str, topic: &str) -> bool {
    fn split(text: &str) -> Option<(&str, &str)> {
        text.split_once([' ', '\t']).map(|(word, rest)| (word, rest.trim_start()))
    }
    let (mut is_theirs, mut matching) = (false, Vec::new());
    for (word, rest) in acl.lines().map(str::trim).filter_map(split) {
        let (access, filter) = split(rest).unwrap_or(("readwrite", rest));
        let filter = match word {
            "user" => {
                is_theirs = rest == user;
                continue;
            }
            "topic" if is_theirs => filter.to_owned(),
            "pattern" if !user.contains(['+', '#', '/']) => {
                Vec::from_iter(filter.split("%u").map(|it| it.replace("%c", CLIENT_ID))).join(user)
            }
            _ => continue,
        };
        if access != "read" && matches(&filter, topic) {
            matching.push((word == "pattern", access != "deny"));
        }
    }
    matching.into_iter().min().is_some_and(|(_, is_granted)| is_granted)
}

fn matches(filter: &str, topic: &str) -> bool {
    let mut levels = topic.split('/');
    if topic.starts_with('$') && filter.starts_with(['+', '#']) {
        return false;
    }
    for wanted in filter.split('/') {
        match (wanted, levels.next()) {
            ("#", _) => return true,
            (_, Some(level)) if wanted == "+" || wanted == level => {}
            _ => return false,
        }
    }
    levels.next().is_none()
}
