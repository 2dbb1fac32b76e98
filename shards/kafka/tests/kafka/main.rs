//! Tests of the crate through its public interface, against bytes from real clients.

mod batches;
mod client;
mod engine;
mod group;
mod logins;
mod produce;
mod session;
mod vectors;

use engine::{Connection, Engine};

/// A new connection to the broker that the vectors assume. The address is IPv4-mapped, as a
/// dual-stack listener reports it.
fn connect() -> (Engine, Connection) {
    let engine =
        Engine { streams: [("t".into(), vec![vectors::batch()])].into(), ..Engine::default() };
    (engine, Connection::new("[::ffff:127.0.0.1]:9092"))
}

/// What such a connection answers to `request`.
fn ask(request: &[u8]) -> Vec<u8> {
    let (mut engine, mut connection) = connect();
    connection.feed(&mut engine, request).unwrap();
    connection.sync()
}

fn response(bytes: &[u8]) -> trifurca_kafka::client::Response<'_> {
    trifurca_kafka::client::Response::split_first(bytes).unwrap().unwrap().0
}
