//! The mesh: order, fairness, and wake-ups that are never lost.

use std::time::{Duration, Instant};

use trifurca_runtime::{Endpoint, Pacer, Sockets, Tasks, mesh, spawn};

#[test]
fn peers_are_served_in_rotation_and_a_full_ring_returns_the_item() {
    let mut nodes = mesh(3, 2).unwrap();
    for from in [1, 2] {
        assert_eq!([1, 2, 3].map(|item| nodes[from].send(0, item)), [Ok(()), Ok(()), Err(3)]);
    }
    let received: Vec<_> = std::iter::from_fn(|| nodes[0].recv()).collect();
    assert_eq!(received, [(1, 1), (2, 1), (1, 2), (2, 2)]);
}

#[test]
fn a_node_may_not_sleep_through_an_item_a_ring_or_room() {
    let [mut a, mut b] = mesh(2, 1).unwrap().try_into().unwrap();
    assert_eq!([a.send(1, ()), a.send(1, ())], [Ok(()), Err(())]);
    assert!(!b.prepare_to_sleep());
    assert_eq!(b.recv(), Some((0, ())));
    b.notify();
    assert!(!a.prepare_to_sleep());
    b.doorbell(0).ring();
    assert!(!a.prepare_to_sleep());
    assert!(a.prepare_to_sleep());
}

/// Sends `ITEMS` to every node and receives as many from each, sleeping whenever it is stuck.
async fn exchange(mut endpoint: Endpoint<u32>) {
    const ITEMS: u32 = 20_000;
    let (mut sockets, mut pacer) = (Sockets::new().unwrap(), Pacer::new(Duration::ZERO).unwrap());
    if endpoint.node() == 0 {
        // With a task in flight, this node sleeps in glommio's reactor.
        Tasks::<()>::new(&pacer).spawn(std::future::pending());
    }
    let (mut sent, mut received) = (vec![0; endpoint.nodes()], vec![0; endpoint.nodes()]);
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        assert!(Instant::now() < deadline, "a wake-up was lost");
        while let Some((from, item)) = endpoint.recv() {
            assert_eq!(item, received[from]);
            received[from] += 1;
        }
        for (to, next) in sent.iter_mut().enumerate() {
            while *next < ITEMS && endpoint.send(to, *next).is_ok() {
                *next += 1;
            }
        }
        endpoint.notify();
        if sent.iter().chain(&received).all(|&count| count == ITEMS) {
            return;
        }
        pacer.end_turn(false, Some(deadline), &mut sockets, Some(&mut endpoint)).await;
    }
}

#[test]
fn sleeping_nodes_with_tiny_rings_exchange_everything_in_order() {
    let start =
        |endpoint| spawn("node", None, |executor| executor.block_on(exchange(endpoint))).unwrap();
    let threads: Vec<_> = mesh(4, 2).unwrap().into_iter().map(start).collect();
    threads.into_iter().for_each(|thread| thread.join().unwrap());
}
