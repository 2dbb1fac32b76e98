//! The retained messages of the topics that hash to this shard's lanes.
//!
//! They are kept in the order of their topics' levels. A filter is matched by walking that order
//! and skipping what cannot match, so a walk can pause, and go on from a key whatever has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use trifurca_model::{Filter, Level, Message, NamespaceId, RetainedReport, Topic, limits};
use trifurca_storage::{Error, Location};

use super::lane::{Lane, LaneSlot, Lanes, Pin};
use super::record::{self, RetainedRecord};
use crate::ids::ForwardId;
use crate::{IdMap, packed};

/// A larger message is read from its lane when it is wanted. The smaller ones stay in memory,
/// since the order of topics is not the journal's, and each would cost a read of its own.
const RESIDENT_BYTES: usize = 16 * 1024;

/// The most that expire in one tick. No walk shows the others meanwhile.
const EXPIRIES_PER_TICK: usize = 16 * 1024;

const NAMESPACE_BYTES: usize = 4;

/// Stands before each level in a key. No topic has it or the byte after it, so all that lies under
/// a level comes before that level's next sibling.
const SEPARATOR: u8 = 0;

/// A namespace and a topic.
type Key = Box<[u8]>;

#[derive(Debug)]
struct Entry {
    stored_at_ms: u64,
    expires_at_ms: Option<u64>,
    /// What it came as, if it was forwarded.
    forward: Option<ForwardId>,
    body_bytes: u32,
    metadata_bytes: u32,
    /// `None` if it need not survive a restart.
    record: Option<(LaneSlot, Pin)>,
    /// Packed, unless it is large.
    message: Option<Box<[u8]>>,
}

/// Where a walk has come to: the least key that it has not looked at.
#[derive(Clone, Debug, Default)]
pub struct Bookmark(Vec<u8>);

/// What one step of a walk has found.
#[derive(Debug)]
pub enum Stride<'a> {
    /// When it was stored, and the packed message.
    Found(u64, &'a [u8]),
    Skipped,
    /// A record is being read.
    Stalled,
    End,
}

#[derive(Debug, Default)]
pub struct Retained {
    entries: BTreeMap<Key, Entry>,
    expiries: BTreeSet<(u64, Key)>,
    totals: IdMap<NamespaceId, Totals>,
}

/// Of a namespace's messages that are on disk.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub count: u64,
    pub bytes: u64,
}

impl Retained {
    pub(super) fn totals(&self, namespace: NamespaceId) -> Totals {
        self.totals.get(&namespace).copied().unwrap_or_default()
    }

    /// Those that have any on disk.
    pub fn namespaces(&self) -> impl Iterator<Item = NamespaceId> {
        self.totals.keys().copied()
    }

