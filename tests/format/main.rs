//! Data directories that a release wrote, which every later build must open whole.
//!
//! `1/` holds format 1's archives, and beside them what they must be found to hold. Those lists were
//! written from what `generate` does, and no command rewrites them. docs/recovery.md says how to
//! change the format.

mod client;
mod fixture;
mod generate;
mod inventory;
mod opening;
mod refusal;
mod stored_types;
