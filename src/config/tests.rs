//! Which source of a setting wins, and how a config file is read and its problems reported.

use std::fs;

use clap::Parser;
use serde_json::{Value, json};

use super::*;

#[derive(Parser)]
struct Serve {
    #[command(flatten)]
    arguments: Arguments,
}

/// The settings from a file of `content`, beside which `password` holds "hunter2".
fn load(content: impl AsRef<[u8]>, variables: &[(&str, &str)], typed: &[&str]) -> Result<Settings> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("a.toml");
    fs::write(&path, content).unwrap();
    fs::write(path.with_file_name("password"), "\u{feff}hunter2\r\n").unwrap();
    let variable = |name: &str| match name {
        CONFIG_VARIABLE => Some(path.clone().into()),
        _ => variables.iter().find(|(it, _)| *it == name).map(|(_, value)| value.into()),
    };
    Serve::parse_from([&["serve"], typed].concat()).arguments.settings_with(variable)
}

/// Each as `LINE: what`.
fn problems(content: &str) -> Vec<String> {
    let error = load(content, &[], &[]).unwrap_err().to_string();
    error.lines().filter_map(|line| Some(line.split_once("a.toml:")?.1.to_owned())).collect()
}

fn declared(content: impl AsRef<[u8]>) -> Value {
    json!(load(content, &[], &[]).unwrap().namespaces)
}

