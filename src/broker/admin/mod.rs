//! Operations on topics, configs and the cluster.
