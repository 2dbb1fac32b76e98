//! Exporting and applying definitions: namespaces, users, destinations and bindings.

mod document;

pub use self::document::*;
