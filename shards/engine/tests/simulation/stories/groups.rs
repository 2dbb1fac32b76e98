//! Committed offsets survive power cuts and resharding.
