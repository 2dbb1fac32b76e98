//! Clients that stall, dribble and flood, beside ones that behave. Nothing here crashes.

use std::collections::{BTreeSet, VecDeque};

use trifurca_engine::Sizes;
use trifurca_kafka::batch::{Builder, Compression};
use trifurca_kafka::client as kafka;
use trifurca_model::{
    AdminReply, AdminRequest, MemoryUse, QueueSettings, Reply, Request, StreamSettings,
};
use trifurca_mqtt::client::{self as mqtt, Packet, QoS};
use trifurca_storage::sim::SimDisk;

use crate::stage::create;
use crate::world::{SIZES, World};
use crate::{Outcome, START};

const VERSION: mqtt::Version = mqtt::Version::V5;
const KIB: usize = 1024;
const MEMORY_BYTES: usize = 1024 * KIB;
const LARGEST_BYTES: usize = MEMORY_BYTES / 16 - 100;

/// An MQTT client, whose socket gives the broker a piece at a time.
struct Peer {
    wire: usize,
    piece_bytes: usize,
    unsent: VecDeque<u8>,
    acknowledged: usize,
    /// The numbers that its messages start with.
    received: Vec<u32>,
    /// It reads, and acknowledges nothing.
    is_hoarding: bool,
}

impl Peer {
    fn connect(world: &mut World, piece_bytes: usize) -> Self {
        let (wire, mut hello) = (world.connect(), Vec::new());
        let client_id = &format!("peer {wire}");
        let terms = mqtt::Connect { client_id, clean_start: true, ..Default::default() };
        mqtt::connect(VERSION, &terms, &mut hello).unwrap();
        let (acknowledged, received, is_hoarding) = Default::default();
        Self { wire, piece_bytes, unsent: hello.into(), acknowledged, received, is_hoarding }
    }

    fn publish(&mut self, number: u32, bytes: usize) {
        let (mut payload, mut packet) = (number.to_be_bytes().to_vec(), Vec::new());
        payload.resize(bytes, 0);
        let (qos, packet_id, payload) = (QoS::AtLeastOnce, number as u16 | 1, &payload);
        let publish = mqtt::Publish { topic: b"t", qos, packet_id, payload, ..Default::default() };
        mqtt::publish(VERSION, &publish, &mut packet).unwrap();
        self.unsent.extend(packet);
    }

    fn subscribe(mut self, filter: &str, qos: QoS) -> Self {
        let mut packet = Vec::new();
        mqtt::subscribe(VERSION, 1, &[(filter, qos)], &mut packet).unwrap();
        self.unsent.extend(packet);
        self
    }

    fn act(&mut self, world: &mut World) {
        let (wire, mut answers) = (world.wire(self.wire), Vec::new());
        while !wire.is_deaf
            && let Some((packet, len)) = mqtt::decode(VERSION, &wire.to_client, usize::MAX).unwrap()
        {
            match packet {
                Packet::PubAck(_) => self.acknowledged += 1,
                Packet::Publish(it) => {
                    self.received.push(u32::from_be_bytes(*it.payload.first_chunk().unwrap()));
                    if it.qos == QoS::AtLeastOnce && !self.is_hoarding {
                        mqtt::puback(it.packet_id, &mut answers);
                    }
                }
                _ => {}
            }
            wire.to_client.drain(..len);
        }
        self.unsent.extend(answers);
        if wire.to_broker.is_empty() {
            wire.to_broker.extend(self.unsent.drain(..self.piece_bytes.min(self.unsent.len())));
        }
    }
}

fn memory_use(world: &mut World) -> Outcome<Vec<MemoryUse>> {
    let Reply::Admin(reply) = world.admin(Request::Admin(AdminRequest::Metrics.into()))?? else {
        unreachable!()
    };
    let AdminReply::Metrics(shards) = *reply else { unreachable!() };
    Ok(shards.iter().map(|shard| shard.memory).collect())
}

