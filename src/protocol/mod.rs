//! Frames, and the table of APIs and versions.
//!
//! The messages themselves are kafka-protocol's. This module puts them in frames, bounds what
//! decoding one can cost, and keeps fetched records from being copied.

mod apis;
mod decode;
mod error_codes;
mod fetch;
mod frame;
mod share_fetch;
pub mod share_tags;

pub use apis::Api;
pub use decode::{
    RequestHeader, decode, decode_counted, decode_request_header, decode_response, frame_length,
};
pub use error_codes::{ErrorCodes, ThrottleTime};
pub use fetch::encode_fetch_response;
pub use frame::{Frame, encode_request, encode_response, encode_token};
pub use share_fetch::encode_share_fetch_response;

/// The size of the length that precedes every frame.
pub const LENGTH_BYTES: usize = 4;

/// A tagged field of Klamm's own, far above Kafka's. In a DescribeClientQuotas request it asks for
/// the status of the quotas, and in the response it holds that as JSON.
pub const QUOTA_STATUS_TAG: i32 = 19_644;

/// A kind of resource in the config APIs that Kafka does not have, and its one key. Policies,
/// drains and moves travel there.
pub const PLACEMENT: i8 = 100;
pub const PLACEMENT_KEY: &str = "klamm.placement";

/// Why a connection cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a frame of {length} bytes was announced, and {bytes_max} is the most allowed")]
    FrameLength { length: i32, bytes_max: usize },
    #[error("API key {0} is not served")]
    UnknownApi(i16),
    /// For ApiVersions alone this is not the end: the client is told which versions to try.
    #[error("version {version} of {api} is not served")]
    UnsupportedVersion {
        api: Api,
        version: i16,
        correlation_id: i32,
    },
    #[error("the message is malformed: {0:#}")]
    Malformed(anyhow::Error),
    #[error("the message has more than {0} fields")]
    TooManyFields(usize),
    #[error("the message has {0} fields, and other long ones have left no memory for them")]
    NoRoom(usize),
    #[error("the message cannot be encoded: {0:#}")]
    Unencodable(anyhow::Error),
}

#[cfg(test)]
mod tests;
