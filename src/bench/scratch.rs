//! The topic that a test runs on.

use crate::client::{Cluster, Error, NewTopic};

use super::options::Run;

/// A name that no topic or group of the user's has.
pub fn unique_name() -> String {
    format!("klamm-bench-{:016x}", fastrand::u64(..))
}

/// Runs `test` on the user's topic, or on a new one that is deleted afterwards.
///
/// This is the only place that deletes a topic, and it does so only after creating it under a name
/// of its own choosing.
pub async fn with_topic<T>(
    cluster: &Cluster,
    run: &Run,
    test: impl AsyncFnOnce(&str) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let create = async |name: &str| {
        let new = NewTopic {
            name: name.to_owned(),
            partitions: Some(run.partitions),
            replicas: run.replicas,
            configs: run.topic_config.clone(),
        };
        cluster.create_topic(&new).await
    };
    if let Some(name) = &run.topic {
        match cluster.retrying(|| cluster.topic(name)).await {
            Err(Error::UnknownTopic(_)) => create(name).await?,
            known => drop(known?),
        }
        cluster.await_topic(name).await?;
        return test(name).await;
    }

    let name = unique_name();
    create(&name).await?;
    let outcome = match cluster.await_topic(&name).await {
        Ok(()) => test(&name).await,
        Err(error) => Err(error.into()),
    };
    if let Err(error) = cluster.delete_topic(&name).await {
        eprintln!("warning: topic {name} is left behind: {error}");
    }
    outcome
}
