//! The APIs that write and read records.
