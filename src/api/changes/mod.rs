//! The changes that take several steps or checks, which routes and definitions share.

pub mod destinations;
pub mod namespaces;
pub mod users;
