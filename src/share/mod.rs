//! The delivery of a partition's records to a share group, as its leader sees it.
//!
//! Nothing here reads a clock or does I/O. [`Deliveries`] knows where each record stands, a [`Haul`]
//! takes records off a [`Shelf`] for one fetch, and [`letters`] are what is left of those that fail.

mod deliveries;
mod haul;
pub mod letters;
mod runs;
mod shelf;
#[cfg(test)]
mod tests;

pub use deliveries::{Dead, Deliveries, Moment, Offer, Pressure};
pub use haul::{Acquired, Appetite, Haul};
pub use runs::{Run, Verdict};
pub use shelf::Shelf;
