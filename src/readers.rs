//! What the command reads from people and from other brokers' files, as plain functions of text.
//!
//! This is what `fuzz/` sees of the crate. Nothing here opens a file or a connection.

use anyhow::Result;
use trifurca_model::{DEFAULT_NAMESPACE, User};

use crate::api::definitions::Definitions;
pub use crate::cli::Url;
use crate::import::{self, Translation, mosquitto::Acl, mosquitto::Passwords};
pub use crate::place::Place;
pub use crate::units::{duration, exact_bytes, parse_bytes, parse_ms, parse_wait};

/// What `trifurca import` would send.
#[derive(Debug)]
pub struct Import {
    /// All of it, in the form that `trifurca export` writes.
    pub export: String,
    /// The users of every namespace, without their secrets.
    pub users: Vec<User>,
    /// It is from another broker.
    pub is_foreign: bool,
}

/// Reads an export, or RabbitMQ's definitions.
pub fn definitions(text: &str) -> Result<Import> {
    import::translate_json(text, None, true).map(Import::from)
}

/// Reads Mosquitto's files.
pub fn mosquitto(passwords: Option<&str>, acl: &str) -> Result<Import> {
    let (passwords, acl) = (passwords.map(Passwords::parse).transpose()?, Acl::parse(acl)?);
    Ok(import::mosquitto::translate(passwords, Some(acl), DEFAULT_NAMESPACE).into())
}

impl From<Translation> for Import {
    fn from(Translation { namespaces, is_foreign, .. }: Translation) -> Self {
        let users = namespaces.iter().flat_map(|it| &it.users).map(|it| User {
            name: it.name.clone(),
            role: it.role.unwrap_or_default(),
            rules: it.rules.clone().unwrap_or_default(),
            secret: None,
        });
        let users = users.collect();
        let export = serde_json::to_string(&Definitions::new(namespaces));
        Self { export: export.expect("definitions are plain data"), users, is_foreign }
    }
}
