//! Walking a config file, so that one pass finds all that is wrong with it.

use std::path::{Path, PathBuf};

use super::document::{Entry, Problem, Table, nearest};

#[derive(Debug)]
pub struct Reader<'a> {
    /// What the file's relative paths start from.
    directory: &'a Path,
    /// The keys that belong above the first table.
    top_keys: &'a [String],
    pub problems: Vec<Problem>,
}

impl<'a> Reader<'a> {
    pub fn new(directory: &'a Path, top_keys: &'a [String]) -> Self {
        Self { directory, top_keys, problems: Vec::new() }
    }

    /// The value, or else `None` with the problem noted.
    pub fn take<T>(&mut self, result: Result<T, Problem>) -> Option<T> {
        result.map_err(|problem| self.problems.push(problem)).ok()
    }

    /// The entries of `table` that have one of `keys`. Any other is a problem.
    pub fn known<'t>(&mut self, table: Table<'t>, keys: &[impl ToString]) -> Vec<Entry<'t>> {
        let keys: Vec<_> = keys.iter().map(ToString::to_string).collect();
        let (known, unknown): (Vec<_>, Vec<_>) =
            table.entries().partition(|entry| keys.iter().any(|key| key == entry.key));
        for Entry { key, at, .. } in unknown {
            let message = match nearest(key, &keys) {
                _ if self.top_keys.iter().any(|it| it == key) => {
                    format!("{key:?} is not a key of this table; move it above the first table")
                }
                Some(_) if key == "password" => {
                    "\"password\" is not supported; a user can use password_file or password_hash"
                        .into()
                }
                Some(meant) => format!("unknown key {key:?}; did you mean {meant:?}?"),
                None => format!("unknown key {key:?}; the keys here are {}", keys.join(", ")),
            };
            self.problems.push(Problem { at, message });
        }
        known
    }

    /// The tables under `key`, of which there may be any number.
    pub fn tables<'t>(&mut self, parent: Table<'t>, key: &str) -> Vec<Table<'t>> {
        let items = parent.get(key).into_iter().flat_map(Entry::items);
        items.filter_map(|item| self.take(item.table())).collect()
    }

    pub fn path(&self, entry: Entry<'_>) -> Result<PathBuf, Problem> {
        match entry.text()? {
            "" => Err(entry.problem("write a path")),
            text if text.starts_with("~/") => Err(entry.problem("write the path without ~")),
            text => Ok(self.directory.join(text)),
        }
    }
}
