//! Arguments, output, and the admin commands against the API.

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use serde_json::{Value, json};

use super::output::{escape, row, table};
use super::{Cli, Managing};
use crate::api::Access;
use crate::api::tests::Server;

fn parse(line: &str) -> Result<Cli, ErrorKind> {
    Cli::try_parse_from(["trifurca"].into_iter().chain(line.split(' '))).map_err(|it| it.kind())
}

fn run(server: &Server, arguments: &[&str]) -> Result<(), String> {
    let url = format!("--url=http://{}", server.0);
    let (command, rest) = arguments.split_first().unwrap();
    let cli = Cli::try_parse_from(["trifurca", command, &url].iter().chain(rest)).unwrap();
    cli.run().map(drop).map_err(|error| error.to_string())
}

#[test]
fn the_arguments_are_consistent() {
    Cli::command().debug_assert();
}

#[test]
fn client_options_stand_anywhere_after_the_command() {
    for line in [
        "queue --url http://h:1/ --json --namespace n show q",
        "queue --json show --url http://h:1 q --namespace n",
    ] {
        let Ok(Cli::Queue(Managing { client, .. })) = parse(line) else { panic!("{line}") };
        assert_eq!((&*client.url.address, &*client.namespace, client.json), ("h:1", "n", true));
    }
    let Ok(Cli::Status(client)) = parse("status --url http://[::1]") else { panic!("status") };
    assert_eq!(client.url.address, "[::1]:4110");
}

#[test]
fn misuse_is_a_usage_error() {
    for (line, kind) in [
        ("consume", ErrorKind::MissingRequiredArgument),
        ("consume a --queue q", ErrorKind::ArgumentConflict),
        ("consume --queue q --from end", ErrorKind::ArgumentConflict),
        ("consume --stream s --from soon", ErrorKind::ValueValidation),
        ("consume a --count 0", ErrorKind::ValueValidation),
        ("queue update q", ErrorKind::MissingRequiredArgument),
        ("queue create q --partitions 2", ErrorKind::UnknownArgument),
        ("publish a.#", ErrorKind::ValueValidation),
        ("publish a --header x", ErrorKind::ValueValidation),
        ("status --url https://h", ErrorKind::ValueValidation),
        ("status --url http://h:99999", ErrorKind::ValueValidation),
        ("status --url http://user@h", ErrorKind::ValueValidation),
        ("status --url http://h/path", ErrorKind::ValueValidation),
    ] {
        assert_eq!(parse(line).err(), Some(kind), "{line}");
    }
}

#[test]
fn any_queue_name_reaches_the_engine_unchanged() {
    let server = Server::start(Access::Loopback);
    for name in ["a/b", ".", "..", "../x", " a b ", "%2F", "a?b#c+", "очередь", "\u{1b}[0m"]
    {
        run(&server, &["queue", "create", name]).unwrap();
        run(&server, &["queue", "update", name, "--bind", "a.b"]).unwrap();
        let (_, list) = server.call("GET", "/api/v1/namespaces/default/queues", Value::Null);
        assert_eq!(list["items"][0]["name"], name);
        assert_eq!(list["items"][0]["filters"], json!(["a/b"]));
        run(&server, &["queue", "delete", name]).unwrap();
        assert_eq!(run(&server, &["queue", "show", name]), Err("not there".to_owned()));
    }
}

#[test]
fn the_options_of_create_reach_the_engine() {
    let server = Server::start(Access::Loopback);
    let show =
        |path| server.call("GET", &format!("/api/v1/namespaces/default/{path}"), Value::Null);
    run(&server, &["queue", "create", "q", "--temporary"]).unwrap();
    assert_eq!(show("queues/q").1["durable"], false);
    run(&server, &["stream", "create", "s", "--partitions=2", "--no-publish-onward"]).unwrap();
    assert_eq!(show("streams/s").1["partitions"], 2);
    assert_eq!(show("streams/s").1["publish_onward"], false);
    run(&server, &["subscription", "create", "s", "--bind=a", "--bind=b"]).unwrap();
    assert_eq!(show("subscriptions/s").1["filters"], json!(["a", "b"]));
    for kind in ["queue", "stream", "subscription"] {
        run(&server, &[kind, "list"]).unwrap();
    }
    run(&server, &["stream", "show", "s"]).unwrap();
    run(&server, &["status"]).unwrap();
}

#[test]
fn nothing_is_published_to_a_namespace_that_is_not_there() {
    let server = Server::start(Access::Loopback);
    let result = run(&server, &["publish", "a", "b", "--namespace", "other"]);
    assert_eq!(result, Err("no such namespace".to_owned()));
}

#[test]
fn tables_line_up_wide_text_and_spell_out_control_characters() {
    assert_eq!(table([row!["队列", 1], row!["a\nbc", 2]]), "队列   1\na\\nbc  2");
    assert_eq!(escape(b"\x1b[2J\xff\xc2\x9b"), "\\u{1b}[2J\\xff\\u{9b}");
}
