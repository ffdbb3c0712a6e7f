//! Who gets in, and what they may do.
//!
//! [`tls`] and [`sasl`] establish a principal. Each of the broker's operations then names its
//! [`Action`] to the [`Authorizer`], which looks up what that needs and asks the ACLs.

mod actions;
mod audit;
mod authorizer;
mod denials;
pub mod sasl;
pub mod tls;

pub use actions::Action;
pub use audit::Audit;
pub use authorizer::Authorizer;
pub use denials::Denials;
