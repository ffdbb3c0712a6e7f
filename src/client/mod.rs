//! The one outbound client.

pub mod local;
