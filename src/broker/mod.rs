//! The operations that the Kafka API and the console both call.

pub mod admin;
pub mod groups;
