//! A trie of filters, matched against a topic one level at a time.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use hashbrown::HashTable;
use smallvec::SmallVec;
use trifurca_model::{Filter, Level, NamespaceId, Topic};

use super::tally::Tally;

type NodeIndex = u32;

/// Its children are the namespaces. No edge leads to it, so it also stands for "no child".
const ROOT: NodeIndex = 0;

#[derive(Debug)]
struct Node<T> {
    parent: NodeIndex,
    /// The level that leads here. No literal level is `+` or `#`.
    label: SmallVec<[u8; 16]>,
    one: NodeIndex,
    any: NodeIndex,
    children: u32,
    values: Tally<T>,
}

impl<T> Node<T> {
    fn new(parent: NodeIndex, label: &[u8]) -> Self {
        Self {
            parent,
            label: label.into(),
            one: ROOT,
            any: ROOT,
            children: 0,
            values: Tally::default(),
        }
    }
}

/// Filters with values. One table holds every literal edge, so a node needs no table of its own.
#[derive(Debug)]
pub struct Trie<T> {
    nodes: Vec<Node<T>>,
    free: Vec<NodeIndex>,
    edges: HashTable<NodeIndex>,
    hasher: FixedState,
    /// The nodes that a match has reached, and those that the next level reaches.
    frontiers: [Vec<NodeIndex>; 2],
}

impl<T: Copy + Ord> Trie<T> {
    pub fn new(seed: u64) -> Self {
        Self {
            nodes: vec![Node::new(ROOT, b"")],
            free: Vec::new(),
            edges: HashTable::new(),
            hasher: FixedState::with_seed(seed),
            frontiers: Default::default(),
        }
    }

    /// Adds `value` under `filter`, once more.
    pub fn insert(&mut self, namespace: NamespaceId, filter: &Filter, value: T) {
        let namespace = namespace.0.to_be_bytes();
        let node = path(&namespace, filter).fold(ROOT, |node, level| {
            self.child(node, level).unwrap_or_else(|| self.grow(node, level))
        });
        self.nodes[node as usize].values.add(value);
    }

    /// Undoes one [`insert`](Self::insert).
    pub fn remove(&mut self, namespace: NamespaceId, filter: &Filter, value: T) {
        let namespace = namespace.0.to_be_bytes();
        let mut node = path(&namespace, filter)
            .try_fold(ROOT, |node, level| self.child(node, level))
            .expect("the filter was inserted");
        self.nodes[node as usize].values.remove(value);
        while node != ROOT && self.node(node).children == 0 && self.node(node).values.is_empty() {
            node = self.prune(node);
        }
    }

    /// Appends the values of every filter that matches `topic`.
    ///
    /// All filters advance together, as the states of an automaton. Backtracking would take
    /// exponential time on a filter with many `#`.
    pub fn matches(&mut self, namespace: NamespaceId, topic: Topic<'_>, out: &mut impl Extend<T>) {
        let Some(top) = self.child(ROOT, Level::Literal(&namespace.0.to_be_bytes())) else {
            return;
        };
        let [mut reached, mut next] = std::mem::take(&mut self.frontiers);
        reached.clear();
        let mut wild = !topic.is_hidden();
        if wild {
            self.enter(top, &mut reached)
        } else {
            reached.push(top)
        }

        for level in topic.levels() {
            next.clear();
            for &index in &reached {
                let node = self.node(index);
                if *node.label == *b"#" {
                    self.enter(index, &mut next);
                }
                if wild {
                    self.enter(node.one, &mut next);
                }
                self.enter(self.child(index, Level::Literal(level)).unwrap_or(ROOT), &mut next);
            }
            next.sort_unstable();
            next.dedup();
            std::mem::swap(&mut reached, &mut next);
            wild = true;
        }
        reached.iter().for_each(|&index| out.extend(self.node(index).values.iter()));
        self.frontiers = [reached, next];
    }

    /// Reaches a node, and with it every `#` that follows, since that may match no level.
    fn enter(&self, mut index: NodeIndex, frontier: &mut Vec<NodeIndex>) {
        while index != ROOT {
            frontier.push(index);
            index = self.node(index).any;
        }
    }

    fn node(&self, index: NodeIndex) -> &Node<T> {
        &self.nodes[index as usize]
    }

    fn child(&self, parent: NodeIndex, level: Level<'_>) -> Option<NodeIndex> {
        let child = match level {
            Level::One => self.node(parent).one,
            Level::Any => self.node(parent).any,
            Level::Literal(label) => {
                *self.edges.find(self.hasher.hash_one((parent, label)), |&child| {
                    self.node(child).parent == parent && *self.node(child).label == *label
                })?
            }
        };
        (child != ROOT).then_some(child)
    }

    fn grow(&mut self, parent: NodeIndex, level: Level<'_>) -> NodeIndex {
        let index = self.free.pop().unwrap_or_else(|| {
            self.nodes.push(Node::new(ROOT, b""));
            self.nodes.len() as NodeIndex - 1
        });
        let Self { nodes, edges, hasher, .. } = self;
        nodes[parent as usize].children += 1;
        match level {
            Level::One => {
                (nodes[index as usize], nodes[parent as usize].one) =
                    (Node::new(parent, b"+"), index)
            }
            Level::Any => {
                (nodes[index as usize], nodes[parent as usize].any) =
                    (Node::new(parent, b"#"), index)
            }
            Level::Literal(label) => {
                nodes[index as usize] = Node::new(parent, label);
                let hash = |&child: &NodeIndex| edge_hash(hasher, &nodes[child as usize]);
                edges.insert_unique(hash(&index), index, hash);
            }
        }
        index
    }

