//! Trifurca's executor, socket ring, mesh and direct I/O.
