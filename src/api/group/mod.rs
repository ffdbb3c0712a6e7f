//! The group and offset APIs.