    /// Describes those that match, from the first whose topic comes after `after`. The filter has
    /// no level after a `#`. No filter matches all.
    pub fn reports<'a>(
        &'a self,
        (namespace, filter): (NamespaceId, Option<&'a Filter>),
        after: Option<&str>,
    ) -> impl Iterator<Item = RetainedReport> + use<'a> {
        let prefix = namespace.0.to_be_bytes();
        let mut from = after.map_or(prefix.to_vec(), |after| {
            [&*key_of(namespace, Topic::from_checked(after.as_bytes())), &[SEPARATOR]].concat()
        });
        std::iter::from_fn(move || {
            loop {
                let range = (Bound::Included(&from[..]), Bound::Unbounded);
                let next = self.entries.range::<[u8], _>(range).next();
                let (key, entry) = next.filter(|(key, _)| key.starts_with(&prefix))?;
                let skip = filter.and_then(|filter| mismatch(filter, key));
                let (kept, tail) = skip.unwrap_or((key.len(), &[SEPARATOR]));
                from.splice(.., key[..kept].iter().chain(tail).copied());
                if skip.is_none() {
                    return Some(entry.report(key));
                }
            }
        })
    }

    /// Removes a topic's message.
    pub fn clear(&mut self, namespace: NamespaceId, topic: Topic<'_>, lanes: &mut Lanes) {
        self.remove(&key_of(namespace, topic), lanes, true);
    }

    /// Whether a topic has a message that may be the forward `id`, or may have followed it.
    pub fn may_have_had(&self, namespace: NamespaceId, topic: Topic<'_>, id: ForwardId) -> bool {
        let is_earlier = |it: ForwardId| it.lane == id.lane && it.number < id.number;
        self.entries
            .get(&key_of(namespace, topic))
            .is_some_and(|it| !it.forward.is_some_and(is_earlier))
    }

    /// Makes `message` its topic's, or removes that if it has no payload.
    pub fn put(
        &mut self,
        (namespace, slot): (NamespaceId, LaneSlot),
        (message, forward): (&Message<'_>, Option<ForwardId>),
        lanes: &mut Lanes,
        now_ms: u64,
    ) {
        let key = key_of(namespace, message.topic);
        self.remove(&key, lanes, message.body().is_empty());
        if message.body().is_empty() {
            return;
        }
        let write =
            |out: &mut Vec<u8>| record::write_retained(out, namespace, (now_ms, forward), message);
        let record = slot.is_durable().then(|| (slot, lanes[slot].append_pinned(write)));
        self.insert(key, Entry { record, ..Entry::new((now_ms, forward), message) });
    }

    /// Removes those whose time is up.
    pub fn expire(&mut self, lanes: &mut Lanes, now_ms: u64) {
        for _ in 0..EXPIRIES_PER_TICK {
            let Some((_, key)) = self.expiries.first().filter(|it| it.0 <= now_ms) else { return };
            self.remove(&key.clone(), lanes, true);
        }
    }

    /// Looks at the next topic that may match `filter`, which has no level after a `#`.
    pub fn step<'a>(
        &'a self,
        (namespace, filter): (NamespaceId, &Filter),
        Bookmark(from): &mut Bookmark,
        lanes: &'a mut Lanes,
        now_ms: u64,
    ) -> Result<Stride<'a>, Error> {
        let prefix = namespace.0.to_be_bytes();
        let start = if from.is_empty() { &prefix[..] } else { &from[..] };
        let next = self.entries.range::<[u8], _>((Bound::Included(start), Bound::Unbounded)).next();
        let Some((key, entry)) = next.filter(|(key, _)| key.starts_with(&prefix)) else {
            return Ok(Stride::End);
        };
        let stride = match (mismatch(filter, key), &entry.message) {
            (Some((kept, tail)), _) => {
                from.splice(.., key[..kept].iter().chain(tail).copied());
                return Ok(Stride::Skipped);
            }
            _ if entry.expires_at_ms.is_some_and(|at_ms| at_ms <= now_ms) => Stride::Skipped,
            (None, Some(message)) => Stride::Found(entry.stored_at_ms, message),
            (None, None) => {
                let (slot, pin) = entry.record.expect("a large message is in a lane");
                let Some(bytes) = lanes[slot].read(pin)? else { return Ok(Stride::Stalled) };
                Stride::Found(entry.stored_at_ms, RetainedRecord::message_in(bytes))
            }
        };
        from.splice(.., key.iter().copied().chain([SEPARATOR]));
        Ok(stride)
    }

    /// Takes in what recovery has found in a lane, and calls `visit` with each topic.
    pub fn restore(
        &mut self,
        found: RecoveredRetained,
        (slot, lane): (LaneSlot, &mut Lane),
        mut visit: impl FnMut(Topic<'_>),
    ) {
        for (key, (entry, location)) in found.0 {
            visit(Topic::from_checked(&topic_of(&key)));
            self.insert(key, Entry { record: Some((slot, lane.pin(location))), ..entry });
        }
    }

    fn insert(&mut self, key: Key, entry: Entry) {
        self.expiries.extend(entry.expires_at_ms.map(|at_ms| (at_ms, key.clone())));
        if entry.record.is_some() {
            let totals = self.totals.entry(namespace_of(&key)).or_default();
            totals.count += 1;
            totals.bytes += entry.bytes(&key);
        }
        self.entries.insert(key, entry);
    }

    /// `is_final` tells that no newer record follows, so the lane needs one that says so.
    fn remove(&mut self, key: &[u8], lanes: &mut Lanes, is_final: bool) {
        let Some((key, entry)) = self.entries.remove_entry(key) else { return };
        if let Some((slot, pin)) = entry.record {
            let totals = self.totals.get_mut(&namespace_of(&key)).expect("it was counted");
            totals.count -= 1;
            totals.bytes -= entry.bytes(&key);
            lanes[slot].unpin(pin);
            if is_final {
                let (namespace, topic) = (namespace_of(&key), topic_of(&key));
                lanes[slot].journal.append(|out| record::write_unretained(out, namespace, &topic));
            }
        }
        if let Some(at_ms) = entry.expires_at_ms {
            self.expiries.remove(&(at_ms, key));
        }
    }
}

