//! The runtime under a machine that stores words, on a paused clock.

use std::pin::pin;
use std::time::Instant;

use futures_util::FutureExt;
use tokio::task::yield_now;
use tokio::time::advance;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::memory_log::{Faults, MemoryLogs};
use super::shard::RETRY_DELAY;
use super::*;
use crate::coordinator::fields::Malformed;
use crate::metadata::{Partition, Record};
use crate::types::{LeaderEpoch, TopicId};

const HERE: NodeId = NodeId(1);
const ELSEWHERE: NodeId = NodeId(2);

#[derive(Default)]
struct Words {
    words: Vec<String>,
    /// Is told the next word.
    listener: Option<Reply<String>>,
    alarm: Option<Instant>,
    images_seen: usize,
}

impl Words {
    fn say(&mut self, word: &str, step: &mut Step) {
        let write = |out: &mut Vec<u8>| out.extend(word.bytes());
        step.records.push(write, write);
        self.words.push(word.to_owned());
        if let Some(listener) = self.listener.take() {
            listener.send(word.to_owned());
        }
    }
}

impl StateMachine for Words {
    fn replay(&mut self, key: &[u8], _: Option<&[u8]>) -> Result<(), Malformed> {
        let word = str::from_utf8(key).or(Err(Malformed))?;
        self.words.push(word.to_owned());
        Ok(())
    }

    fn handle_loaded(&mut self, _: &Image, _: &mut Step) {}

    fn handle_image(&mut self, _: &Image, _: &Image, _: &mut Step) {
        self.images_seen += 1;
    }

    fn handle_timeout(&mut self, step: &mut Step) {
        self.alarm = None;
        self.say("alarm", step);
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.alarm
    }
}

struct Node {
    runtime: Arc<Runtime<Words>>,
    logs: Arc<MemoryLogs>,
    images: watch::Sender<Arc<Image>>,
    _task: AbortOnDropHandle<()>,
}

impl Node {
    fn start() -> Self {
        let (logs, images) = (Arc::<MemoryLogs>::default(), watch::Sender::default());
        let host = Host {
            topic: "words",
            node: HERE,
            images: images.subscribe(),
            logs: logs.clone(),
            commit_timeout: Duration::from_secs(5),
        };
        let runtime = Arc::new(Runtime::new(host, |_| Words::default()));
        let running = runtime.clone();
        let task = tokio::spawn(async move { running.run().await });
        Self {
            runtime,
            logs,
            images,
            _task: AbortOnDropHandle::new(task),
        }
    }

    fn leading() -> Self {
        let node = Self::start();
        node.elect(HERE, 0);
        node
    }

    fn elect(&self, leader: NodeId, epoch: i32) {
        let mut image = Image::default();
        image.replay(&Record::RestoreTopic(Arc::new(Topic {
            name: "words".into(),
            id: TopicId(Uuid::from_u128(1)),
            partitions: vec![Partition {
                leader: Some(leader),
                leader_epoch: LeaderEpoch(epoch),
                partition_epoch: epoch,
                replicas: [HERE, ELSEWHERE].into(),
                isr: [HERE, ELSEWHERE].into(),
                eligible: [].into(),
                crashed: [].into(),
                adding: [].into(),
                removing: [].into(),
                min_isr: 1,
                had_three: false,
                is_pinned: false,
            }],
            configs: Default::default(),
            replicas: 1,
            default_replicas: false,
            view: None,
        })));
        self.images.send_replace(Arc::new(image));
    }

    fn faults(&self, change: impl FnOnce(&mut Faults)) {
        self.logs.faults.send_modify(change);
    }

    async fn say(&self, word: &str) -> Result<(), ErrorCode> {
        (self
            .runtime
            .call("", |words, _, step| words.say(word, step)))
        .await
    }

    async fn words(&self) -> Result<String, ErrorCode> {
        (self.runtime.call("", |words, _, _| words.words.join(" "))).await
    }

    async fn listen(&self) -> Result<String, ErrorCode> {
        let parked = self.runtime.park("", |words, _, _| {
            let (reply, parked) = Reply::new();
            words.listener = Some(reply);
            Ok(parked)
        });
        parked.await
    }
}

