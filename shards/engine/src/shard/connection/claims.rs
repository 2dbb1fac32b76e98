//! Room for large frames: who has it, and who is in line.
//!
//! A frame says how long it is, so its connection claims all of that before it is read any
//! further. Whoever has a claim can therefore finish, however many others have started. Nobody
//! holds a claim while waiting for one, so there is no deadlock.
//!
//! A client that stops halfway would hold its claim for ever, and so while others wait, a claim
//! must be paid for with progress. Thousands of such clients still take long to get through, one
//! roomful after another. Two things keep them out of the way of the rest: the largest frames have
//! a room of their own, and each room admits by turns the oldest and the newest in its line.

use std::collections::BTreeMap;

use crate::IdMap;
use crate::ids::ConnectionId;

/// The room for lesser frames holds at least this many.
const LESSER_PER_ROOM: usize = 8;

/// Between two reviews a client has to send a 64th of its claim, or this much.
const RENT_BYTES: usize = 64 * 1024;

#[derive(Debug, Default)]
struct Room {
    granted_bytes: usize,
    /// By ticket.
    line: BTreeMap<u64, ConnectionId>,
    is_newests_turn: bool,
}

#[derive(Debug)]
struct Claim {
    bytes: usize,
    standing: Standing,
}

#[derive(Clone, Copy, Debug)]
enum Standing {
    /// With its ticket.
    InLine(u64),
    /// With how much its connection had received at the last review, if there has been one.
    Granted(Option<u64>),
}

#[derive(Debug)]
pub struct Claims {
    room_bytes: usize,
    rooms: [Room; 2],
    table: IdMap<ConnectionId, Claim>,
    last_ticket: u64,
}

impl Claims {
    /// No claim may be for more than `room_bytes`, and all together come to twice that.
    pub fn new(room_bytes: usize) -> Self {
        let (rooms, table, last_ticket) = Default::default();
        Self { room_bytes, rooms, table, last_ticket }
    }

    pub fn granted_bytes(&self) -> usize {
        self.rooms.iter().map(|room| room.granted_bytes).sum()
    }

    #[inline]
    pub fn waiting(&self) -> usize {
        self.rooms.iter().map(|room| room.line.len()).sum()
    }

    /// Makes a claim, or raises one. False means that it has joined the line, and holds nothing.
    pub fn ask(&mut self, id: ConnectionId, bytes: usize) -> bool {
        let earlier = self.table.get(&id).map(|claim| (claim.bytes, claim.standing));
        let (is_under_way, standing) = match earlier {
            Some((held_bytes, Standing::Granted(_))) if held_bytes >= bytes => return true,
            Some((_, standing @ Standing::Granted(_))) => (true, standing),
            Some((_, Standing::InLine(_))) | None => (false, Standing::Granted(None)),
        };
        self.release(id);
        let room = &mut self.rooms[room_of(bytes, self.room_bytes)];
        let is_granted =
            room.granted_bytes + bytes <= self.room_bytes && (is_under_way || room.line.is_empty());
        let standing = if is_granted {
            room.granted_bytes += bytes;
            standing
        } else {
            self.last_ticket += 1;
            room.line.insert(self.last_ticket, id);
            Standing::InLine(self.last_ticket)
        };
        self.table.insert(id, Claim { bytes, standing });
        is_granted
    }

    /// Ends a connection's claim or its wait, if it has either.
    pub fn release(&mut self, id: ConnectionId) {
        let Some(Claim { bytes, standing }) = self.table.remove(&id) else { return };
        let room = &mut self.rooms[room_of(bytes, self.room_bytes)];
        match standing {
            Standing::InLine(ticket) => _ = room.line.remove(&ticket),
            Standing::Granted(_) => room.granted_bytes -= bytes,
        }
    }

