//! The broker's settings, from files.

pub mod text;