impl Entry {
    fn new((stored_at_ms, forward): (u64, Option<ForwardId>), message: &Message<'_>) -> Self {
        let resident = (message.size() <= RESIDENT_BYTES).then(|| {
            let mut bytes = Vec::with_capacity(packed::size(message));
            packed::pack(message, &mut bytes);
            bytes.into()
        });
        let expires_at_ms = message.expiry_ms.map(|ms| stored_at_ms.saturating_add(ms));
        let (body_bytes, metadata_bytes) =
            (message.body().len() as u32, message.metadata.bytes.len() as u32);
        Self {
            stored_at_ms,
            expires_at_ms,
            forward,
            body_bytes,
            metadata_bytes,
            record: None,
            message: resident,
        }
    }

    fn bytes(&self, key: &[u8]) -> u64 {
        key.len() as u64 + u64::from(self.body_bytes + self.metadata_bytes)
    }

    /// A large message is not read for its preview.
    fn report(&self, key: &[u8]) -> RetainedReport {
        let message = self.message.as_deref().map(|it| packed::unpack(it).expect("it was packed"));
        let body = message.map_or(&[][..], |message| message.body());
        RetainedReport {
            topic: String::from_utf8_lossy(&topic_of(key)).into(),
            size: self.body_bytes.into(),
            preview: body[..body.len().min(limits::PREVIEW_BYTES)].into(),
            published_at_ms: self.stored_at_ms,
        }
    }
}

/// What a lane's journal has said of retained messages so far.
#[derive(Debug, Default)]
pub struct RecoveredRetained(BTreeMap<Key, (Entry, Location)>);

impl RecoveredRetained {
    pub fn take(&mut self, namespace: NamespaceId, location: Location, record: RetainedRecord<'_>) {
        match record {
            RetainedRecord::Stored(at_ms, forward, message) => {
                let entry = Entry::new((at_ms, forward), &message);
                self.0.insert(key_of(namespace, message.topic), (entry, location));
            }
            RetainedRecord::Removed(topic) => _ = self.0.remove(&key_of(namespace, topic)),
        }
    }
}

fn key_of(namespace: NamespaceId, topic: Topic<'_>) -> Key {
    let levels = topic.as_bytes().iter().map(|&byte| if byte == b'/' { SEPARATOR } else { byte });
    namespace.0.to_be_bytes().into_iter().chain([SEPARATOR]).chain(levels).collect()
}

fn namespace_of(key: &[u8]) -> NamespaceId {
    NamespaceId(u32::from_be_bytes(*key.first_chunk().expect("a key starts with its namespace")))
}

fn topic_of(key: &[u8]) -> Vec<u8> {
    let levels = key[NAMESPACE_BYTES + 1..].iter();
    levels.map(|&byte| if byte == SEPARATOR { b'/' } else { byte }).collect()
}

