//! Record batches in Kafka's format 2, which is the same on the wire and on disk.
//!
//! A batch travels as the bytes that its producer sent. It is read in place, and rebuilt only when
//! a topic's rules or compaction demand it.

mod batch;
mod builder;
mod codec;
mod header;
mod marker;
mod records;
mod retain;
mod validate;
mod varint;
mod weight;

pub use batch::{Batch, batches, verify};
pub use builder::BatchBuilder;
pub use header::{HEADER_BYTES, Header, PREFIX_BYTES, Producer, restamp};
pub use marker::{Marker, Outcome};
pub use records::{Record, RecordHeader, Records};
pub use validate::{Invalid, Rules, validate};
pub(crate) use varint::write_unsigned as write_unsigned_varint;
pub use weight::{MESSAGE_BYTES, Weight, weigh};

use crate::types::Codec;

/// Why some bytes are not a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Corrupt {
    #[error("the batch is cut short")]
    Truncated,
    #[error("more bytes follow the batch")]
    TrailingBytes,
    #[error("the batch is in format {0}, and only format 2 is supported")]
    Magic(i8),
    #[error("the batch has an impossible {0}")]
    Field(&'static str),
    #[error("the batch does not match its checksum")]
    Checksum,
    #[error("the batch's records are malformed, or are not as many as it declares")]
    Records,
    #[error("the batch's records are not valid {0:?} data")]
    Compression(Codec),
    #[error("the batch's records take more than {limit_bytes} bytes uncompressed")]
    Oversized { limit_bytes: usize },
}

#[cfg(test)]
mod tests;
