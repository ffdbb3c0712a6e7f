//! The operations that the Kafka API and the console both call.

pub mod admin;
pub mod groups;
mod log_dir;
mod quotas;
pub mod readable;
mod records;
pub mod shares;
pub mod transactions;

pub use admin::Admin;
pub use groups::Groups;
pub use log_dir::LogDir;
pub use quotas::{NameMatch, QuotaFilter, Quotas};
pub use records::{Records, Terms, TopicRef, Writable, Written};
pub use shares::Shares;
pub use transactions::Transactions;

use crate::view::Views;

pub struct Broker {
    pub admin: Admin,
    pub groups: Groups,
    pub log_dir: LogDir,
    pub quotas: Quotas,
    pub records: Records,
    pub shares: Shares,
    pub transactions: Transactions,
    pub views: Views,
}
