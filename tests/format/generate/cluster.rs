//! Three voters, killed together, and a learner that has stopped. `cluster.txt` lists the outcome.

use anyhow::{Result, ensure};

use super::{PEER_PORTS, Serving, names_in};
use crate::client::{Record, eventually};
use crate::fixture;

pub fn write() -> Result<()> {
    let root = tempfile::tempdir()?;
    let peer = |id| format!("127.0.0.1:{}", PEER_PORTS + id);
    let start = |id| {
        let mut settings = fixture::peering(root.path(), &peer(id), &[1, 2, 3].map(peer))?;
        settings.extend((id == 4).then(|| ("broker.rack", "far".into())));
        let settings = Vec::from_iter(settings.iter().map(|(key, value)| (*key, &**value)));
        Serving::start(root.path(), id, &settings)
    };
    let (first, second, third) = (start(1)?, start(2)?, start(3)?);
    first.client()?;
    second.client()?;
    let client = third.client()?;
    eventually(|| {
        let status = client.run("cluster status")?;
        ensure!((0..3).all(|at| status["nodes"][at]["votes"] == true));
        Ok(())
    })?;
    client.run("cluster alter --set log.retention.ms=-1 --set klamm.balance.enable=false")?;
    client.run("topic create copied")?;
    client.run("policy set pair ^placed --nodes 2,3 --yes")?;
    client.run("topic create placed")?;
    for (topic, nodes) in [
        ("diverged", [1, 2]),
        ("overtaken", [3, 1]),
        ("moving", [3, 2]),
    ] {
        client.create_on(topic, &nodes)?;
    }
    for topic in ["copied", "placed", "diverged", "overtaken", "moving"] {
        client.append(topic, Record::of("first"))?;
    }
    client.commit("readers", "copied", 1)?;

    let fourth = start(4)?;
    fourth.client()?;
    client.run("cluster demote 4")?;
    fourth.stop()?;
    client.reassign("moving", &[3, 4])?;
    client.run("cluster drain 4 --no-wait --yes")?;

    // Node 1 gets a record that an election gives up, and then misses records that are deleted.
    second.stop()?;
    client.await_in_sync("diverged", &[1])?;
    client.append("diverged", Record::of("given up"))?;
    first.stop()?;
    let second = start(2)?;
    second.client()?;
    eventually(|| {
        client.run("cluster elect diverged --yes")?;
        ensure!(client.topic("diverged")?.partitions[0].leader_id == 2);
        Ok(())
    })?;
    client.append("diverged", Record::of("elected"))?;
    for value in ["missed", "last"] {
        client.append("overtaken", Record::of(value))?;
    }
    client.trim("overtaken", 2)?;

    // So its journal holds a truncation and a reset.
    let first = start(1)?;
    first.client()?;
    let checkpoints = || names_in(&root.path().join("1/checkpoints"));
    let at_its_start = checkpoints()?;
    client.await_in_sync("diverged", &[1, 2])?;
    client.await_in_sync("overtaken", &[1, 3])?;
    client.await_in_sync("copied", &[1, 2, 3])?;
    [first, second, third]
        .into_iter()
        .try_for_each(Serving::crash)?;

    ensure!(
        checkpoints()? == at_its_start,
        "a checkpoint has taken them"
    );
    fixture::pack("cluster", root.path(), &["1", "2", "3"])
}
