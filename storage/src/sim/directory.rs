//! A directory: its entries, and how to undo the changes to them that are not synced.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use super::file::File;
use super::{Loss, Luck, split};

#[derive(Clone, Debug)]
pub enum Node {
    File(File),
    Directory(Directory),
}

#[derive(Clone, Debug)]
struct Change {
    name: String,
    /// What had that name before.
    replaced: Option<Node>,
    renamed_from: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Directory {
    pub entries: BTreeMap<String, Node>,
    /// Oldest first.
    unsynced: Vec<Change>,
}

impl Directory {
    /// The directory at `path` below this one, or this one if that is empty.
    pub fn below(&mut self, path: &str) -> Option<&mut Self> {
        path.split_terminator('/').try_fold(self, |above, name| {
            match above.entries.get_mut(name)? {
                Node::Directory(directory) => Some(directory),
                Node::File(_) => None,
            }
        })
    }

    pub fn file(&mut self, path: &str) -> Option<&mut File> {
        let (directory, name) = split(path);
        match self.below(directory)?.entries.get_mut(name)? {
            Node::File(file) => Some(file),
            Node::Directory(_) => None,
        }
    }

    /// Gives `name` to `node`, or to nothing.
    pub fn set(&mut self, name: &str, node: Option<Node>) {
        let replaced = self.replace(name, node);
        self.unsynced.push(Change { name: name.into(), replaced, renamed_from: None });
    }

    pub fn rename(&mut self, from: &str, to: &str) -> Option<()> {
        let node = self.entries.remove(from)?;
        let replaced = self.replace(to, Some(node));
        self.unsynced.push(Change { name: to.into(), replaced, renamed_from: Some(from.into()) });
        Some(())
    }

    pub fn sync(&mut self) {
        self.unsynced.clear();
    }

    /// Any of the changes may be undone, but those to one name only from the latest backwards.
    pub fn cut_power(&mut self, luck: &mut Luck) {
        let mut settled = BTreeSet::new();
        for change in mem::take(&mut self.unsynced).into_iter().rev() {
            let names = || change.renamed_from.iter().chain([&change.name]);
            if names().any(|name| settled.contains(name)) || luck.rng.bool() {
                settled.extend(names().cloned());
                continue;
            }
            match (self.replace(&change.name, change.replaced), change.renamed_from) {
                (node, Some(from)) => {
                    self.replace(&from, node);
                    luck.note(Loss::Rename);
                }
                (Some(Node::File(_)), None) => luck.note(Loss::NewFile),
                (Some(Node::Directory(_)), None) => luck.note(Loss::NewDirectory),
                (None, None) => luck.note(Loss::Removal),
            }
        }
        for node in self.entries.values_mut() {
            match node {
                Node::File(file) => file.cut_power(luck),
                Node::Directory(directory) => directory.cut_power(luck),
            }
        }
    }

    /// Visits everything below it, a directory after its contents. `path` is its own.
    pub fn walk(&self, path: &str, visit: &mut impl FnMut(String, &Node)) {
        for (name, node) in &self.entries {
            let path = if path.is_empty() { name.clone() } else { format!("{path}/{name}") };
            if let Node::Directory(directory) = node {
                directory.walk(&path, visit);
            }
            visit(path, node);
        }
    }

    pub fn used_bytes(&self) -> usize {
        let size = |node: &Node| match node {
            Node::File(file) => file.len(),
            Node::Directory(directory) => directory.used_bytes(),
        };
        self.entries.values().map(size).sum()
    }

    fn replace(&mut self, name: &str, node: Option<Node>) -> Option<Node> {
        match node {
            Some(node) => self.entries.insert(name.into(), node),
            None => self.entries.remove(name),
        }
    }
}
