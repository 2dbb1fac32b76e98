//! Exporting and applying definitions: namespaces, users, destinations and bindings.

mod apply;
mod check;
mod document;
mod export;

pub(super) use self::apply::apply;
pub use self::document::*;
pub(super) use self::export::export;
