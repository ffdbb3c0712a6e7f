//! The journal and the partition logs.
