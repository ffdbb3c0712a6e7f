//! The APIs for logging in, and for users and ACLs.

pub mod alter_user_scram_credentials;
pub mod create_acls;
pub mod delete_acls;
pub mod describe_acls;
pub mod describe_user_scram_credentials;
mod login;

pub use login::{Login, needless_handshake, needless_token};
