//! Seeded round trips between the protocols. `docs/crossing.md` tells users what they show.

mod metadata;
mod names;
mod parties;
mod samples;
