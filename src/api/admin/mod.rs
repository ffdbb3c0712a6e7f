//! The APIs for metadata, topics and configs.
