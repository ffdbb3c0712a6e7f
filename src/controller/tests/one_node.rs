//! The controller of a single node, on a simulated disk.

use std::path::Path;
use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::config::{Operation, Settings};
use crate::controller::store::Store;
use crate::controller::*;
use crate::env::{Cut, Disk, Mode, SimDisk};
use crate::metadata::{BrokerEpoch, Image, Registration};
use crate::types::{ErrorCode, LeaderEpoch, NodeId, Refusal};

const LOG: &str = "metadata/log";

async fn try_start(
    disk: &SimDisk,
    pairs: &[(&str, &str)],
    on_image: OnImage,
) -> Result<Controller, StartError> {
    let settings = Arc::new(Settings::from_pairs(pairs.iter().copied()).unwrap());
    let registration = Registration::new(&settings, [9092]);
    Controller::start(Arc::new(disk.clone()), settings, registration, on_image).await
}

async fn start(disk: &SimDisk) -> Controller {
    try_start(disk, &[], Box::new(|_, _| ())).await.unwrap()
}

async fn refusal_to_start(disk: &SimDisk, pairs: &[(&str, &str)]) -> String {
    let on_image = Box::new(|_: &_, _| panic!("a node that cannot start is shown no image"));
    let outcome = try_start(disk, pairs, on_image).await;
    format!("{:#}", anyhow::Error::from(outcome.err().unwrap()))
}

fn image(controller: &Controller) -> Arc<Image> {
    controller.images().borrow().clone()
}

async fn create(controller: &Controller, name: &str) -> Result<CreatedTopic, Refusal> {
    let topics = vec![NewTopic::named(name)];
    let client = controller.client();
    client.create_topics(topics, false).await.remove(0)
}

async fn set_retention(controller: &Controller, name: &str, ms: usize) -> Result<(), Refusal> {
    let changes = vec![ConfigChange {
        resource: ConfigResource::Topic(name.into()),
        replace: false,
        edits: vec![ConfigEdit {
            key: "retention.ms".into(),
            operation: Operation::Set(ms.to_string()),
        }],
    }];
    let client = controller.client();
    client.alter_configs(changes, false).await.remove(0)
}

fn log_bytes(disk: &SimDisk) -> u64 {
    let file = disk.open(Path::new(LOG), Mode::Read).unwrap();
    file.size().unwrap()
}

#[tokio::test]
async fn each_start_gives_new_epochs_and_shows_no_image_from_before_them() {
    let disk = SimDisk::default();
    let first = start(&disk).await;
    let id = create(&first, "t").await.unwrap().id;
    let cluster_id = image(&first).cluster_id().unwrap().to_owned();
    first.stop().await;

    // Enough starts to cross two snapshots.
    for run in 1..10 {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let shown = seen.clone();
        let on_image = Box::new(move |image: &Arc<Image>, _| shown.lock().push(image.clone()));
        let controller = try_start(&disk, &[], on_image).await.unwrap();
        let image = image(&controller);
        assert_eq!(*seen.lock(), std::slice::from_ref(&image));
        assert_eq!(controller.broker_epoch(), BrokerEpoch(run + 1));
        assert_eq!(image.cluster_id(), Some(&*cluster_id));
        let partition = &image.topic_by_id(id).unwrap().partitions[0];
        assert_eq!(partition.leader_epoch, LeaderEpoch(run as i32));
        controller.stop().await;
    }
}

