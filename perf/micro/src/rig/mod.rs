//! The real engine on the real mesh, with MQTT clients in place of sockets.
//!
//! The clock stands still, so no timer fires, and once the shards run nothing asks for the disk.

mod clients;
mod host;
mod node;

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use trifurca_engine::{Config, Listener, Now, Phase, RING_BATCHES, Shard, Sizes};
use trifurca_kafka::batch::partition_for_key;
use trifurca_runtime::mesh;
use trifurca_storage::sim::SimDisk;

use self::clients::{Burst, Publisher, Subscriber};
pub use self::node::Node;

const NOW: Now = Now { monotonic_ms: 0, wall_ms: 1 << 40 };

/// Shards that are still busy after so many rounds are going round in circles.
const ROUNDS: usize = 10_000;

/// What a broker has whose memory budget is the default share for each shard.
pub fn sizes(shards: u16) -> Sizes {
    Sizes::within(Sizes::default().memory_bytes, shards)
}

/// One topic, with its publisher and its subscribers.
#[derive(Clone, Copy, Debug)]
pub struct Flow {
    /// The publisher's shard.
    pub from: usize,
    /// The subscribers' shard.
    pub to: usize,
    pub subscribers: usize,
    /// How many messages the publisher sends in one turn.
    pub burst_messages: usize,
}

pub struct Rig {
    pub nodes: Vec<Node>,
}

impl Rig {
    /// Starts the shards in this thread, and connects the clients of `flows`.
    pub fn start(shards: u16, flows: &[Flow]) -> Result<Self> {
        assert!(
            shards.is_power_of_two(),
            "otherwise a client's shard does not follow from its hash alone"
        );
        let (kafka, mqtt) = Default::default();
        let listeners = [Listener { is_local: true, ..Listener::default() }].into();
        let config = Config { shards, seed: 1, sizes: sizes(shards), kafka, mqtt, listeners };
        let mut disk = SimDisk::new(1);
        let blueprints = trifurca_engine::open(&mut disk, config)?;
        // The broker's mesh has one more node, for its control thread.
        let endpoints = mesh(usize::from(shards) + 1, RING_BATCHES)?;
        let mut rig = Self { nodes: Vec::with_capacity(shards.into()) };
        for (blueprint, endpoint) in blueprints.into_iter().zip(endpoints) {
            rig.nodes.push(Node::new(Shard::recover(blueprint, &mut disk, NOW)?, endpoint));
        }
        rig.settle_with(|node| node.run_disk(&mut disk))?;
        let is_running = |node: &Node| node.shard.phase() == Phase::Running;
        ensure!(rig.nodes.iter().all(is_running), "the shards have not started");

        // The engine places a client by this hash of its id, so these need not move.
        let mut ids = (0..).map(|number: u32| format!("client-{number}"));
        let mut id_on = |shard: usize| {
            let is_there =
                |id: &String| partition_for_key(id.as_bytes(), shards.into()) == shard as u32;
            ids.find(is_there).expect("some id belongs on each shard")
        };
        for (index, flow) in flows.iter().enumerate() {
            let topic = format!("bench/flow/{index:04}");
            let burst = Arc::new(Burst::new(&topic, flow.burst_messages)?);
            rig.nodes[flow.from].add_publisher(&id_on(flow.from), Publisher::new(burst.clone()))?;
            for _ in 0..flow.subscribers {
                let subscriber = Subscriber::new(burst.clone());
                rig.nodes[flow.to].add_subscriber(&id_on(flow.to), &topic, subscriber)?;
            }
        }
        rig.settle_with(Node::take_greetings)?;
        Ok(rig)
    }

    /// Has every publisher send so many more bursts, and every subscriber expect them.
    pub fn order(&mut self, bursts: usize) {
        self.nodes.iter_mut().for_each(|node| node.order(bursts));
    }

    /// Gives the shards turns in this thread, until every message has arrived.
    #[cfg(test)]
    pub fn deliver(&mut self) -> Result<()> {
        self.settle_with(Node::take_deliveries)?;
        ensure!(self.nodes.iter().all(Node::is_done), "messages are missing");
        Ok(())
    }

    /// Gives each shard a turn and then `follow`s it up, until neither finds anything to do.
    fn settle_with(&mut self, mut follow: impl FnMut(&mut Node) -> Result<bool>) -> Result<()> {
        let mut quiet_rounds = 0;
        for _ in 0..ROUNDS {
            let mut worked = false;
            for node in &mut self.nodes {
                worked |= node.turn()? | follow(node)?;
            }
            // A turn that had nothing to do may still have sent a batch that was waiting.
            quiet_rounds = if worked { 0 } else { quiet_rounds + 1 };
            if quiet_rounds == 2 {
                return Ok(());
            }
        }
        bail!("the shards do not come to rest")
    }
}
