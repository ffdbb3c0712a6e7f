//! ApiVersions.