#[tokio::test]
async fn a_change_is_shown_to_the_node_before_it_is_published() {
    let images = Arc::new(Mutex::new(None::<watch::Receiver<Arc<Image>>>));
    let seen = Arc::new(Mutex::new(Vec::new()));
    let (published, shown) = (images.clone(), seen.clone());
    let on_image = Box::new(move |image: &Arc<Image>, _| {
        let published = published.lock();
        let published = published.as_ref().map(|each| each.borrow().topic_count());
        shown.lock().push((image.topic_count(), published));
    });
    let controller = try_start(&SimDisk::default(), &[], on_image).await.unwrap();
    *images.lock() = Some(controller.images());
    create(&controller, "t").await.unwrap();
    assert_eq!(*seen.lock(), [(0, None), (1, Some(0))]);
    assert_eq!(image(&controller).topic_count(), 1);

    let client = controller.client();
    controller.stop().await;
    let late = client.create_topics(vec![NewTopic::named("u")], false);
    let code = late.await.remove(0).unwrap_err().code;
    assert_eq!(code, ErrorCode::RequestTimedOut);
}

#[tokio::test]
async fn a_directory_is_refused_to_another_cluster_or_node() {
    let disk = SimDisk::default();
    let ours = [("klamm.cluster.id", "ours")];
    for _ in 0..2 {
        let controller = try_start(&disk, &ours, Box::new(|_, _| ())).await.unwrap();
        assert_eq!(image(&controller).cluster_id(), Some("ours"));
        controller.stop().await;
    }
    assert_eq!(
        refusal_to_start(&disk, &[("klamm.cluster.id", "theirs")]).await,
        "cannot register this node: the cluster id is set to \"theirs\", but the data directory \
         belongs to cluster \"ours\""
    );
    assert_eq!(
        refusal_to_start(&disk, &[("node.id", "2")]).await,
        "node.id is 2, but the data directory belongs to node 1"
    );
    start(&disk).await.stop().await;

    let file = disk.open(Path::new(LOG), Mode::Write).unwrap();
    for copy in [4100, 4100 + 2048] {
        file.write_at(b"damage", copy).unwrap();
    }
    assert_eq!(
        refusal_to_start(&disk, &[]).await,
        "metadata/log in the data directory is damaged at byte 4096; restore the data directory \
         from a backup, or in a cluster empty it"
    );
}

#[tokio::test]
async fn concurrent_calls_are_decided_in_order_and_share_a_sync() {
    let disk = SimDisk::default();
    let controller = start(&disk).await;
    let before = disk.steps();
    let names: Vec<_> = (0..40).map(|n| format!("t{}", n / 2)).collect();
    let outcomes = join_all(names.iter().map(|name| create(&controller, name))).await;
    for pair in outcomes.chunks(2) {
        assert!(pair[0].is_ok());
        let code = pair[1].as_ref().unwrap_err().code;
        assert_eq!(code, ErrorCode::TopicAlreadyExists);
    }
    assert_eq!(disk.steps() - before, 3, "a round, its sync and its seal");
    controller.stop().await;
}

#[tokio::test]
async fn a_large_call_is_spread_over_entries_that_keep_to_the_limit() {
    let disk = SimDisk::default();
    let controller = start(&disk).await;
    // Enough for three entries, and too little for a snapshot, which would purge them.
    let mut topics: Vec<_> = (0..1500)
        .map(|n| NewTopic::named(&format!("{n:0249}")))
        .collect();
    topics[1000].assignment = (0..consensus::ENTRY_BYTES_MAX as i32 / 3)
        .map(|index| (index, vec![NodeId(1)]))
        .collect();
    let outcomes = controller.client().create_topics(topics, false).await;
    assert!(outcomes.iter().all(Result::is_ok));
    let before = image(&controller);
    controller.stop().await;

    let (store, writer) = Store::open(Arc::new(disk), NodeId(1)).unwrap();
    let entries = store.read(|contents| contents.entries.clone());
    let size = |entry| postcard::to_stdvec(entry).unwrap().len();
    let largest = entries.values().map(size).max().unwrap();
    assert!((250_000..=consensus::ENTRY_BYTES_MAX).contains(&largest));
    assert_eq!(before.topic_count(), 1500);
    writer.stop().await;
}