/// Returns how many connections the broker has closed.
fn endure(seed: u64) -> Outcome<u64> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let shape = (rng.u16(1..=3), Sizes { memory_bytes: MEMORY_BYTES, ..SIZES });
    let world = &mut World::start(SimDisk::new(seed), shape, START, rng.fork())?;
    world.admin(create("work", QueueSettings::default(), &["t"]))??;
    let size = |rng: &mut fastrand::Rng| LARGEST_BYTES >> rng.usize(..8);

    let (publishers, each) = (6, 8);
    let mut honest = vec![Peer::connect(world, 2 * KIB).subscribe("$queue/work", QoS::AtLeastOnce)];
    for first in (0..publishers).map(|it| it * each) {
        let mut publisher = Peer::connect(world, 2 * KIB);
        (first..first + each).for_each(|number| publisher.publish(number, size(&mut rng)));
        honest.push(publisher);
    }
    let (mut dribblers, mut stallers) = (Vec::new(), Vec::new());
    for _ in 0..12 {
        let mut dribbler = Peer::connect(world, KIB);
        dribbler.publish(u32::MAX, size(&mut rng));
        dribbler.unsent.truncate(dribbler.unsent.len() - 2);
        dribblers.push(dribbler);
        for (filter, qos) in [("$queue/work", QoS::AtLeastOnce), ("t", QoS::AtMostOnce)] {
            stallers.push(Peer::connect(world, KIB).subscribe(filter, qos));
        }
    }

    let total = (publishers * each) as usize;
    let is_through = |honest: &[Peer]| {
        honest.iter().map(|it| it.acknowledged).sum::<usize>() == total
            && BTreeSet::from_iter(&honest[0].received).len() == total
    };
    for round in 0.. {
        ensure!(round < 100_000, "the honest clients get nowhere");
        if is_through(&honest) {
            break;
        }
        // Those that are never closed keep their messages until they go by themselves.
        let is_published = honest[1..].iter().all(|it| it.acknowledged == each as usize);
        for staller in &mut stallers {
            let wire = world.wire(staller.wire);
            wire.is_deaf |= staller.unsent.is_empty() && wire.to_client.len() > 100;
            wire.is_hung_up |= is_published && rng.u16(..2000) == 0;
            wire.to_client.truncate(101);
            let piece = staller.unsent.drain(..);
            wire.to_broker.extend(piece);
        }
        honest.iter_mut().chain(&mut dribblers).for_each(|peer| peer.act(world));
        world.pass_time(rng.u64(..5));
        (0..shape.0).try_for_each(|_| world.step())?;
        for held in if round % 64 == 0 { memory_use(world)? } else { Vec::new() } {
            ensure!(held.input_bytes as usize <= MEMORY_BYTES / 4, "too much input: {held:?}");
            // What is on its way when a shard says that it is full still arrives.
            ensure!(held.output_bytes as usize <= MEMORY_BYTES / 2, "too much output: {held:?}");
        }
        ensure!(honest.iter().all(|it| !world.wire(it.wire).is_closed), "an honest one is closed");
    }
    ensure!(honest[0].received.iter().all(|&it| it < total as u32), "half a message has arrived");

    for peer in honest.iter().chain(&dribblers).chain(&stallers) {
        world.wire(peer.wire).is_hung_up = true;
    }
    for _ in 0..4000 {
        world.pass_time(2);
        world.step()?;
    }
    let shards = memory_use(world)?;
    let is_free = |it: &MemoryUse| it.input_bytes + it.output_bytes + it.waiting == 0;
    ensure!(shards.iter().all(is_free), "something is still counted: {shards:?}");
    Ok(shards.iter().map(|it| it.closed).sum())
}

#[test]
fn the_memory_budget_holds_and_those_who_behave_get_through() {
    let closed = (0..20).map(|seed| endure(seed).unwrap_or_else(|it| panic!("seed {seed}: {it}")));
    assert!(closed.filter(|&closed| closed > 0).count() >= 10);
}

