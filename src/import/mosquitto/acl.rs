//! Reads an ACL file.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

#[derive(Debug, Default)]
pub struct Acl {
    /// The `topic` lines ahead of the first `user`.
    pub anonymous: Vec<Line>,
    pub users: BTreeMap<String, Vec<Line>>,
    /// For everybody, wherever they stand in the file.
    pub patterns: Vec<Line>,
}

/// A `topic` or a `pattern`.
#[derive(Debug)]
pub struct Line {
    pub number: usize,
    pub access: Access,
    pub filter: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    ReadWrite,
    Deny,
}

impl Acl {
    /// Any bad line is an error, as it is to Mosquitto: it may have been meant to deny something.
    /// None is quoted, in case this is the password file.
    pub fn parse(text: &str) -> Result<Self> {
        let mut acl = Self::default();
        let mut section = &mut acl.anonymous;
        for (number, text) in (1..).zip(text.lines().map(str::trim)) {
            let line = |rest| Line::parse(number, rest).with_context(|| format!("line {number}"));
            match split_word(text) {
                (word, _) if word.is_empty() || word.starts_with('#') => {}
                ("user", "") => bail!("line {number}: the user has no name"),
                ("user", name) => section = acl.users.entry(name.into()).or_default(),
                ("topic", rest) => section.push(line(rest)?),
                ("pattern", rest) => acl.patterns.push(line(rest)?),
                _ => bail!("line {number}: it starts with none of user, topic and pattern"),
            }
        }
        Ok(acl)
    }
}

impl Line {
    fn parse(number: usize, text: &str) -> Result<Self> {
        let (access, filter) = match split_word(text) {
            ("", _) => bail!("it has no topic"),
            (filter, "") => (Access::ReadWrite, filter),
            ("read", filter) => (Access::Read, filter),
            ("write", filter) => (Access::Write, filter),
            ("readwrite", filter) => (Access::ReadWrite, filter),
            ("deny", filter) => (Access::Deny, filter),
            _ => bail!("its access is none of read, write, readwrite and deny"),
        };
        let mut levels = filter.strip_suffix("/#").unwrap_or(filter).split('/');
        let is_valid = filter == "#" || levels.all(|it| it == "+" || !it.contains(['+', '#']));
        ensure!(is_valid, "`+` and `#` must each be a whole level, and `#` the last");
        Ok(Self { number, access, filter: filter.into() })
    }
}

fn split_word(text: &str) -> (&str, &str) {
    text.split_once([' ', '\t']).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}