#[tokio::test]
async fn a_change_that_no_entry_can_hold_is_refused() {
    let (disk, pairs) = (SimDisk::default(), [("node.id", "1000000")]);
    let controller = try_start(&disk, &pairs, Box::new(|_, _| ())).await.unwrap();
    let assigned = NewTopic {
        assignment: (0..70_000).map(|n| (n, vec![NodeId(1_000_000)])).collect(),
        ..NewTopic::named("assigned")
    };
    let placed = NewTopic {
        partitions: Some(70_000),
        ..NewTopic::named("placed")
    };
    let client = controller.client();
    let outcomes = client.create_topics(vec![assigned, placed], false).await;
    let refusal = outcomes[0].as_ref().unwrap_err();
    assert_eq!(refusal.code, ErrorCode::PolicyViolation);
    assert_eq!(image(&controller).partition_count(), 70_000);
    controller.stop().await;
}

#[tokio::test]
async fn snapshots_bound_the_log() {
    let disk = SimDisk::default();
    let controller = start(&disk).await;
    create(&controller, "t").await.unwrap();
    // These take 4 MB of log in all.
    for ms in 1..=1000 {
        set_retention(&controller, "t", ms).await.unwrap();
        assert!(log_bytes(&disk) < 3 << 20);
    }
    controller.stop().await;

    let controller = start(&disk).await;
    let topic = image(&controller).topic("t").cloned().unwrap();
    assert_eq!(topic.configs["retention.ms"], "1000");
    controller.stop().await;
}

#[tokio::test]
async fn a_full_disk_refuses_new_topics_and_still_lets_an_operator_free_space() {
    let disk = SimDisk::default();
    let controller = start(&disk).await;
    disk.set_capacity(log_bytes(&disk));
    let mut made = 0;
    let refusal = loop {
        match create(&controller, &format!("t{made}")).await {
            Ok(_) => made += 1,
            Err(refusal) => break refusal,
        }
    };
    assert_eq!(refusal.code, ErrorCode::KafkaStorageError);
    let doomed = vec![TopicRef::Name("t0".into())];
    assert!(controller.client().delete_topics(doomed).await[0].is_ok());
    // Config changes may go deeper into the reserve, past the point where a snapshot is due.
    let mut ms = 0;
    while set_retention(&controller, "t1", ms + 1).await.is_ok() {
        ms += 1;
    }
    assert!(made + ms > 256);
    controller.stop().await;

    let controller = start(&disk).await;
    let restored = image(&controller);
    assert_eq!(restored.topic_count(), made - 1);
    let configs = &restored.topic("t1").unwrap().configs;
    assert_eq!(configs["retention.ms"], ms.to_string());
    disk.set_capacity(1 << 30);
    create(&controller, "t0").await.unwrap();
    controller.stop().await;
}

/// The store's own tests cut harder. This one shows that openraft can start from what a cut leaves.
#[tokio::test]
async fn a_node_starts_after_a_cut_at_any_step_with_all_that_it_acknowledged() {
    let disk = SimDisk::default();
    // For each run, the step by which it had its epoch and had created its topic.
    let mut runs = Vec::new();
    for run in 0..5 {
        let controller = start(&disk).await;
        let registered = disk.steps();
        create(&controller, &format!("t{run}")).await.unwrap();
        runs.push((registered, disk.steps()));
        controller.stop().await;
    }
    let (store, writer) = Store::open(Arc::new(disk.clone()), NodeId(1)).unwrap();
    assert!(store.read(|contents| contents.snapshot.is_some()));
    writer.stop().await;

    for step in 0..=disk.steps() {
        let controller = start(&disk.cut_after(step, Cut::Scramble(step as u64))).await;
        for (run, &(registered, created)) in (0..).zip(&runs) {
            let new_epoch = controller.broker_epoch() > BrokerEpoch(run + 1);
            assert!(step < registered || new_epoch, "step {step}");
            let kept = image(&controller).topic(&format!("t{run}")).is_some();
            assert!(step < created || kept, "step {step}");
        }
        controller.stop().await;
    }
}