#[test]
fn keys_go_to_the_partition_that_kafka_would_choose() {
    let partitions: Vec<_> = (0..50).collect();
    for (key, want) in [
        ("", 0),
        ("test", 48),
        ("console-consumer-1", 24),
        ("группа-🦀", 27),
        // Its hash is the one number that has no absolute value.
        ("polygenelubricants", 0),
    ] {
        assert_eq!(partition_for(key, &partitions), Some(&want), "{key}");
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_leader_answers_and_it_replays_first() {
    let node = Node::start();
    assert_eq!(node.words().await, Err(ErrorCode::NotCoordinator));
    node.elect(HERE, 0);
    for word in ["a", "b", "c", "d", "e"] {
        node.say(word).await.unwrap();
    }

    let mut parked = pin!(node.listen());
    assert_eq!((&mut parked).now_or_never(), None);
    node.elect(ELSEWHERE, 1);
    assert_eq!(parked.await, Err(ErrorCode::NotCoordinator));
    assert_eq!(node.say("f").await, Err(ErrorCode::NotCoordinator));
    assert_eq!(node.runtime.read_all(|_| ()).await, []);

    node.elect(HERE, 2);
    assert_eq!(node.words().await.unwrap(), "a b c d e");
}

#[tokio::test(start_paused = true)]
async fn writes_reads_and_parked_answers_all_wait_for_the_commit() {
    let node = Node::leading();
    node.words().await.unwrap();
    node.faults(|faults| faults.hold_commits = true);
    let (mut parked, mut write) = (pin!(node.listen()), pin!(node.say("a")));
    let mut read = pin!(node.words());
    for _ in 0..2 {
        assert_eq!((&mut parked).now_or_never(), None);
        assert_eq!((&mut write).now_or_never(), None);
        assert_eq!((&mut read).now_or_never(), None);
    }

    node.faults(|faults| faults.hold_commits = false);
    assert_eq!(write.await, Ok(()));
    assert_eq!(read.await.unwrap(), "a");
    assert_eq!(parked.await.unwrap(), "a");
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_never_comes_is_given_up() {
    let node = Node::leading();
    node.faults(|faults| faults.hold_commits = true);
    assert_eq!(node.say("a").await, Err(ErrorCode::CoordinatorNotAvailable));
}

#[tokio::test(start_paused = true)]
async fn nobody_sees_what_could_not_be_appended() {
    for (fault, want) in [
        (ErrorCode::KafkaStorageError, ErrorCode::NotCoordinator),
        (
            ErrorCode::NotEnoughReplicas,
            ErrorCode::CoordinatorNotAvailable,
        ),
    ] {
        let node = Node::leading();
        node.say("kept").await.unwrap();
        let mut parked = pin!(node.listen());
        assert_eq!((&mut parked).now_or_never(), None);

        node.faults(|faults| faults.refuse_appends = Some(fault));
        assert_eq!(node.say("lost").await, Err(want));
        assert_eq!(
            node.words().await,
            Err(ErrorCode::CoordinatorLoadInProgress)
        );

        node.faults(|faults| faults.refuse_appends = None);
        advance(RETRY_DELAY).await;
        yield_now().await;
        assert_eq!(node.words().await.unwrap(), "kept");
        // The listener was told the lost word, and asks only now that the shard is back.
        assert_eq!(parked.await, Err(ErrorCode::NotCoordinator));
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_load_is_waited_for_only_at_first() {
    let node = Node::leading();
    node.faults(|faults| faults.hold_reads = true);
    let loading = Err(ErrorCode::CoordinatorLoadInProgress);
    let mut first = pin!(node.words());
    assert_eq!((&mut first).now_or_never(), None);
    assert_eq!(first.await, loading);
    assert_eq!(node.words().now_or_never(), Some(loading));
}

#[tokio::test(start_paused = true)]
async fn a_log_that_cannot_be_replayed_is_never_served() {
    let node = Node::leading();
    let garbage = |_: &mut Words, _: &Image, step: &mut Step| {
        step.records.push(|key| key.push(0xff), |_| {});
    };
    node.runtime.call("", garbage).await.unwrap();
    node.elect(HERE, 1);
    assert_eq!(
        node.words().await,
        Err(ErrorCode::CoordinatorLoadInProgress)
    );
}

#[tokio::test(start_paused = true)]
async fn a_deadline_fires_although_a_later_one_was_planned() {
    let node = Node::leading();
    for seconds in [3600, 1] {
        let set = node.runtime.call("", |words, _, step| {
            words.alarm = Some(step.now + Duration::from_secs(seconds));
        });
        set.await.unwrap();
        yield_now().await;
    }
    let heard = tokio::time::timeout(Duration::from_secs(2), node.listen());
    assert_eq!(heard.await.unwrap().unwrap(), "alarm");
}

#[tokio::test(start_paused = true)]
async fn an_operation_never_overtakes_a_new_image() {
    let node = Node::leading();
    node.words().await.unwrap();
    node.elect(HERE, 0);
    let seen = node.runtime.call("", |words, _, _| words.images_seen);
    assert_eq!(seen.now_or_never(), Some(Ok(1)));
}

#[tokio::test(start_paused = true)]
async fn a_large_step_is_split_into_batches() {
    let node = Node::leading();
    let word = "w".repeat(300_000);
    let five = node.runtime.call("", |words, _, step| {
        (0..5).for_each(|_| words.say(&word, step));
    });
    five.await.unwrap();
    assert_eq!(node.logs.batch_count(), 3);
    node.elect(HERE, 1);
    assert_eq!(node.words().await.unwrap(), [&*word; 5].join(" "));
}
