//! The cluster's image and its records.
