//! Filters without wildcards. One look-up finds them, and they need no node for each level.

use hashbrown::HashTable;
use trifurca_model::{Filter, NamespaceId, Topic};

use super::Target;
use super::tally::Tally;

#[derive(Debug)]
struct Entry {
    namespace: NamespaceId,
    filter: Filter,
    targets: Tally<Target>,
}

/// Boxed, as a table is half empty on average.
#[derive(Debug, Default)]
pub struct Exact(HashTable<Box<Entry>>);

impl Exact {
    /// Records that `target` has the filter once more, or once less.
    pub fn set(
        &mut self,
        (namespace, filter): (NamespaceId, &Filter),
        (target, wanted): (Target, bool),
        hash: impl Fn(NamespaceId, &[u8]) -> u64,
    ) {
        let entry = self.0.entry(
            hash(namespace, filter.as_str().as_bytes()),
            |it| (it.namespace, &it.filter) == (namespace, filter),
            |it| hash(it.namespace, it.filter.as_str().as_bytes()),
        );
        let blank = || Box::new(Entry { namespace, filter: filter.clone(), targets: Tally::Empty });
        let mut entry = entry.or_insert_with(blank);
        let targets = &mut entry.get_mut().targets;
        if wanted {
            targets.add(target)
        } else {
            targets.remove(target)
        }
        if targets.is_empty() {
            entry.remove();
        }
    }

    pub fn targets_of(
        &self,
        namespace: NamespaceId,
        topic: Topic<'_>,
        hash: u64,
    ) -> impl Iterator<Item = Target> {
        let is_it = |it: &Entry| {
            it.namespace == namespace && it.filter.as_str().as_bytes() == topic.as_bytes()
        };
        self.0.find(hash, |it| is_it(it)).into_iter().flat_map(|it| it.targets.iter())
    }
}
