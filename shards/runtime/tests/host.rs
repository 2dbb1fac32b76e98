//! Start-up: CPUs, threads, ports and directories.

use std::io::ErrorKind;

use trifurca_runtime::{allowed_cpus, host, parse_cpus, spawn};

#[test]
fn cpu_lists_are_parsed_and_checked() {
    let allowed = [0, 2, 3, 4, 5];
    assert_eq!(parse_cpus("5, 0,2-4", &allowed).unwrap(), [5, 0, 2, 3, 4]);
    for (list, complaint) in [
        ("0-2", "CPU 1 "),
        ("2-99999999999", "CPU 6 "),
        ("2,2", "twice"),
        ("3-2", "3-2"),
        ("", "0,2-5"),
    ] {
        let message = parse_cpus(list, &allowed).unwrap_err().to_string();
        assert!(message.contains(complaint), "{message}");
    }
}

#[test]
fn a_thread_is_named_and_pinned() {
    let cpu = allowed_cpus().unwrap().pop().unwrap();
    let thread = spawn("pinned", Some(cpu), |_| {
        (std::thread::current().name().map(str::to_owned), allowed_cpus().unwrap())
    });
    assert_eq!(thread.unwrap().join().unwrap(), (Some("pinned".to_owned()), vec![cpu]));
}

#[test]
fn a_thread_that_cannot_start_is_an_error() {
    let message = spawn("lost", Some(100_000), |_| ()).unwrap_err().to_string();
    assert!(message.contains("lost") && message.contains("CPU 100000"), "{message}");
}

#[test]
fn a_second_listener_on_a_port_is_refused() {
    let first = host::listen(([127, 0, 0, 1], 0).into()).unwrap();
    let error = host::listen(first.local_addr().unwrap()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::AddrInUse);
    assert!(error.to_string().contains("another port"));
}

#[test]
fn the_direct_io_check_leaves_nothing_behind_and_explains_a_failure() {
    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    host::check_direct_io(dir.path()).unwrap();
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
    let error = host::check_direct_io(&dir.path().join("absent")).unwrap_err();
    assert!(error.to_string().contains("choose a directory"));
}