#[test]
fn a_modest_publisher_does_not_wait_a_commit_for_each_message_beside_a_flood() -> Outcome {
    let (credit_bytes, flood_bytes, burst) = (64 * KIB, 1000, 200);
    let usual = Sizes::default();
    let sizes = Sizes { credit_bytes, segment_bytes: 1 << 20, ..usual };
    let rng = fastrand::Rng::with_seed(1);
    let world = &mut World::start(SimDisk::new(1), (1, sizes), START, rng)?;
    world.admin(create("work", QueueSettings::default(), &["t"]))??;
    let (mut flooder, mut modest) = (Peer::connect(world, 256 * KIB), Peer::connect(world, KIB));
    (0..20_000).for_each(|number| flooder.publish(2 * number, flood_bytes));
    while flooder.acknowledged == 0 {
        [&mut flooder, &mut modest].into_iter().for_each(|peer| peer.act(world));
        world.step()?;
    }

    let before = flooder.acknowledged;
    modest.piece_bytes = 256 * KIB;
    (0..burst).for_each(|number| modest.publish(2 * number, 16));
    while modest.acknowledged < burst as usize {
        [&mut flooder, &mut modest].into_iter().for_each(|peer| peer.act(world));
        world.step()?;
    }
    let credits = (flooder.acknowledged - before) * flood_bytes / credit_bytes;
    assert!((1..10).contains(&credits), "the flood has had its credit {credits} times meanwhile");
    Ok(())
}

#[test]
fn consumers_that_never_acknowledge_share_the_leases_and_shut_nobody_out() -> Outcome {
    let (leases, total) = (200, 1000);
    let (sizes, rng) = (Sizes { leases: leases as u64, ..SIZES }, fastrand::Rng::with_seed(1));
    let world = &mut World::start(SimDisk::new(1), (2, sizes), START, rng)?;
    world.admin(create("work", QueueSettings::default(), &["t"]))??;
    let consumer = |world: &mut World, is_hoarding| Peer {
        is_hoarding,
        ..Peer::connect(world, KIB).subscribe("$queue/work", QoS::AtLeastOnce)
    };
    let run = |world: &mut World, peers: &mut [Peer]| {
        (0..20_000).try_for_each(|_| {
            peers.iter_mut().for_each(|peer| peer.act(world));
            world.step()
        })
    };
    let mut peers = vec![Peer::connect(world, KIB), consumer(world, true)];
    (0..total as u32).for_each(|number| peers[0].publish(2 * number, 16));
    run(world, &mut peers)?;
    assert_eq!((peers[0].acknowledged, peers[1].received.len()), (total, leases));

    peers.push(consumer(world, true));
    run(world, &mut peers)?;
    assert_eq!((peers[1].received.len(), peers[2].received.len()), (leases, leases / 2));

    // Once the first has gone, the bound is the second's alone.
    world.wire(peers.remove(1).wire).is_hung_up = true;
    run(world, &mut peers)?;
    assert_eq!(peers[1].received.len(), leases);

    peers.push(consumer(world, false));
    run(world, &mut peers)?;
    assert_eq!(peers[1].received.len() + peers[2].received.len(), total);
    Ok(())
}

#[test]
fn large_batches_that_have_lined_up_do_not_swamp_a_subscriber_who_reads() -> Outcome {
    let (batches, routed) = (200, 10);
    let sizes = Sizes { credit_bytes: 1024 * KIB, turn_input_bytes: 256 * KIB, ..SIZES };
    let world = &mut World::start(SimDisk::new(1), (1, sizes), START, fastrand::Rng::with_seed(1))?;
    world.admin(create("t", StreamSettings::default(), &["t"]))??;
    let mut subscriber = Peer::connect(world, KIB).subscribe("t", QoS::AtMostOnce);
    let mut publisher = Peer::connect(world, 32);
    let mut run = |world: &mut World, publisher: &mut Peer, steps| {
        (0..steps).try_for_each(|_| {
            [&mut subscriber, &mut *publisher].into_iter().for_each(|peer| peer.act(world));
            world.step()
        })
    };
    run(world, &mut publisher, 1000)?;

    let (producer, mut requests) = (world.connect(), kafka::Requests::new("producer"));
    let (mut builder, mut batch) = (Builder::default(), Vec::new());
    builder.push(0, None, Some(&[0; 2 * KIB]), &[]);
    builder.finish_with(None, Compression::None, &mut batch);
    for _ in 0..batches {
        let part = kafka::ProduceTo { topic: "t", partition: 0, batch: &batch };
        requests.produce(kafka::Acks::All, &[part], &mut world.wire(producer).to_broker);
    }
    // A routed message takes a large batch's offsets, which sends the whole line through the lane.
    for number in 0..routed {
        publisher.publish(2 * number, 16);
        run(world, &mut publisher, 50)?;
    }
    run(world, &mut publisher, 20_000)?;
    assert_eq!(subscriber.received.len(), batches + routed as usize);
    Ok(())
}
