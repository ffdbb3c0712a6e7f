//! The transaction APIs, in both versions of the protocol. In the second (KIP-890), Produce and
//! TxnOffsetCommit add their own partitions, and each transaction has an epoch of its own.

pub mod add_offsets_to_txn;
pub mod add_partitions_to_txn;
pub mod describe_producers;
pub mod describe_transactions;
pub mod end_txn;
pub mod init_producer_id;
pub mod list_transactions;
pub mod produce;
pub mod txn_offset_commit;
pub mod write_txn_markers;

use kafka_protocol::messages;

use crate::types::{ErrorCode, ProducerId, ProducerIdAndEpoch};

fn producer(id: messages::ProducerId, epoch: i16) -> ProducerIdAndEpoch {
    let id = ProducerId(id.0);
    ProducerIdAndEpoch { id, epoch }
}

/// The code for an outcome, in a version that may predate PRODUCER_FENCED.
fn fenced_code<T>(outcome: &Result<T, ErrorCode>, knows_fenced: bool) -> i16 {
    match outcome {
        Ok(_) => 0,
        Err(ErrorCode::ProducerFenced) if !knows_fenced => ErrorCode::InvalidProducerEpoch.code(),
        Err(error) => error.code(),
    }
}

/// A coordinator's refusal of a write, as the writer of records or offsets expects it.
fn write_error(error: ErrorCode, knows_abortable: bool) -> ErrorCode {
    match error {
        ErrorCode::ProducerFenced => ErrorCode::InvalidProducerEpoch,
        ErrorCode::TransactionAbortable if !knows_abortable => ErrorCode::InvalidTxnState,
        error => error,
    }
}

/// Whether the transaction's coordinator could not answer for now.
fn is_passing(error: ErrorCode) -> bool {
    matches!(
        error,
        ErrorCode::ConcurrentTransactions
            | ErrorCode::CoordinatorLoadInProgress
            | ErrorCode::CoordinatorNotAvailable
            | ErrorCode::NotCoordinator
    )
}
