//! One node, killed after several runs. `single.txt` lists the outcome.

use std::fs;

use anyhow::{Result, ensure};
use klamm::types::Codec;

use super::{Serving, find, names_in};
use crate::client::{ACCEPT, Client, REJECT, RELEASE, Record, eventually};
use crate::fixture::{self, PASSWORD};
use crate::inventory::{position, records};

/// Two more than fill a file of aborts.
const ABORTS: i64 = 2050;

/// These keep the archive small, and the waits short.
const EARLY_RUNS: [(&str, &str); 3] = [
    ("klamm.journal.bytes", "1MiB"),
    ("log.cleaner.backoff.ms", "100"),
    ("log.segment.delete.delay.ms", "0"),
];

pub fn write() -> Result<()> {
    let root = tempfile::tempdir()?;
    let dir = root.path().join("1");
    let run = |work: fn(Client) -> Result<()>| {
        let node = Serving::start(root.path(), 1, &EARLY_RUNS)?;
        work(node.client()?)?;
        node.stop()
    };
    // A snapshot forgets what has been deleted, and the log does not.
    let is_logged = |name| anyhow::Ok(find(&fs::read(dir.join("metadata/log"))?, name).is_some());
    run(first_run)?;
    run(second_run)?;
    eventually(|| {
        run(|_| Ok(()))?;
        ensure!(!is_logged("old.gone")?, "restarts bring no snapshot");
        Ok(())
    })?;
    let node = Serving::start(root.path(), 1, &[])?;
    let client = node.client()?;
    let checkpoints = names_in(&dir.join("checkpoints"))?;
    last_run(client)?;
    node.crash()?;

    let is_unreplayed = names_in(&dir.join("checkpoints"))? == checkpoints;
    ensure!(is_unreplayed, "a checkpoint has taken the journal's work");
    ensure!(checkpoints.len() > 1, "there is no partial checkpoint");
    for (folder, ending) in [("aborts-0", ".aborts"), ("large-0", ".marks")] {
        let names = names_in(&dir.join(folder))?;
        ensure!(names.iter().any(|it| it.ends_with(ending)), "{names:?}");
    }
    ensure!(is_logged("new.gone")?, "a snapshot has taken the log");
    fixture::pack("single", root.path(), &["1"])
}

fn first_run(client: Client) -> Result<()> {
    // The records' timestamps are fixed, and long past.
    client.run("cluster alter --set log.retention.ms=-1 --set log.roll.ms=9000000000000")?;
    client.set_on_node_1("message.max.bytes", "2000000")?;
    client.run("quota set --default-user request_percentage=900")?;
    client.run("quota set --ip 192.0.2.1 connection_creation_rate=7")?;
    client.run("quota limit 1000000 --split 7:3")?;
    abort_often(client)?;
    fill(client, "old")?;

    client.run("topic create large")?;
    for timestamp in [1000, 2000, 3000] {
        append_large(client, timestamp, 70_000)?;
    }
    client.run("topic create compacted --set cleanup.policy=compact --set segment.ms=1000")?;
    for (timestamp, key, value) in [
        (1000, "a", Some("outdated")),
        (1001, "b", Some("only")),
        (1002, "c", Some("deleted")),
        (1003, "a", Some("latest")),
        (1004, "c", None),
        (9000, "b", Some("dirty")),
    ] {
        let record = Record {
            timestamp,
            key: Some(key),
            value,
            ..Record::default()
        };
        client.append("compacted", record)?;
    }
    await_compaction(client, "compacted", 4)
}

fn second_run(client: Client) -> Result<()> {
    // Two aborts stay in the file, and two in the checkpoint.
    client.trim("aborts", 2 * (ABORTS - 4))?;
    append_large(client, 4000, 1000)
}

fn last_run(client: Client) -> Result<()> {
    fill(client, "new")?;
    // This much goes straight to the segment, and the journal only vouches for it.
    append_large(client, 5000, 300_000)
}

