//! One producer that commits transactions.

use std::time::Duration;

use super::awaited::Commit;
use super::scratch::unique_name;
use super::trial::Shared;
use crate::client::{self, TransactionalProducer};
use crate::env;
use crate::record::BatchBuilder;
use crate::types::Codec;

pub struct Transactor {
    producer: TransactionalProducer,
    partitions: Vec<i32>,
    value: Vec<u8>,
}

impl Transactor {
    pub async fn connect(
        shared: &Shared,
        partitions: Vec<i32>,
        record_bytes: usize,
    ) -> client::Result<Self> {
        let (cluster, id) = (shared.cluster.clone(), unique_name());
        let mut value = vec![0; record_bytes];
        fastrand::fill(&mut value);
        Ok(Self {
            producer: TransactionalProducer::connect(cluster, &id, &shared.topic).await?,
            partitions,
            value,
        })
    }
}

impl Commit for Transactor {
    async fn commit(&mut self, _: &Shared) -> client::Result<Duration> {
        let now = env::wall_clock();
        let batches = self.partitions.iter().map(|&partition| {
            let mut batch = BatchBuilder::new(Codec::None);
            batch.push(now, None, Some(&self.value), &[]);
            (partition, batch)
        });
        self.producer.commit(batches.collect()).await?;
        Ok(Duration::ZERO)
    }
}