fn ports(settings: Result<Settings>) -> Vec<u16> {
    settings.unwrap().listeners.iter().map(|it| it.address.port()).collect()
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file_which_beats_the_default() {
    let (file, variable) = ("disk_reserve = 1", [("TRIFURCA_DISK_RESERVE", "2")]);
    let reserve = |settings: Result<Settings>| settings.unwrap().options.disk_reserve;
    assert_eq!(reserve(load(file, &variable, &["--disk-reserve=3"])), Some(3));
    assert_eq!(reserve(load(file, &variable, &[])), Some(2));
    assert_eq!(reserve(load(file, &[("TRIFURCA_DISK_RESERVE", "")], &[])), Some(1));
    assert_eq!(reserve(load("", &[], &[])), None);
}

#[test]
fn a_variable_can_turn_a_switch_off_and_is_named_if_it_is_wrong() {
    let with = |value| load("allow_anonymous = true", &[("TRIFURCA_ALLOW_ANONYMOUS", value)], &[]);
    assert!(with("").unwrap().options.allow_anonymous);
    assert!(!with("false").unwrap().options.allow_anonymous);
    let error = with("maybe").unwrap_err();
    assert_eq!(format!("{error:#}"), "TRIFURCA_ALLOW_ANONYMOUS: write true or false");
}

#[test]
fn the_admin_password_follows_the_same_order() {
    let (file, variable) = ("admin_password_file = 'password'", [(ADMIN_PASSWORD_VARIABLE, "set")]);
    let password = |settings: Result<Settings>| settings.unwrap().admin_password.unwrap().0;
    assert_eq!(password(load(file, &[], &[])), b"hunter2");
    assert_eq!(password(load(file, &variable, &[])), b"set");
    assert!(load(file, &variable, &["--admin-password-file=/dev/null"]).is_err());
}

#[test]
fn listeners_replace_the_default_and_are_replaced_unless_they_have_terms() {
    let table = "[[listener]]\naddress = '127.0.0.1:2'\n";
    assert_eq!(ports(load("", &[], &[])), [4110]);
    assert_eq!(ports(load(table, &[], &[])), [2]);
    assert_eq!(ports(load(format!("listen = []\n{table}"), &[], &[])), [2]);
    assert_eq!(ports(load(format!("listen = '127.0.0.1:1'\n{table}"), &[], &[])), [1, 2]);
    let listen = [("TRIFURCA_LISTEN", "127.0.0.1:3, [::1]:4")];
    assert_eq!(ports(load(table, &listen, &[])), [3, 4]);
    let error = load(format!("{table}require_tls = true"), &listen, &[]).unwrap_err();
    assert!(error.to_string().contains("drop their terms"));
}

#[test]
fn a_file_reads_the_same_however_it_is_saved_and_spelled() {
    let file = |size, time| {
        format!(
            "[[namespace]]\nname = 'a'\nquotas.storage_bytes = {size}\n\
             [[namespace.queue]]\nname = 'é'\nmax_bytes = {size}\nmessage_ttl = {time}\n"
        )
    };
    let clean = file("10737418240", "'7200s'");
    let expected = declared(&clean);
    assert_eq!(expected[0]["quotas"]["storage_bytes"], 10_u64 << 30);
    assert_eq!(expected[0]["queues"][0]["message_ttl_ms"], 7_200_000);

    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    assert_eq!(declared(&windows), expected);
    let wide: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(declared(wide), expected);
    for (size, time) in
        [("'10 GiB'", "'2h'"), ("'10gib '", "'1h 60m'"), ("0x2_8000_0000", "'2 hours'")]
    {
        assert_eq!(declared(file(size, time)), expected, "{size} {time}");
    }
    assert_eq!(declared(file("'10GB'", "'2h'"))[0]["queues"][0]["max_bytes"], 10_000_000_000_u64);
}

#[test]
fn a_declared_user_has_no_rule_that_the_file_does_not_give() {
    let users = "[[namespace.user]]\nname = 'u'\npassword_file = 'password'\n";
    let user = &declared(format!("[[namespace]]\nname = 'a'\n{users}"))[0]["users"][0];
    assert_eq!((&user["password"], &user["role"]), (&json!("hunter2"), &json!("client")));
    assert_eq!(user["rules"], json!(trifurca_model::Rules::default()));
}

#[test]
fn every_problem_is_listed_with_its_line() {
    let lines = [
        ("data-dir = 'a'", "did you mean \"data_dir\"?"),
        ("shards = 0", "shards: 0 is not in 1..=256"),
        ("log_format = 'xml'", "write text or json"),
        ("require_tls = 'yes'", "write true or false"),
        ("cpus = [0, 1]", "not a list"),
        ("[[listener]]", "needs the key \"address\""),
        ("protocols = ['mqtt', 'stomp']", "\"stomp\" is not supported"),
        ("log_level = 'info'", "move it above the first table"),
        ("zebra = 1", "the keys here are address, namespace"),
        ("[[namespace]]", ""),
        ("name = 'a b'", "ASCII letters"),
        ("quotas = { conections = 1 }", "did you mean \"connections\"?"),
        ("[[namespace.queue]]", ""),
        ("name = 'q'", ""),
        ("ttl = '1s'", "did you mean \"message_ttl\"?"),
        ("expires = 60", "write a duration"),
        ("overflow = 'spill'", "drop-head"),
        ("[[namespace.queue]]", ""),
        ("name = 'q'", "declared twice"),
        ("[[namespace.user]]", ""),
        ("name = 'u'", ""),
        ("publish = ['a/x-%u']", "whole level"),
        ("password = 'a'", "use password_file or password_hash"),
        ("[[namespace.binding]]", "missing field"),
        ("name = 'q'", ""),
        ("[[namespace.streams]]", "did you mean \"stream\"?"),
    ];
    let found = problems(&lines.map(|(line, _)| line).join("\n"));
    let expected: Vec<_> = (1..).zip(lines).filter(|(_, (_, it))| !it.is_empty()).collect();
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    for (problem, (line, (_, text))) in found.iter().zip(expected) {
        assert!(problem.starts_with(&format!("{line}: ")) && problem.contains(text), "{problem}");
    }
}

#[test]
fn another_version_is_the_only_problem_of_its_file() {
    assert_eq!(problems("new = 1\nversion = 2"), ["2: version: this broker reads only version 1"]);
}

#[test]
fn a_problem_repeats_no_secret() {
    for line in [
        "password = 'hunter2'",
        "password = hunter2",
        "password_hash = 'hunter2'",
        "password_hash = 'hunter2",
        "password_hash = ['hunter2']",
        "password_file = 'password'\nrole = 'king'",
        "password_file = 'password'\npassword_hash = 'hunter2'",
    ] {
        let found =
            problems(&format!("[[namespace]]\nname='a'\n[[namespace.user]]\nname='u'\n{line}"));
        assert!(found.len() == 1 && !found[0].contains("hunter2"), "{found:?}");
    }
}

#[test]
fn the_manual_has_every_key() {
    let manual = include_str!("../../docs/configuration.md");
    let tables = ["user", "queue", "stream", "subscription", "exchange", "binding"];
    let tables = tables.map(|table| format!("[[namespace.{table}]]\nzzz = 1\n")).concat();
    let found =
        problems(&format!("zzz = 1\n[[listener]]\nzzz = 1\n[[namespace]]\nzzz = 1\n{tables}"));
    let lists: Vec<_> = found.iter().filter_map(|it| it.split_once("the keys here are ")).collect();
    assert_eq!(lists.len(), 9);
    for key in lists.iter().flat_map(|(_, keys)| keys.split(", ")) {
        assert!(
            manual.contains(&format!("`{key}`")) || manual.contains(&format!("{key}]]`")),
            "{key}"
        );
    }
}
