//! Logging in by PLAIN and SCRAM.

mod accounts;
pub mod keys;
pub mod plain;
pub mod scram;
#[cfg(test)]
mod tests;

pub use accounts::{Accounts, Exchange, Failure, Passwords, Step};

/// Why a token is refused. It is for the log: a client is told only that its login failed.
pub type Fault = &'static str;

const MALFORMED: Fault = "the token is malformed";
const OTHER_IDENTITY: Fault = "it asks to act as another user";
const WRONG_PASSWORD: Fault = "the password is wrong";
