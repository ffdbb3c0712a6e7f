//! A partition's leader.
