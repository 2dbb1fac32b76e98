//! What RabbitMQ's permissions, policies and virtual hosts become.

use serde_json::{Value, json};
use trifurca_model::{Role, Rules};

use super::*;

/// Two exports of one RabbitMQ 4.2.5.
const BY_MANAGEMENT: &str = include_str!("../../../tests/fixtures/rabbitmq-management.json");
const BY_CTL: &str = include_str!("../../../tests/fixtures/rabbitmq-ctl.json");

fn translated(document: Value, only: Option<&str>) -> (Vec<NamespaceDefinitions>, Vec<String>) {
    let translation = translate(serde_json::from_value(document).unwrap(), only, true).unwrap();
    (translation.namespaces, translation.problems.lines())
}

/// The rules of a user in a virtual host with the queue `q`, and the topic exchanges `x` and `y`.
fn rules([configure, write, read]: [&str; 3], topics: &[[&str; 3]]) -> (Rules, Vec<String>) {
    let topics = topics.iter().map(|[exchange, write, read]| {
        json!({"user": "u", "exchange": exchange, "write": write, "read": read})
    });
    let document = json!({
        "users": [{"name": "u"}],
        "permissions": [{"user": "u", "configure": configure, "write": write, "read": read}],
        "topic_permissions": Vec::from_iter(topics),
        "queues": [{"name": "q"}],
        "exchanges": [{"name": "x", "type": "topic"}, {"name": "y", "type": "topic"}],
    });
    let (mut namespaces, problems) = translated(document, None);
    (namespaces[0].users.remove(0).rules.unwrap(), problems)
}

#[test]
fn all_permissions_are_all_rules_but_for_the_brokers_own_topics() {
    let (rules, problems) = rules([".*"; 3], &[]);
    assert_eq!(rules.publish, ["$exchange/#", "#", "$queue/+"]);
    assert_eq!(rules.subscribe, ["$exchange/#", "#"]);
    assert_eq!(([rules.consume, rules.manage] == [["*"]; 2], problems), (true, vec![]));
}

#[test]
fn a_reader_that_could_bind_no_queue_cannot_subscribe() {
    let (rules, _) = rules(["^q$", "^$", ".*"], &[]);
    let expected =
        Rules { consume: vec!["*".into()], manage: vec!["queue:q".into()], ..Rules::default() };
    assert_eq!(rules, expected);
}

#[test]
fn a_subscriber_manages_only_what_it_could_bind() {
    let (rules, problems) = rules([".*", "^q$", "^(q|x)$"], &[]);
    assert_eq!([rules.subscribe, rules.manage], [["$exchange/x/#"], ["queue:q"]]);
    assert!(problems[0].ends_with("it may now configure only what it may also write to"));
}

#[test]
fn an_expression_that_is_no_glob_covers_the_names_in_the_file() {
    let (rules, problems) = rules(["", r"^(?!amq\.|x)", r"^\w+$"], &[]);
    assert_eq!([rules.publish, rules.consume], [["$exchange/y/#"], ["queue:q"]]);
    assert_eq!(problems.iter().filter(|it| it.contains("no rule equals")).count(), 2);
}

#[test]
fn a_star_in_a_name_does_not_become_a_wildcard() {
    let (rules, problems) = rules(["", "", r"^a\*$|^%u$"], &[]);
    assert_eq!((rules.consume, problems.len()), (vec![], 2));
}

#[test]
fn a_topic_permission_narrows_its_exchange_alone() {
    let limit = ["x", r"^{username}\.{client_id}\..*|^a\.#$", r"^a\.|^b\.\*$"];
    let (rules, problems) = rules([".*"; 3], &[limit]);
    let of = |rules: &[String], exchange| -> Vec<String> {
        rules.iter().filter_map(|it| it.strip_prefix(exchange).map(Into::into)).collect()
    };
    assert_eq!(of(&rules.publish, "$exchange/x/"), ["u/%c/+/#"]);
    assert_eq!(of(&rules.subscribe, "$exchange/x/"), ["a/#", "b/+"]);
    assert_eq!(of(&rules.publish, "$exchange/y/"), ["#"]);
    assert!(!rules.publish.contains(&"$exchange/#".into()));
    assert_eq!(problems.iter().filter(|it| it.contains("topic permission write")).count(), 1);
}

