//! How many guesses at a password each address may make.
//!
//! Every limit is an address's own, so nobody can lock a user out from elsewhere. A guess is paid
//! for before it is looked at, and refunded if it was right.

use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use lru::LruCache;

use crate::crypto::Fingerprint;

/// For one account from one address.
pub const PER_ACCOUNT: Rate = Rate { burst: 10, interval: Duration::from_secs(10) };

/// The same, once the account has logged in from there. It is quicker than clients retry once they
/// have backed off, so a device with a stale password leaves room for neighbours of the same name.
pub const PER_FAMILIAR_ACCOUNT: Rate = Rate { burst: 10, interval: Duration::from_secs(1) };

/// For one address, over all the accounts that have not logged in from there.
pub const PER_ADDRESS: Rate = Rate { burst: 100, interval: Duration::from_secs(1) };

/// The most entries in each table of what has failed.
pub const FAILURES: NonZeroUsize = NonZeroUsize::new(1 << 15).unwrap();

/// The most entries in each table of what has succeeded. No failure pushes one out.
pub const SUCCESSES: NonZeroUsize = NonZeroUsize::new(1 << 17).unwrap();

/// An IPv4 address, or the /64 of an IPv6 address, since one host may have all of that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Peer(IpAddr);

impl From<IpAddr> for Peer {
    fn from(address: IpAddr) -> Self {
        Self(match address.to_canonical() {
            IpAddr::V6(it) => Ipv6Addr::from_bits(it.to_bits() & (u128::MAX << 64)).into(),
            address => address,
        })
    }
}

/// An account, as tried from one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub peer: Peer,
    pub account: Fingerprint,
}

/// So many at once, and then one in each interval.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    pub burst: u32,
    pub interval: Duration,
}

/// How much of a [`Rate`]'s burst is used up.
#[derive(Clone, Copy, Debug)]
pub struct Bucket {
    used: u32,
    drained_at: Instant,
}

impl Bucket {
    pub fn new(now: Instant) -> Self {
        Self { used: 0, drained_at: now }
    }

    /// Uses one, if there is room.
    pub fn take(&mut self, rate: Rate, now: Instant) -> bool {
        let has_room = self.has_room(rate, now);
        self.used += u32::from(has_room);
        has_room
    }

    fn has_room(&mut self, rate: Rate, now: Instant) -> bool {
        let intervals = (now - self.drained_at).as_millis() / rate.interval.as_millis();
        match u32::try_from(intervals) {
            Ok(intervals) if intervals < self.used => {
                self.used -= intervals;
                self.drained_at += rate.interval * intervals;
            }
            _ => *self = Self::new(now),
        }
        self.used < rate.burst
    }
}

/// What a guess was charged to, besides its account.
#[derive(Clone, Copy, Debug)]
pub struct Charge {
    is_to_address: bool,
}

/// The buckets of the addresses that have guessed lately.
pub struct Throttle {
    accounts: LruCache<Origin, Bucket>,
    addresses: LruCache<Peer, Bucket>,
    familiar: LruCache<Origin, ()>,
}

impl Throttle {
    pub fn new() -> Self {
        Self {
            accounts: LruCache::sparse(FAILURES),
            addresses: LruCache::sparse(FAILURES),
            familiar: LruCache::sparse(SUCCESSES),
        }
    }

    /// Pays for one guess, or `None` if that would be one too many.
    pub fn charge(&mut self, origin: Origin, now: Instant) -> Option<Charge> {
        let fresh = || Bucket::new(now);
        if self.familiar.contains(&origin) {
            let account = self.accounts.get_or_insert_mut(origin, fresh);
            let is_paid = account.take(PER_FAMILIAR_ACCOUNT, now);
            return is_paid.then_some(Charge { is_to_address: false });
        }
        // The address comes first: one that is out of guesses must not fill the other table.
        let address = self.addresses.get_or_insert_mut(origin.peer, fresh);
        let is_paid = address.has_room(PER_ADDRESS, now)
            && self.accounts.get_or_insert_mut(origin, fresh).take(PER_ACCOUNT, now)
            && address.take(PER_ADDRESS, now);
        is_paid.then_some(Charge { is_to_address: true })
    }

    /// Takes back the charge for a guess that was right. It forgives no other guess.
    pub fn refund(&mut self, origin: Origin, charge: Charge) {
        give_back(&mut self.accounts, &origin);
        if charge.is_to_address {
            give_back(&mut self.addresses, &origin.peer);
        }
        self.familiar.put(origin, ());
    }
}

fn give_back<K: Eq + std::hash::Hash>(buckets: &mut LruCache<K, Bucket>, key: &K) {
    match buckets.peek_mut(key) {
        Some(bucket) if bucket.used > 1 => bucket.used -= 1,
        _ => drop(buckets.pop(key)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peer_is_an_ipv4_address_or_the_network_of_an_ipv6_one() {
        let peer = |text: &str| Peer::from(text.parse::<IpAddr>().unwrap());
        assert_eq!(peer("2001:db8:0:1::1"), peer("2001:db8:0:1:ffff::"));
        assert_ne!(peer("2001:db8:0:1::1"), peer("2001:db8:0:2::1"));
        assert_eq!(peer("::ffff:10.0.0.1"), peer("10.0.0.1"));
        assert_ne!(peer("::ffff:10.0.0.1"), peer("::ffff:10.0.0.2"));
    }

    #[test]
    fn failures_fill_bounded_tables_and_push_out_no_success() {
        let (mut throttle, now) = (Throttle::new(), Instant::now());
        let origin =
            |n: u32| Origin { peer: IpAddr::from(n.to_be_bytes()).into(), account: [0; 16] };
        let charge = throttle.charge(origin(0), now).unwrap();
        throttle.refund(origin(0), charge);
        assert!((1..40_000).all(|n| throttle.charge(origin(n), now).is_some()));
        assert_eq!([throttle.accounts.len(), throttle.addresses.len()], [FAILURES.get(); 2]);
        assert!(throttle.familiar.contains(&origin(0)));
    }
}
