//! The users and rules that Mosquitto's files become, and what is reported instead.

use super::*;

/// Of the password `secret`, by `mosquitto_passwd`.
const HASH: &str = "$7$101$tFkepDXxPp2FA/hG$pPFbwentt0SbpUby5nro39ezxlrB7SZCxv3+K6tFMzvaIGhd0dctG0tQeI0VuobZ69savg5Vu8ysZanDvMVb1Q==";

fn rules_of(user: &str, acl: &str) -> (Rules, Vec<String>) {
    let mut problems = Problems::default();
    let rules = rights::rules(&Acl::parse(acl).unwrap(), Some(user), &mut problems).unwrap();
    (rules, problems.lines())
}

fn imported(passwords: Option<&str>, acl: &str) -> (Vec<(String, Rules)>, Vec<String>) {
    let passwords = passwords.map(|text| Passwords::parse(text).unwrap());
    let Translation { mut namespaces, problems, .. } =
        translate(passwords, Some(Acl::parse(acl).unwrap()), "default");
    let users = namespaces.remove(0).users.into_iter().map(|it| (it.name, it.rules.unwrap()));
    (users.collect(), problems.lines())
}

#[test]
fn each_access_goes_to_its_rules() {
    let acl = "user a\ntopic read r/#\ntopic write w x\ntopic v1.0\ntopic deny r/+/secret\n\
               user b\ntopic other\npattern read dev-%u/%c";
    let (rules, problems) = rules_of("a", acl);
    assert_eq!(rules.publish, ["v1\\.0", "w x"]);
    assert_eq!(rules.subscribe, ["dev-a/%c", "r/#", "v1\\.0"]);
    assert_eq!([rules.deny_publish, rules.deny_subscribe], [["r/+/secret"]; 2]);
    assert!(rules.narrow_subscriptions && problems.is_empty());
}

#[test]
fn a_users_grant_overrules_a_patterns_denial_where_rules_can_say_so() {
    let patterns = "pattern all/#\npattern deny all/keys/#\npattern deny else/#\n";
    let (rules, problems) = rules_of("a", &format!("{patterns}user a\ntopic read #"));
    assert_eq!(rules.deny_publish, ["all/keys/#"]);
    assert!(rules.deny_subscribe.is_empty() && problems.is_empty());

    let (rules, problems) = rules_of("a", &format!("{patterns}user a\ntopic read all/keys/+"));
    assert_eq!(rules.deny_subscribe, ["all/keys/#"]);
    assert_eq!(
        problems,
        ["line 5 of the ACL, for user \"a\": may no longer read what line 2 denies"]
    );
}

#[test]
fn what_no_rule_can_spell_is_granted_less_and_denied_more() {
    let acl = "pattern a/#\npattern b/dev-%c\npattern deny a/x-%c\nuser u\ntopic *\ntopic c/%u\n\
               topic $queue/#";
    let (rules, problems) = rules_of("u", acl);
    assert_eq!([rules.publish, rules.deny_publish], [["a/#"], ["a/+"]]);
    assert_eq!(problems.len(), 5, "{problems:?}");
}

#[test]
fn a_pattern_that_serves_nobody_is_reported_once() {
    let (_, problems) = imported(None, "pattern dev-%c\nuser a\nuser b");
    assert_eq!(problems, ["line 1 of the ACL: not imported: no rule can spell \"dev-%c\""]);
}

#[test]
fn a_user_is_left_out_rather_than_lose_a_denial() {
    let (users, problems) = imported(None, "user u\ntopic $x%c/#\ntopic deny $x%c/a");
    assert!(users.iter().all(|(name, _)| name != "u"));
    assert!(problems.last().unwrap().ends_with("no rule can deny what line 3 does"));
}

#[test]
fn a_name_is_never_a_wildcard_or_a_destination() {
    for name in ["+", "#", "a/b", "$queue", "%c"] {
        let (rules, problems) = rules_of(name, "pattern %u/x");
        assert!(rules.publish.is_empty() && problems.len() == 1, "{name}: {rules:?}");
    }
}

#[test]
fn anonymous_clients_get_their_section_and_not_a_user_of_that_name() {
    let passwords = format!("anonymous:{HASH}\na:{HASH}");
    let acl = "topic read news\npattern read %u\npattern read c/%c\nuser anonymous\ntopic #";
    let (users, problems) = imported(Some(&passwords), acl);
    let [(a, _), (anonymous, rules)] = &users[..] else { panic!("{users:?}") };
    assert_eq!([a, anonymous], ["a", "anonymous"]);
    assert_eq!(rules.subscribe, ["c/%c", "news"]);
    assert!(rules.publish.is_empty() && problems[0].contains("clients with no login"));
}

#[test]
fn a_bad_line_of_passwords_is_reported_and_not_quoted() {
    let passwords = format!("# note\n\na : {HASH}\nb:hunter2\nhunter2\na:{HASH}");
    let (users, problems) = imported(Some(&passwords), "user b\ntopic #");
    assert_eq!((users.len(), users[0].0.as_str(), problems.len()), (2, "a", 4));
    assert!(problems[0].starts_with("line 4 ") && !problems.concat().contains("hunter2"));
}

#[test]
fn a_bad_line_of_an_acl_is_an_error() {
    for line in ["topic dney a", "topic a/#/b", "topic a+", "topic", "user", "a:hunter2"] {
        let error = format!("{:#}", Acl::parse(&format!("# note\n{line}")).unwrap_err());
        assert!(error.starts_with("line 2: ") && !error.contains("hunter2"), "{error}");
    }
}
