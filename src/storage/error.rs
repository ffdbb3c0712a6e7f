//! What can go wrong in storage, and what a client hears of it.

use std::io;

pub use crate::env::Fault;
use crate::types::{ErrorCode, Offset, Refusal};

/// Why one log cannot do what was asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the partition has been deleted")]
    Deleted,
    #[error("the partition is offline because its data is damaged: {0}; see `klamm check`")]
    Damaged(String),
    #[error("the broker's disk is nearly full: free some space, or lower a topic's retention")]
    DiskFull,
    #[error("the offset is not in the log")]
    OutOfRange,
    #[error("the producer's epoch {got} is older than its current epoch {current}")]
    OldProducerEpoch { got: i16, current: i16 },
    #[error("the batch starts at sequence {got}, but {expected} is next")]
    OutOfSequence { got: i32, expected: i32 },
    #[error("the producer has a transaction open here, and the batch is not part of it")]
    OutsideTransaction,
    #[error(
        "the broker remembers {limit} producers over its partitions, which is its limit: \
         reuse producers, or raise klamm.memory.bytes"
    )]
    TooManyProducers { limit: usize },
    #[error("the batch at offset {base} does not follow from the log's last offset and epoch")]
    Diverged { base: Offset },
    #[error("the read would have to wait for the disk")]
    WouldWait,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A batch that was checked on its way in, and on its way out, yet cannot be read.
impl From<crate::record::Corrupt> for Error {
    fn from(cause: crate::record::Corrupt) -> Self {
        Self::Damaged(cause.to_string())
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::Deleted => ErrorCode::UnknownTopicOrPartition,
            Error::Damaged(_) | Error::DiskFull | Error::WouldWait | Error::Io(_) => {
                ErrorCode::KafkaStorageError
            }
            Error::Diverged { .. } => ErrorCode::NotLeaderOrFollower,
            Error::TooManyProducers { .. } => ErrorCode::PolicyViolation,
            Error::OutOfRange => ErrorCode::OffsetOutOfRange,
            Error::OldProducerEpoch { .. } => ErrorCode::InvalidProducerEpoch,
            Error::OutsideTransaction => ErrorCode::InvalidTxnState,
            Error::OutOfSequence { .. } => ErrorCode::OutOfOrderSequenceNumber,
        };
        Self::new(code, error.to_string())
    }
}

/// Why a data directory cannot be opened.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("it holds {0:?}, which is not Klamm's; choose an empty directory")]
    Foreign(String),
    #[error("it holds Apache Kafka's data, which Klamm cannot open; choose an empty directory")]
    KafkaData,
    #[error(
        "its file named format is missing or damaged; if this version of Klamm wrote the \
         directory, put the line {0:?} in that file"
    )]
    FormatLost(&'static str),
    #[error("its format is {0:?}, which this version of Klamm does not know")]
    UnknownFormat(String),
    #[error("it is damaged: {0}; `klamm check` says what can be salvaged")]
    Damaged(String),
    #[error(transparent)]
    Fault(#[from] Fault),
}

impl From<io::Error> for OpenError {
    fn from(error: io::Error) -> Self {
        Self::Fault(error.into())
    }
}

/// `None` for a file or folder that is not there.
pub fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