    /// Grants the claim of the next in a line, if there is room for it now.
    #[inline]
    pub fn admit(&mut self) -> Option<ConnectionId> {
        self.rooms.iter_mut().find_map(|room| {
            let line = &mut room.line;
            let next = if room.is_newests_turn { line.last_entry() } else { line.first_entry() }?;
            let claim = self.table.get_mut(next.get()).expect("whoever waits has a claim");
            (room.granted_bytes + claim.bytes <= self.room_bytes).then(|| {
                claim.standing = Standing::Granted(None);
                room.granted_bytes += claim.bytes;
                room.is_newests_turn ^= true;
                next.remove()
            })
        })
    }

    /// Lists those who keep others waiting and have sent too little since the last review.
    /// `received_bytes` is `None` for a connection that the broker itself is holding up.
    pub fn review(
        &mut self,
        received_bytes: impl Fn(ConnectionId) -> Option<u64>,
    ) -> Vec<ConnectionId> {
        let mut idlers = Vec::new();
        for (&id, claim) in &mut self.table {
            let Standing::Granted(mark) = &mut claim.standing else { continue };
            let rent_bytes = (claim.bytes / 64).min(RENT_BYTES) as u64;
            if let (Some(before), Some(now)) = (std::mem::replace(mark, received_bytes(id)), *mark)
                && now - before < rent_bytes
                && !self.rooms[room_of(claim.bytes, self.room_bytes)].line.is_empty()
            {
                idlers.push(id);
            }
        }
        idlers
    }
}

fn room_of(bytes: usize, room_bytes: usize) -> usize {
    usize::from(bytes > room_bytes / LESSER_PER_ROOM)
}

#[cfg(test)]
mod tests {
    use slotmap::SlotMap;

    use super::*;

    const ROOM_BYTES: usize = 64 * 1024;

    fn ids<const N: usize>() -> [ConnectionId; N] {
        let mut table = SlotMap::with_key();
        [(); N].map(|()| table.insert(()))
    }

    #[test]
    fn the_line_is_served_from_both_ends_by_turns() {
        let (mut claims, ids) = (Claims::new(ROOM_BYTES), ids::<5>());
        assert_eq!(ids.map(|id| claims.ask(id, ROOM_BYTES)), [true, false, false, false, false]);
        let mut holder = ids[0];
        let order = [(); 4].map(|()| {
            assert_eq!(claims.admit(), None);
            claims.release(holder);
            holder = claims.admit().unwrap();
            holder
        });
        assert_eq!(order, [ids[1], ids[4], ids[2], ids[3]]);
    }

    #[test]
    fn lesser_frames_do_not_wait_behind_the_largest() {
        let (mut claims, [first, second, lesser]) = (Claims::new(ROOM_BYTES), ids());
        assert!(claims.ask(first, ROOM_BYTES) && !claims.ask(second, ROOM_BYTES));
        assert!(claims.ask(lesser, ROOM_BYTES / LESSER_PER_ROOM));
    }

    #[test]
    fn a_claim_grows_past_the_line_while_there_is_room_and_else_gives_way() {
        let (mut claims, [growing, other, waiting]) = (Claims::new(ROOM_BYTES), ids());
        let quarter = ROOM_BYTES / 4;
        assert!(claims.ask(growing, quarter) && claims.ask(other, quarter));
        assert!(!claims.ask(waiting, 3 * quarter));
        assert!(claims.ask(growing, 3 * quarter));
        assert!(!claims.ask(growing, 4 * quarter));
        assert_eq!((claims.granted_bytes(), claims.admit()), (quarter, Some(waiting)));
    }

    #[test]
    fn only_who_sends_too_little_while_another_waits_is_an_idler() {
        let (mut claims, [idle, busy, held_up, waiting]) = (Claims::new(ROOM_BYTES), ids());
        assert!([idle, busy, held_up].into_iter().all(|id| claims.ask(id, ROOM_BYTES / 3)));
        let review = |claims: &mut Claims, round: u64| {
            claims.review(|id| (id != held_up).then_some(round * if id == busy { 1000 } else { 1 }))
        };
        assert!(review(&mut claims, 1).is_empty() && review(&mut claims, 2).is_empty());
        assert!(!claims.ask(waiting, ROOM_BYTES / 3));
        assert_eq!(review(&mut claims, 3), [idle]);
    }
}
