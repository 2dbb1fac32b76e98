//! A config file as a whole: its version, its top-level keys and its tables.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result};

use super::document::{self, Problem, Table};
use super::flags::{Flags, Layer};
use super::reader::Reader;
use super::{declared, listener, text};
use crate::api::definitions::NamespaceDefinitions;
use crate::serve::Wanted;

const VERSION: &str = "1";

#[derive(Debug, Default)]
pub struct File {
    pub flags: Layer,
    pub listeners: Vec<Wanted>,
    pub namespaces: Vec<NamespaceDefinitions>,
}

/// What is wrong in a file, each as `FILE:LINE: what`.
#[derive(Debug)]
pub struct Problems(pub Vec<String>);

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("\n"))
    }
}

impl std::error::Error for Problems {}

impl File {
    pub fn load(path: &Path, flags: &Flags) -> Result<Self> {
        let text =
            text::read(path).with_context(|| format!("cannot read the config file {path:?}"))?;
        let directory = path.parent().unwrap_or(path);
        let mut problems = match Self::parse(&text, directory, flags) {
            Ok(file) => return Ok(file),
            Err(problems) => problems,
        };
        problems.sort();
        let locate = |Problem { at, message }: &Problem| {
            let line = 1 + text.bytes().take(*at).filter(|&byte| byte == b'\n').count();
            format!("{}:{line}: {message}", path.display())
        };
        Err(Problems(problems.iter().map(locate).collect()).into())
    }

    fn parse(text: &str, directory: &Path, flags: &Flags) -> Result<Self, Vec<Problem>> {
        let document = document::parse(text).map_err(|problem| vec![problem])?;
        let root = Table::root(&document);
        // The keys of another version would only give confusing problems.
        if let Some(version) = root.get("version").filter(|it| it.word() != Ok(VERSION.into())) {
            return Err(vec![version.problem(format!("this broker reads only version {VERSION}"))]);
        }

        let top_keys: Vec<_> = flags.keys().chain(["version".into()]).collect();
        let mut reader = Reader::new(directory, &top_keys);
        let keys = [&top_keys[..], &["listener".into(), "namespace".into()]].concat();
        let entries = reader.known(root, &keys);
        let (listeners, namespaces) =
            (reader.tables(root, "listener"), reader.tables(root, "namespace"));
        let file = Self {
            flags: flags.in_file(&entries, &mut reader),
            listeners: listeners.into_iter().map(|it| listener::read(it, &mut reader)).collect(),
            namespaces: declared::read(&namespaces, &mut reader),
        };
        if reader.problems.is_empty() { Ok(file) } else { Err(reader.problems) }
    }
}