    /// Frees a leaf, and returns its parent.
    fn prune(&mut self, index: NodeIndex) -> NodeIndex {
        let leaf = std::mem::replace(&mut self.nodes[index as usize], Node::new(ROOT, b""));
        let parent = &mut self.nodes[leaf.parent as usize];
        parent.children -= 1;
        match &*leaf.label {
            b"+" => parent.one = ROOT,
            b"#" => parent.any = ROOT,
            _ => {
                let edge =
                    self.edges.find_entry(edge_hash(&self.hasher, &leaf), |&child| child == index);
                edge.expect("a literal node has an edge").remove();
            }
        }
        self.free.push(index);
        leaf.parent
    }
}

fn edge_hash<T>(hasher: &FixedState, node: &Node<T>) -> u64 {
    hasher.hash_one((node.parent, &*node.label))
}

/// Several `#` in a row match what one does. Kept apart, each would enter all that follow it.
fn path<'a>(namespace: &'a [u8], filter: &'a Filter) -> impl Iterator<Item = Level<'a>> {
    let mut previous = Level::One;
    let is_needed = move |&level: &Level<'a>| {
        std::mem::replace(&mut previous, level) != Level::Any || level != Level::Any
    };
    std::iter::once(Level::Literal(namespace)).chain(filter.levels().filter(is_needed))
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAMESPACE: NamespaceId = NamespaceId::DEFAULT;

    fn matches(trie: &mut Trie<usize>, namespace: NamespaceId, topic: &str) -> Vec<usize> {
        let mut found = Vec::new();
        trie.matches(namespace, Topic::from_checked(topic.as_bytes()), &mut found);
        found.sort_unstable();
        found
    }

    fn matches_by_definition(filter: &[&str], topic: &[&str]) -> bool {
        match (filter, topic) {
            ([], _) => topic.is_empty(),
            (["#", rest @ ..], _) => {
                (0..=topic.len()).any(|n| matches_by_definition(rest, &topic[n..]))
            }
            ([wanted, rest @ ..], [level, more @ ..]) => {
                (*wanted == "+" || wanted == level) && matches_by_definition(rest, more)
            }
            (_, []) => false,
        }
    }

    #[test]
    fn it_agrees_with_the_definition_while_filters_come_and_go() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut name = |words: &[&'static str]| -> Vec<&'static str> {
            let first = words[rng.usize(1..words.len())];
            [first]
                .into_iter()
                .chain((0..rng.usize(..4)).map(|_| words[rng.usize(..words.len())]))
                .collect()
        };
        let (mut trie, mut filters) = (Trie::new(1), std::collections::VecDeque::new());
        let parse = |levels: &[&str]| Filter::parse(&levels.join("/")).unwrap();
        for value in 0..5000 {
            let filter = name(&["", "a", "b", "$c", "+", "#"]);
            trie.insert(NAMESPACE, &parse(&filter), value);
            filters.push_back((value, filter));
            if filters.len() > 30 {
                let (value, filter) = filters.pop_front().unwrap();
                trie.remove(NAMESPACE, &parse(&filter), value);
            }
            let topic = name(&["", "a", "b", "$c"]);
            let expected: Vec<_> = (filters.iter())
                .filter(|(_, filter)| topic[0] != "$c" || filter[0] == "$c")
                .filter(|(_, filter)| matches_by_definition(filter, &topic))
                .map(|&(value, _)| value)
                .collect();
            assert_eq!(matches(&mut trie, NAMESPACE, &topic.join("/")), expected, "{topic:?}");
        }
        filters.iter().for_each(|(value, filter)| trie.remove(NAMESPACE, &parse(filter), *value));
        assert_eq!((trie.nodes.len() - trie.free.len(), trie.edges.len()), (1, 0));
    }

    #[test]
    fn namespaces_share_no_filters() {
        let mut trie = Trie::new(1);
        trie.insert(NamespaceId(1), &Filter::parse("#").unwrap(), 7);
        assert_eq!(matches(&mut trie, NamespaceId(1), "a"), [7]);
        assert!(matches(&mut trie, NamespaceId(2), "a").is_empty());
    }

    #[test]
    fn hashes_in_a_row_share_a_node() {
        let mut trie = Trie::new(1);
        trie.insert(NAMESPACE, &Filter::parse("#/a").unwrap(), 1);
        let nodes = trie.nodes.len();
        trie.insert(NAMESPACE, &Filter::parse("#/#/#/a").unwrap(), 2);
        assert_eq!((trie.nodes.len(), matches(&mut trie, NAMESPACE, "a")), (nodes, vec![1, 2]));
    }

    #[test]
    fn many_hashes_do_not_take_exponential_time() {
        let mut trie = Trie::new(1);
        trie.insert(NAMESPACE, &Filter::parse(&format!("{}b", "#/a/".repeat(100))).unwrap(), 1);
        assert!(matches(&mut trie, NAMESPACE, &format!("{}c", "a/".repeat(250))).is_empty());
    }
}