fn append_large(client: Client, timestamp: i64, bytes: usize) -> Result<()> {
    let value = "x".repeat(bytes);
    let mut record = Record::of(&value);
    record.timestamp = timestamp;
    client.append("large", record).map(drop)
}

fn abort_often(client: Client) -> Result<()> {
    client.run("topic create aborts --set internal.segment.bytes=4096")?;
    let mut producer = client.producer(Some("aborter"))?;
    for _ in 0..ABORTS {
        client.append("aborts", Record::of("aborted").by(&producer, 0))?;
        client.end(&mut producer, false)?;
    }
    client.await_end("aborts", 2 * ABORTS)?;
    client.run("topic alter __transaction_state --set segment.ms=1")?;
    client.producer(Some("aborter"))?;
    await_compaction(client, "__transaction_state", 10)?;
    (client.run("topic alter __transaction_state --unset segment.ms")).map(drop)
}

fn await_compaction(client: Client, topic: &str, records_max: usize) -> Result<()> {
    eventually(|| {
        let left = records(client, topic)?.len();
        ensure!(left <= records_max, "{topic} has {left} records");
        Ok(())
    })
}

/// Everything that can stand both in a checkpoint and in the journal.
fn fill(client: Client, age: &str) -> Result<()> {
    let steps = [logs, access, groups, producers, shares, views];
    steps.iter().try_for_each(|step| step(client, age))
}

fn run_all(client: Client, age: &str, lines: &[&str]) -> Result<()> {
    (lines.iter()).try_for_each(|line| client.run(&line.replace("AGE", age)).map(drop))
}

fn logs(client: Client, age: &str) -> Result<()> {
    let append = |topic, record| client.append(&format!("{age}.{topic}"), record);
    // A name that differs from another only in case has its folder named by its id.
    let create = "topic create AGE.gone AGE.reborn AGE.codecs AGE.Codecs AGE.trimmed";
    run_all(client, age, &[create])?;
    for codec in [
        Codec::None,
        Codec::Gzip,
        Codec::Snappy,
        Codec::Lz4,
        Codec::Zstd,
    ] {
        let mut record = Record::of("value").tagged("header");
        (record.codec, record.key) = (codec, Some("key"));
        append("codecs", record)?;
    }
    for topic in ["gone", "reborn", "Codecs", "trimmed", "trimmed", "trimmed"] {
        append(topic, Record::of("first"))?;
    }
    client.trim(&format!("{age}.trimmed"), 2)?;
    let changes = [
        "topic delete AGE.gone AGE.reborn --yes",
        "topic create AGE.reborn --set klamm.durability=async",
        "topic alter AGE.codecs --partitions 2 --set retention.bytes=123456789",
        "topic alter AGE.trimmed --replicas 1 --yes",
        "policy set AGE.policy ^AGE.codecs --replicas all --sync manual --priority 3 --yes",
        "policy set AGE.cleared ^nothing --replicas 1 --yes",
        "policy clear AGE.cleared --yes",
    ];
    run_all(client, age, &changes)?;
    append("reborn", Record::of("second")).map(drop)
}

fn access(client: Client, age: &str) -> Result<()> {
    for user in ["alice", "bob"] {
        client.run_with(&format!("user set {age}.{user}"), PASSWORD)?;
    }
    let changes = [
        "user delete AGE.bob --yes",
        "acl allow AGE.alice read --topic AGE.cod --prefix",
        "acl deny AGE.alice all --group AGE.classic --host 192.0.2.0/24",
        "acl allow AGE.bob alter --cluster",
        "acl remove AGE.bob --yes",
        "quota set --user AGE.alice --default-client-id producer_byte_rate=1MiB",
        "quota set --client-id AGE.app consumer_byte_rate=2MiB controller_mutation_rate=2.5",
    ];
    run_all(client, age, &changes)
}

