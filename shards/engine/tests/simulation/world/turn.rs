//! What happens to a shard in one step, and in what order.

use trifurca_engine::Phase;
use trifurca_model::ShardId;
use trifurca_storage::Error;

use super::World;
use super::outside::RING_BATCHES;

impl World {
    /// Lets some things happen to a shard, which takes a turn if anything did. It gets no turn
    /// for free, so a wake-up that the engine forgets to ask for shows as a stall.
    pub(super) fn visit(&mut self, index: usize) -> Result<(), Error> {
        let rng = &mut self.rng;
        let (shard, here) = (&mut self.shards[index], &mut self.outside.around[index]);
        if shard.phase() == Phase::Stopped {
            return Ok(());
        }
        shard.begin_turn(self.now);
        let mut is_awake = here.wants_turn || shard.deadline_ms() <= self.now.monotonic_ms;

        shard.set_shortage(self.shortage);

        for (&connection, &wire) in &here.wires {
            let wire = &mut self.outside.wires[wire];
            if wire.has_input_ended || rng.bool() {
                continue;
            }
            let has_stopped = wire.is_paused || (wire.is_detaching && rng.bool());
            if !wire.to_broker.is_empty() && !has_stopped {
                let len = if rng.bool() {
                    wire.to_broker.len()
                } else {
                    rng.usize(1..=wire.to_broker.len())
                };
                shard.on_received(connection, wire.to_broker.drain(..len).as_slice());
                is_awake = true;
            } else if wire.is_detaching || (wire.is_hung_up && wire.to_broker.is_empty()) {
                wire.has_input_ended = true;
                shard.on_input_end(connection);
                is_awake = true;
            }
        }
        let is_deaf = |id: &_| here.wires.get(id).is_some_and(|&it| self.outside.wires[it].is_deaf);
        for (connection, buffer) in here.sent.extract_if(.., |(id, _)| rng.bool() && !is_deaf(id)) {
            shard.on_sent(connection, buffer);
            is_awake = true;
        }
        while let Some((migrant, wire)) = here.migrants.pop_front_if(|_| rng.bool()) {
            here.wires.insert(shard.adopt(migrant), wire);
            is_awake = true;
        }
        // The disk is slow next to the mesh, and finishes its operations in any order.
        while !here.disk_work.is_empty() && rng.u8(..self.disk_slowness) == 0 {
            let (ticket, operation) = here.disk_work.swap_remove(rng.usize(..here.disk_work.len()));
            let failure = self.health.take_failure(&operation);
            let output = self.outside.logbook.run(&mut self.disk, operation.clone(), failure);
            let output = output.inspect_err(|_| self.failed = Some(operation))?;
            shard.on_disk(ticket, output)?;
            is_awake = true;
        }
        let clog = self.clog.filter(|it| it.to == index && self.steps < it.until_step);
        for from in
            (0..self.outside.around.len()).filter(|&from| clog.is_none_or(|it| it.from != from))
        {
            while let Some(batch) = self.outside.around[index].rings[from]
                .pop_front_if(|_| !shard.is_behind() && rng.bool())
            {
                let was_full = self.outside.around[index].rings[from].len() + 1 == RING_BATCHES;
                self.outside.around[from].wants_turn |= was_full;
                shard.on_batch(ShardId(from as u16), batch);
                is_awake = true;
            }
        }

        if is_awake {
            self.outside.current = index;
            self.outside.around[index].wants_turn = shard.end_turn(&mut self.outside)?;
        }
        Ok(())
    }
}
