//! Arguments and output. `tests/clients/test_cli.py` runs the commands against a broker.

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};

use super::output::{escape, row, table};
use super::{Cli, Managing};

fn parse(line: &str) -> Result<Cli, ErrorKind> {
    Cli::try_parse_from(["trifurca"].into_iter().chain(line.split(' '))).map_err(|it| it.kind())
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
        let target = client.target_without_login().unwrap();
        assert_eq!(target.origin.address(), "h:1");
        assert_eq!((target.namespace.as_deref(), target.json), (Some("n"), true));
    }
}

#[test]
fn misuse_is_a_usage_error() {
    for (line, kind) in [
        ("consume", ErrorKind::MissingRequiredArgument),
        ("consume a --queue q", ErrorKind::ArgumentConflict),
        ("consume --queue q --from end", ErrorKind::ArgumentConflict),
        ("consume --stream s --from soon", ErrorKind::ValueValidation),
        ("consume a --count 0", ErrorKind::ValueValidation),
        ("queue create q --partitions 2", ErrorKind::UnknownArgument),
        ("queue create q --message-ttl 5", ErrorKind::ValueValidation),
        ("queue create q --max-bytes lots", ErrorKind::ValueValidation),
        ("queue create q --overflow drop-tail", ErrorKind::InvalidValue),
        ("queue create q --dead-letter-queue d --dead-letter-key k", ErrorKind::ArgumentConflict),
        ("queue update q --clear max-priority", ErrorKind::InvalidValue),
        ("queue peek q --count 1001", ErrorKind::ValueValidation),
        ("queue bind q --exchange x --argument a:=b", ErrorKind::ValueValidation),
        ("stream update s --max-length 1", ErrorKind::UnknownArgument),
        ("stream create s --cleanup never", ErrorKind::InvalidValue),
        ("stream create s --min-dirty-ratio nan", ErrorKind::ValueValidation),
        ("stream create s --publish-onward --no-publish-onward", ErrorKind::ArgumentConflict),
        ("stream update s --clear partitions", ErrorKind::InvalidValue),
        ("stream trim s", ErrorKind::MissingRequiredArgument),
        ("group reset g", ErrorKind::MissingRequiredArgument),
        ("group reset g --to end --partition 0", ErrorKind::MissingRequiredArgument),
        ("consume a --partition 0", ErrorKind::ArgumentConflict),
        ("consume --queue q --no-follow", ErrorKind::ArgumentConflict),
        ("consume a --replay-from 2h", ErrorKind::ArgumentConflict),
        ("consume --queue q --replay-stream s", ErrorKind::MissingRequiredArgument),
        ("replay q --from 2026-13-01", ErrorKind::ValueValidation),
        ("replay q --from 2h --cancel", ErrorKind::ArgumentConflict),
        ("send q --delay 11y", ErrorKind::ValueValidation),
        ("publish a.#", ErrorKind::ValueValidation),
        ("publish a --header x", ErrorKind::ValueValidation),
        ("status --url mqtt://h", ErrorKind::ValueValidation),
        ("status --url http://h:99999", ErrorKind::ValueValidation),
        ("status --url http://h/a/b", ErrorKind::ValueValidation),
        ("namespace create n --max-storage lots", ErrorKind::ValueValidation),
        ("namespace create n --server-name https://n.example", ErrorKind::ValueValidation),
        ("namespace update n --clear server-name", ErrorKind::InvalidValue),
        ("user create u --role root", ErrorKind::InvalidValue),
        ("user create u --ask-password --no-password", ErrorKind::ArgumentConflict),
        ("user update u --remove --replace", ErrorKind::ArgumentConflict),
        ("client show", ErrorKind::MissingRequiredArgument),
        ("retained clear", ErrorKind::MissingRequiredArgument),
        ("retained clear a --all", ErrorKind::ArgumentConflict),
        ("explain a.#", ErrorKind::ValueValidation),
        ("explain a --client-id c", ErrorKind::MissingRequiredArgument),
        ("api retained?filter=#", ErrorKind::ValueValidation),
    ] {
        assert_eq!(parse(line).err(), Some(kind), "{line}");
    }
}

#[test]
fn tables_line_up_wide_text_and_spell_out_control_characters() {
    assert_eq!(table([row!["队列", 1], row!["a\nbc", 2]]), "队列   1\na\\nbc  2");
    assert_eq!(escape(b"\x1b[2J\xff\xc2\x9b"), "\\u{1b}[2J\\xff\\u{9b}");
}
