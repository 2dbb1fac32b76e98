//! The rings between two threads that both stay awake. The items are empty batches.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{hint, thread};

use anyhow::Result;
use trifurca_engine::{Batch, RING_BATCHES};
use trifurca_runtime::{Endpoint, mesh, pin_current_thread};

use crate::sample;

const PEER: usize = 1;

pub fn run(peer_cpu: usize) -> Result<()> {
    let mut endpoints = mesh(2, RING_BATCHES)?;
    let (near, far) = endpoints.split_at_mut(PEER);
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let peer = scope.spawn(|| {
            let pinned = pin_current_thread(&[peer_cpu]);
            echo(&mut far[0], &is_over);
            pinned
        });
        let timed = [1, RING_BATCHES].into_iter().try_for_each(|count| {
            sample::time(&format!("there and back, {count} at a time"), count, || {
                exchange(&mut near[0], count);
                Ok(())
            })
        });
        is_over.store(true, Ordering::Relaxed);
        peer.join().expect("the peer does not panic")?;
        timed
    })
}

fn exchange(endpoint: &mut Endpoint<Batch>, count: usize) {
    for _ in 0..count {
        endpoint.send(PEER, Batch::default()).expect("the ring was empty");
    }
    endpoint.notify();
    for _ in 0..count {
        while endpoint.recv().is_none() {
            hint::spin_loop();
        }
    }
}

fn echo(endpoint: &mut Endpoint<Batch>, is_over: &AtomicBool) {
    while !is_over.load(Ordering::Relaxed) {
        while let Some((from, batch)) = endpoint.recv() {
            endpoint.send(from, batch).expect("no more are on their way than a ring holds");
        }
        endpoint.notify();
        hint::spin_loop();
    }
}