/// Unless `filter` matches `key`: the least later key that it may match, as how much of this one
/// that starts with, and what follows.
fn mismatch<'a>(filter: &'a Filter, key: &[u8]) -> Option<(usize, &'a [u8])> {
    const PAST_CHILDREN: &[u8] = &[SEPARATOR + 1];
    let mut at = NAMESPACE_BYTES;
    for level in filter.levels() {
        let rest = key.get(at + 1..);
        let own = rest.and_then(|rest| rest.split(|&byte| byte == SEPARATOR).next());
        match (level, own) {
            (Level::One | Level::Any, Some([b'$', ..])) if at == NAMESPACE_BYTES => {
                return Some((at + 1, &[b'$' + 1]));
            }
            (Level::Any, _) => return None,
            (_, None) => return Some((at, &[SEPARATOR])),
            (Level::Literal(wanted), Some(own)) if own < wanted => return Some((at + 1, wanted)),
            (Level::Literal(wanted), Some(own)) if own > wanted => {
                return Some((at, PAST_CHILDREN));
            }
            (_, Some(own)) => at += 1 + own.len(),
        }
    }
    (at < key.len()).then_some((at, PAST_CHILDREN))
}

#[cfg(test)]
mod tests {
    use trifurca_model::{Dialect, Guarantee, Metadata};

    use super::*;

    fn retain(retained: &mut Retained, namespace: u32, topic: &str) {
        let message = Message {
            topic: Topic::from_checked(topic.as_bytes()),
            metadata: Metadata { dialect: Dialect::Mqtt, bytes: &[] },
            payload: Some(b"value"),
            guarantee: Guarantee::AtMostOnce,
            expiry_ms: None,
            retain: true,
        };
        retained.put(
            (NamespaceId(namespace), LaneSlot::SPILL),
            (&message, None),
            &mut Lanes(vec![]),
            0,
        );
    }

    /// The topics that a walk finds in the namespace 1, and the steps that it takes.
    fn walk(retained: &Retained, filter: &str) -> (BTreeSet<String>, usize) {
        let (filter, mut lanes) = (Filter::parse(filter).unwrap(), Lanes(vec![]));
        let (mut found, mut bookmark) = (BTreeSet::new(), Bookmark::default());
        for steps in 0.. {
            match retained.step((NamespaceId(1), &filter), &mut bookmark, &mut lanes, 0).unwrap() {
                Stride::Found(_, it) => {
                    assert!(found.insert(packed::unpack(it).unwrap().topic.to_string()))
                }
                Stride::Skipped => {}
                Stride::Stalled | Stride::End => return (found, steps),
            }
        }
        unreachable!()
    }

    fn matches(filter: &[&str], topic: &[&str]) -> bool {
        match (filter, topic) {
            (["#"], _) | ([], []) => true,
            ([wanted, filter @ ..], [level, topic @ ..]) => {
                (*wanted == "+" || wanted == level) && matches(filter, topic)
            }
            _ => false,
        }
    }

    #[test]
    fn a_walk_finds_exactly_what_matches() {
        let mut rng = fastrand::Rng::with_seed(1);
        let words = ["+", "", "a", "a b", "a-", "ab", "$a", "%", "é"];
        let mut name = |first: usize| -> Vec<_> {
            let levels: Vec<_> = (0..rng.usize(1..5)).map(|_| words[rng.usize(first..9)]).collect();
            if levels == [""] { vec!["a"] } else { levels }
        };
        let (mut retained, topics) = (Retained::default(), [(); 600].map(|()| name(1)));
        for (namespace, topic) in (0..3).cycle().zip(&topics) {
            retain(&mut retained, namespace, &topic.join("/"));
        }
        for round in 0..3000 {
            let mut filter = name(0);
            if round % 3 == 0 {
                *filter.last_mut().unwrap() = "#";
            }
            let expected = (topics.iter().skip(1).step_by(3))
                .filter(|topic| matches(&filter, topic) && (topic[0] != "$a" || filter[0] == "$a"))
                .map(|topic| topic.join("/"));
            assert_eq!(walk(&retained, &filter.join("/")).0, expected.collect(), "{filter:?}");
        }
    }

    #[test]
    fn a_walk_skips_what_cannot_match() {
        let mut retained = Retained::default();
        (0..3000)
            .for_each(|n| retain(&mut retained, 1, &format!("site/{}/{}/state", n % 3, n / 3)));
        let (found, steps) = walk(&retained, "site/+/500/#");
        assert_eq!((found.len(), steps), (3, 9));
    }
}
