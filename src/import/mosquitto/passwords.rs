//! Reads a password file: `NAME:HASH` on each line.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anyhow::{Result, ensure};
use trifurca_logins::check_secret;
use trifurca_model::Secret;

use crate::api::json::Hidden;
use crate::import::Problems;

#[derive(Debug, Default)]
pub struct Passwords {
    pub hashes: BTreeMap<String, Hidden>,
    pub problems: Problems,
}

impl Passwords {
    /// A bad line is told by its number alone, since any part of it may be a password.
    pub fn parse(text: &str) -> Result<Self> {
        let mut passwords = Self::default();
        for (number, line) in (1..).zip(text.lines().map(str::trim)) {
            if !line.is_empty()
                && !line.starts_with('#')
                && let Err(why) = passwords.add(line)
            {
                passwords.problems.skip(format_args!("line {number} of the password file"), why);
            }
        }
        ensure!(
            !passwords.hashes.is_empty(),
            "it has no line of the form NAME:HASH; `mosquitto_passwd -U` hashes plain passwords"
        );
        Ok(passwords)
    }

    fn add(&mut self, line: &str) -> Result<(), String> {
        let (name, hash) = line.split_once(':').ok_or("it is not NAME:HASH")?;
        let secret = Secret(hash.trim().into());
        check_secret(&secret)?;
        match self.hashes.entry(name.trim().into()) {
            Entry::Vacant(place) => place.insert(Hidden(secret.0)),
            Entry::Occupied(_) => return Err("an earlier line has the same user".into()),
        };
        Ok(())
    }
}
