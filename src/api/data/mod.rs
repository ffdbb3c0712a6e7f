//! The APIs that write and read records.

pub mod delete_records;
pub mod fetch;
mod fetch_session;
mod hints;
pub mod list_offsets;
pub mod offset_for_leader_epoch;
pub mod produce;

pub use fetch_session::FetchSessions;
pub(super) use hints::Hints;
