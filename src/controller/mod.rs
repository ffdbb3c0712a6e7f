//! Decisions about the cluster.
