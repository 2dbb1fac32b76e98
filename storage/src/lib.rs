//! Trifurca's journals, segments and recovery.