fn groups(client: Client, age: &str) -> Result<()> {
    let name = |name| format!("{age}.{name}");
    client.commit(&name("offsets"), &name("codecs"), 3)?;
    client.commit(&name("deleted"), &name("codecs"), 3)?;
    client.join_classic(&name("classic"))?;
    client.join_consumers(&name("consumers"), &name("codecs"))?;
    let changes = [
        "group delete AGE.deleted --yes",
        "group config AGE.consumers --set consumer.heartbeat.interval.ms=6000",
    ];
    run_all(client, age, &changes)
}

fn producers(client: Client, age: &str) -> Result<()> {
    let name = |name| format!("{age}.{name}");
    run_all(client, age, &["topic create AGE.sequenced AGE.atomic"])?;
    let producer = client.producer(None)?;
    for sequence in 0..2 {
        let record = Record::of("once").by(&producer, sequence);
        client.append(&name("sequenced"), record)?;
    }

    let mut producer = client.producer(Some(&name("done")))?;
    client.commit_in(&producer, &name("settled"), &name("codecs"), 2)?;
    client.end(&mut producer, true)?;

    let mut producer = client.producer(Some(&name("open")))?;
    for (value, commits) in [("committed", true), ("aborted", false)] {
        client.append(&name("atomic"), Record::of(value).by(&producer, 0))?;
        client.end(&mut producer, commits)?;
    }
    client.append(&name("atomic"), Record::of("open").by(&producer, 0))?;
    client.commit_in(&producer, &name("offsets"), &name("codecs"), 4)
}

fn shares(client: Client, age: &str) -> Result<()> {
    let [jobs, workers, stuck] = ["jobs", "workers", "stuck"].map(|it| format!("{age}.{it}"));
    let setup = [
        "topic create AGE.jobs",
        "topic create dlq.AGE --set errors.deadletterqueue.group.enable=true",
        "group config AGE.workers --set share.auto.offset.reset=earliest \
         --set klamm.retry.backoff=7d --set errors.deadletterqueue.topic.name=dlq.AGE \
         --set errors.deadletterqueue.copy.record.enable=true",
        "group config AGE.stuck --set share.auto.offset.reset=earliest \
         --set errors.deadletterqueue.topic.name=dlq.absent",
    ];
    run_all(client, age, &setup)?;
    for value in ["accepted", "held", "redriven", "accepted", "dead"] {
        client.append(&jobs, Record::of(value))?;
    }
    let await_letters = |count| {
        client.await_end(&format!("dlq.{age}"), count)?;
        eventually(|| {
            let position = position(client, &workers)?;
            ensure!(position.ends_with("dead=0"), "{position}");
            Ok(())
        })
    };

    let mut worker = client.join_workers(&workers, &jobs)?;
    for (offset, verdict) in (0..).zip([ACCEPT, RELEASE, REJECT, ACCEPT]) {
        worker.acknowledge(offset..offset + 1, verdict)?;
    }
    await_letters(1)?;
    client.run(&format!("group redrive {workers} --yes"))?;
    worker.acknowledge(4..5, REJECT)?;
    await_letters(2)?;

    let mut worker = client.join_workers(&stuck, &jobs)?;
    worker.acknowledge(0..1, REJECT)?;
    worker.acknowledge(1..5, ACCEPT)?;
    client.append(&jobs, Record::of("fresh")).map(drop)
}

fn views(client: Client, age: &str) -> Result<()> {
    let setup = [
        "topic create AGE.orders",
        "topic create AGE.due --view-of AGE.orders --tags due",
        "topic create AGE.paid --view-of AGE.orders --tags paid",
    ];
    run_all(client, age, &setup)?;
    for tag in ["paid", "due", "paid"] {
        client.append(&format!("{age}.orders"), Record::of("order").tagged(tag))?;
    }
    client.await_end(&format!("{age}.due"), 1)?;
    client.await_end(&format!("{age}.paid"), 2)?;
    // Only its bookmark then says how far this view has been filled.
    client.trim(&format!("{age}.paid"), 2)
}
