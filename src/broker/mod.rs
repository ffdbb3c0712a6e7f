//! The operations that the Kafka API and the console both call.

pub mod admin;
pub mod groups;
mod records;
pub mod transactions;

pub use admin::Admin;
pub use groups::Groups;
pub use records::{Records, TopicRef, Writable, Written};
pub use transactions::Transactions;

pub struct Broker {
    pub admin: Admin,
    pub groups: Groups,
    pub records: Records,
    pub transactions: Transactions,
}
