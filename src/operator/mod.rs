//! What an operator asks of a cluster, as data. The commands print it and the console serves it.
//!
//! All of it goes through a [`Cluster`](crate::client::Cluster), and so under the caller's ACLs.

pub mod browse;
pub mod groups;
pub mod health;
pub mod json_line;
pub mod placement;
pub mod quotas;
pub mod reset;
pub mod shares;
pub mod topics;
