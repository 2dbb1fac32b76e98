//! A server with a broker's sockets and none of its work: the floor that the machine sets.

mod hello;
mod relay;

use std::convert::Infallible;
use std::io::{self, Write};
use std::net::TcpListener;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use trifurca_runtime::{Pacer, Sockets, allowed_cpus, host, parse_cpus};

pub use self::hello::{Hello, Side, WELCOME};
use self::relay::Relay;
use crate::args::{EchoArgs, RunArgs};

/// Relays until a signal ends the process.
pub fn serve(args: &EchoArgs) -> Result<Infallible> {
    let cpu = args.cpus.as_deref().map(parse_cpu).transpose().context("--cpus is not valid")?;
    let spin = Duration::from_micros(args.spin_us.into());
    host::prepare(1)?;
    let listener = host::listen(args.listen)?;
    let thread = trifurca_runtime::spawn("echo", cpu, move |executor| {
        executor.block_on(run(listener, spin))
    })?;
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Refuses, by name, an option of a run that the relay cannot serve.
pub fn check(args: &RunArgs) -> Result<()> {
    for (option, is_given) in [
        ("--consume-url", args.consume_url.is_some()),
        ("--consume-protocol", !args.consume_protocol.is_empty()),
        ("--qos 1", args.qos == Some(1)),
        ("--consume-qos 1", args.consume_qos == Some(1)),
        ("--persistent-sessions", args.persistent_sessions),
    ] {
        ensure!(!is_given, "{option} is for a broker, and echo:// only copies bytes");
    }
    ensure!(
        args.publishers == args.topics,
        "--publishers must equal --topics with echo://, which cannot merge publishers' bytes"
    );
    Ok(())
}

fn parse_cpu(list: &str) -> Result<usize> {
    match parse_cpus(list, &allowed_cpus()?)?[..] {
        [cpu] => Ok(cpu),
        _ => bail!("the relay has one thread, so it takes one CPU"),
    }
}

async fn run(listener: TcpListener, spin: Duration) -> Result<Infallible> {
    let (mut sockets, mut pacer) = (Sockets::new()?, Pacer::new(spin)?);
    let mut relay = Relay::default();
    writeln!(io::stdout(), "listening on {} with 1 thread", listener.local_addr()?)
        .context("cannot print the address")?;
    sockets.listen(listener);
    loop {
        let events = sockets.poll(|event| relay.handle(event));
        relay.act(&mut sockets);
        pacer.end_turn(events > 0, None, &mut sockets, None).await;
    }
}
