//! Rebuilding a state machine from its log.

use super::{Log, StateMachine};
use crate::record::Batch;
use crate::types::Offset;

/// Replays the log to its end, committed or not, and returns that end.
pub async fn replay(log: &dyn Log, machine: &mut impl StateMachine) -> anyhow::Result<Offset> {
    let mut next = log.span().start;
    // Even a log that seems empty is read, which is how a damaged one is told from it.
    loop {
        let batches = log.read(next).await?;
        let Some(last) = batches.last() else {
            return Ok(log.span().end);
        };
        next = last.header().base_offset() + last.header().offset_count();
        for batch in &batches {
            apply(batch, machine)?;
        }
        // A log that is in memory is read without waiting, and may be long.
        tokio::task::yield_now().await;
    }
}

fn apply(batch: &Batch, machine: &mut impl StateMachine) -> anyhow::Result<()> {
    let header = batch.header();
    if header.is_control() {
        batch
            .marker()
            .inspect(|marker| machine.replay_marker(marker));
        return Ok(());
    }
    let transaction = header.producer().filter(|_| header.is_transactional());
    for record in batch.records()?.iter() {
        let record = record?;
        let key = record.key.unwrap_or_default();
        let replayed = match transaction {
            Some(producer) => machine.replay_pending(producer.id, key, record.value),
            None => machine.replay(key, record.value),
        };
        replayed.map_err(|error| anyhow::anyhow!("at offset {}, {error}", record.offset))?;
    }
    Ok(())
}
