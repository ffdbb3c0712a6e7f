//! Operations on groups and their offsets.
