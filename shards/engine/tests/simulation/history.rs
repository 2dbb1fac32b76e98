//! What the clients have sent, been told and seen, and the rules that this must obey.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Publisher {
    Mqtt,
    Amqp,
    /// It is idempotent, and sends again what was not acknowledged.
    Kafka,
}

pub const PUBLISHERS: [Publisher; 3] = [Publisher::Mqtt, Publisher::Amqp, Publisher::Kafka];

/// A message: who published it, and its number among theirs.
pub type Id = (Publisher, u32);

/// Says what it is, so that any change to it shows. A few are larger than a block.
pub fn payload((publisher, number): Id) -> Vec<u8> {
    let len = if number % 41 == 0 { 5000 } else { number * 37 % 300 };
    let filler = (0..len).map(|at| (at ^ number) as u8);
    [publisher as u8].into_iter().chain(number.to_be_bytes()).chain(filler).collect()
}

pub fn identify(bytes: &[u8]) -> Id {
    let id =
        (PUBLISHERS[usize::from(bytes[0])], u32::from_be_bytes(*bytes[1..].first_chunk().unwrap()));
    assert!(bytes == payload(id), "{id:?} has been changed");
    id
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct History {
    sent: [u32; PUBLISHERS.len()],
    acknowledged: BTreeSet<Id>,
    /// By destination, or by partition, in the order of delivery.
    seen: BTreeMap<String, Vec<Id>>,
}

impl History {
    pub fn next_id(&mut self, publisher: Publisher) -> Id {
        self.sent[publisher as usize] += 1;
        (publisher, self.sent[publisher as usize])
    }

    pub fn acknowledge(&mut self, id: Id) {
        self.acknowledged.insert(id);
    }

    pub fn acknowledged(&self, publisher: Publisher) -> usize {
        self.acknowledged.iter().filter(|id| id.0 == publisher).count()
    }

    pub fn all_acknowledged(&self) -> &BTreeSet<Id> {
        &self.acknowledged
    }

    /// What all destinations have had.
    pub fn all_seen(&self) -> impl Iterator<Item = Id> {
        self.seen.values().flatten().copied()
    }

    pub fn count(&self, destination: &str) -> usize {
        self.seen.get(destination).map_or(0, Vec::len)
    }

    pub fn receive(&mut self, destination: &str, payload: &[u8]) {
        self.seen.entry(destination.into()).or_default().push(identify(payload));
    }

    /// Notes a partition's record, and tells whether it is what was at that offset before.
    pub fn read(&mut self, partition: &str, offset: usize, payload: &[u8]) -> bool {
        let (records, id) = (self.seen.entry(partition.into()).or_default(), identify(payload));
        if offset == records.len() {
            records.push(id);
        }
        records.get(offset) == Some(&id)
    }

    /// As [`check_order`](Self::check_order), and it must have all that was acknowledged to `from`.
    pub fn check(
        &self,
        destination: &str,
        from: &[Publisher],
        repeating: &[Publisher],
    ) -> Result<(), String> {
        let all = self.check_order(destination, from, repeating)?;
        match self.acknowledged.iter().find(|id| from.contains(&id.0) && !all.contains(id)) {
            Some(id) => Err(format!("{destination} has lost {id:?}, which was acknowledged")),
            None => Ok(()),
        }
    }

    /// Returns what a destination, with its partitions, has had. That must come from `from`, in
    /// order, and only the messages of `repeating` may have come more than once.
    pub fn check_order(
        &self,
        destination: &str,
        from: &[Publisher],
        repeating: &[Publisher],
    ) -> Result<BTreeSet<Id>, String> {
        let mut all = BTreeSet::new();
        for (name, seen) in
            self.seen.iter().filter(|(name, _)| name.split('#').next() == Some(destination))
        {
            let mut latest = [0; PUBLISHERS.len()];
            for &id @ (publisher, number) in seen {
                if number > self.sent[publisher as usize] || !from.contains(&publisher) {
                    return Err(format!("{name} has {id:?}, which was never sent to it"));
                }
                if !all.insert(id) {
                    if repeating.contains(&publisher) {
                        continue;
                    }
                    return Err(format!("{name} has {id:?} twice"));
                }
                if number < std::mem::replace(&mut latest[publisher as usize], number) {
                    return Err(format!("{name} has {id:?} out of order"));
                }
            }
        }
        Ok(all)
    }
}

#[test]
fn the_model_names_each_breach_of_its_rules() {
    let verdict = |received: &[u32]| {
        let mut history = History::default();
        let sent = [(); 3].map(|()| history.next_id(Publisher::Mqtt));
        sent[..2].iter().for_each(|&id| history.acknowledge(id));
        received.iter().for_each(|&it| history.receive("q", &payload((Publisher::Mqtt, it))));
        history.check("q", &PUBLISHERS, &[]).err().unwrap_or_default()
    };
    assert_eq!(verdict(&[1, 2]), "");
    assert_eq!(verdict(&[1, 2, 3]), "");
    assert_eq!(verdict(&[1, 3]), "q has lost (Mqtt, 2), which was acknowledged");
    assert_eq!(verdict(&[2, 1]), "q has (Mqtt, 1) out of order");
    assert_eq!(verdict(&[1, 2, 2]), "q has (Mqtt, 2) twice");
    assert_eq!(verdict(&[1, 2, 4]), "q has (Mqtt, 4), which was never sent to it");

    let (mut history, [first, second]) =
        (History::default(), [1, 2].map(|it| (Publisher::Kafka, it)));
    assert!(history.read("p", 0, &payload(first)) && !history.read("p", 0, &payload(second)));
}
