//! State that lives in an internal topic and fails over with that topic's leaders.
//!
//! [`runtime`] appends, replays and answers on commit for any state machine. [`group`] is the one
//! for consumer groups and their offsets, and [`transaction`] the one for transactions.

pub mod allowance;
mod fields;
pub mod group;
pub mod runtime;
mod timers;
pub mod transaction;