#[test]
fn the_best_policy_and_the_operators_meet_the_arguments() {
    let policy = |name, priority, definition| json!({"name": name, "pattern": "^q", "priority": priority, "definition": definition});
    let document = json!({
        "queues": [{"name": "q", "arguments": {"x-max-length": 5, "x-dead-letter-exchange": "own"}}],
        "policies": [
            policy("low", 1, json!({"expires": 1})),
            policy("high", 2, json!({"max-length": 9, "message-ttl": 9, "dead-letter-exchange": "p", "ha-mode": "all"})),
        ],
        "parameters": [{"component": "operator_policy", "name": "cap", "value": [["pattern", ""], ["definition", [["message-ttl", 3]]]]}],
    });
    let (namespaces, problems) = translated(document, None);
    let settings = &namespaces[0].queues[0].settings;
    let found = ["max_length", "message_ttl_ms", "dead_letter_exchange", "expires_ms"]
        .map(|it| settings.get(it));
    assert_eq!(json!(found), json!([5, 3, "own", null]));
    assert!(problems.iter().any(|it| it.ends_with("\"ha-mode\" of policy \"high\" has no effect")));
}

#[test]
fn no_two_vhosts_share_a_namespace() {
    let vhosts = ["/a", "a", "default", "/", "/b", "日本"].map(|name| json!({"name": name}));
    let (namespaces, problems) = translated(json!({"vhosts": vhosts}), None);
    assert_eq!(Vec::from_iter(namespaces.iter().map(|it| &*it.name)), ["default", "a", "b"]);
    assert_eq!(problems.iter().filter(|it| it.contains("not imported")).count(), 3);
}

#[test]
fn a_vhost_that_the_file_does_not_list_is_pointed_out() {
    let document =
        json!({"vhosts": [{"name": "shop"}], "queues": [{"name": "q", "vhost": "Shop"}]});
    let (_, problems) = translated(document, None);
    assert!(matches!(&problems[..], [it] if it.starts_with("vhost \"Shop\"")), "{problems:?}");
}

#[test]
fn in_one_namespace_nobody_gets_a_role_beyond_it() {
    let export = || serde_json::from_str(BY_MANAGEMENT).unwrap();
    let role_of_root = |only| {
        let users = translated(export(), only).0.remove(0).users;
        users.into_iter().find(|it| it.name == "root").and_then(|it| it.role)
    };
    let roles = [None, Some("default"), Some("shop")].map(role_of_root);
    assert_eq!(roles, [Some(Role::BrokerAdmin), Some(Role::Admin), None]);
}

#[test]
fn an_old_file_has_joined_tags_and_names_no_algorithm() {
    let user = json!({"name": "a", "password_hash": "zUzF5sYEMGrAa1LbHYYk9cSEAFM=", "tags": "x, administrator"});
    let (namespaces, _) = translated(json!({"users": [user]}), None);
    let user = &namespaces[0].users[0];
    assert_eq!(user.role, Some(Role::BrokerAdmin));
    assert!(user.password_hash.as_ref().unwrap().0.starts_with("$rabbitmq-md5$"));
}

#[test]
fn the_export_of_rabbitmqctl_differs_by_its_internal_exchange() {
    let [whole, by_ctl] =
        [BY_MANAGEMENT, BY_CTL].map(|it| translated(serde_json::from_str(it).unwrap(), None).1);
    let further: Vec<_> = by_ctl.iter().filter(|it| !whole.contains(it)).collect();
    assert!(matches!(&further[..], [it] if it.contains("exports no internal one")), "{further:?}");
    assert!(!by_ctl.concat().contains("root-password"));
}
