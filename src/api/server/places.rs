//! The bound on connections. To turn newcomers away would let anybody lock the administrator out,
//! so at the bound it is the party with the most connections that loses its oldest.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::Notify;

/// The most connections in each [`Pool`].
pub const CONNECTIONS: usize = 128;

/// Whom a connection counts against.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Party {
    /// It has not logged in, and has come by a listener that only this host reaches.
    Neighbour(IpAddr),
    /// It has not logged in.
    Stranger(IpAddr),
    /// The users of this namespace.
    Tenant(String),
    /// Those with a role over the whole broker.
    Operator,
}

/// The parties that compete with each other.
#[derive(PartialEq, Eq)]
enum Pool {
    Neighbours,
    Strangers,
    Users,
}

impl Party {
    pub fn stranger(address: IpAddr, is_local: bool) -> Self {
        match address {
            _ if is_local => Self::Neighbour(address),
            IpAddr::V4(_) => Self::Stranger(address),
            // One host has a whole /64 to choose from.
            IpAddr::V6(it) => Self::Stranger(Ipv6Addr::from_bits(it.to_bits() >> 64 << 64).into()),
        }
    }

    fn pool(&self) -> Pool {
        match self {
            Self::Neighbour(_) => Pool::Neighbours,
            Self::Stranger(_) => Pool::Strangers,
            Self::Tenant(_) | Self::Operator => Pool::Users,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Places(Arc<Mutex<Holders>>);

#[derive(Debug, Default)]
struct Holders {
    /// By number, and so the oldest first.
    all: BTreeMap<u64, (Party, Arc<Notify>)>,
    last_number: u64,
}

/// One connection's place, until it is dropped or [lost](Self::lost).
#[derive(Debug)]
pub struct Place {
    places: Places,
    number: u64,
    loss: Arc<Notify>,
}

impl Places {
    pub fn take(&self, party: Party) -> Place {
        let (mut holders, loss) = (self.holders(), Arc::new(Notify::new()));
        holders.make_room(party.pool());
        holders.last_number += 1;
        let number = holders.last_number;
        holders.all.insert(number, (party, loss.clone()));
        Place { places: self.clone(), number, loss }
    }

    fn holders(&self) -> MutexGuard<'_, Holders> {
        self.0.lock().expect("nothing panics while it holds the places")
    }
}

impl Holders {
    fn make_room(&mut self, pool: Pool) {
        let rivals = || self.all.iter().filter(|(_, (party, _))| party.pool() == pool);
        if rivals().count() < CONNECTIONS {
            return;
        }
        let mut counts = HashMap::<_, usize>::new();
        rivals().for_each(|(_, (party, _))| *counts.entry(party).or_default() += 1);
        let loser = rivals().min_by_key(|(_, (party, _))| Reverse(counts[party]));
        if let Some((_, loss)) =
            loser.map(|(&number, _)| number).and_then(|it| self.all.remove(&it))
        {
            loss.notify_one();
        }
    }
}

impl Place {
    /// Counts it against `party` from now on.
    pub fn pass_to(&self, party: Party) {
        let mut holders = self.places.holders();
        if let Some((_, loss)) = holders.all.remove(&self.number) {
            holders.make_room(party.pool());
            holders.all.insert(self.number, (party, loss));
        }
    }

    /// Waits until it has been given to another connection.
    pub async fn lost(&self) {
        self.loss.notified().await;
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.places.holders().all.remove(&self.number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_held(place: &Place) -> bool {
        place.places.holders().all.contains_key(&place.number)
    }

    fn stranger(address: &str) -> Party {
        Party::stranger(address.parse().unwrap(), false)
    }

    #[test]
    fn a_flood_costs_only_the_places_of_its_own_network() {
        let places = Places::default();
        let other = places.take(stranger("192.0.2.1"));
        let take = |host| places.take(stranger(&format!("2001:db8::{host:x}")));
        let flood: Vec<_> = (0..2 * CONNECTIONS).map(take).collect();
        assert!(is_held(&other));
        assert_eq!(flood.iter().position(is_held), Some(CONNECTIONS + 1));
    }

    #[test]
    fn neither_strangers_nor_a_tenant_take_the_operators_place() {
        let places = Places::default();
        let log_in = |party: Party| {
            let place = places.take(stranger("192.0.2.1"));
            place.pass_to(party);
            place
        };
        let operator = log_in(Party::Operator);
        let crowd = |_| [log_in(Party::Tenant("a".into())), places.take(stranger("192.0.2.1"))];
        let crowd: Vec<_> = (0..2 * CONNECTIONS).flat_map(crowd).collect();
        assert!(is_held(&operator));
        assert_eq!(crowd.iter().filter(|it| is_held(it)).count(), 2 * CONNECTIONS - 1);
    }
}
