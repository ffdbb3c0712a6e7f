//! Frames, and the table of APIs and versions.
