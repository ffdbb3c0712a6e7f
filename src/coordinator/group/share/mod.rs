//! Share groups (KIP-932) at their coordinator.
//!
//! Their members come and go as those of a [`super::consumer`] group do, but own nothing. In place
//! of offsets the group has a ledger for each partition. The partition's leader delivers the
//! records, and posts here what must outlast it.

mod ledger;
mod members;
mod offsets;
mod posting;
mod progress;

pub(super) use ledger::Ledgers;
pub use ledger::{Bookmarks, Stored};
pub use members::ShareHeartbeat;
pub use offsets::Summary;
pub use posting::{Act, Posted, Posting};
pub use progress::{Cause, Change, Progress, Unfinished, Wait};
