//! Retries, dead letters and their way back.

use super::*;

const DEAD_LETTERS: &str = "--set errors.deadletterqueue.topic.name=dlq.t";

fn wait_until_finished(node: &Node) {
    cluster::first_answer(|| position(node), |it| it["lag"] == 0);
}

#[test]
fn a_record_is_retried_then_dead_lettered_then_redriven_to_its_group_alone() {
    let settings = "--set share.delivery.count.limit=2 --set klamm.retry.backoff=20ms \
                    --set errors.deadletterqueue.copy.record.enable=true";
    let (node, topic) = with_topic(&[3], &format!("{settings} {DEAD_LETTERS}"));
    klamm(
        &node,
        &format!("group config other {EARLIEST} {DEAD_LETTERS}"),
    );
    let [mut worker, mut other] =
        ["g", "other"].map(|group| Worker::join(&node, group, "a", &topic));
    assert_eq!(worker.poll(&[]), [(0..3, 1)]);
    assert_eq!(
        worker.wait(&[(0..1, REJECT), (1..2, ACCEPT), (2..3, RELEASE)]),
        [(2..3, 2)]
    );
    assert_eq!(worker.poll(&[(2..3, RELEASE)]), []);
    wait_until_finished(&node);

    let letters = klamm(&node, "consume dlq.t --from start --until-end");
    let text = Vec::from_iter(letters.iter().map(Value::to_string));
    assert_eq!(text.len(), 2);
    assert!(text[0].contains("Offset rejected by client.") && text[1].contains("count exceeded"));
    assert!(
        letters
            .iter()
            .all(|it| it["value"].as_str().unwrap().len() == 100),
        "{text:?}"
    );

    assert_eq!(
        (other.poll(&[]), other.poll(&[(0..3, ACCEPT)])),
        (vec![(0..3, 1)], vec![])
    );
    let redrive =
        |options: &str| klamm(&node, &format!("group redrive {options}"))[0]["records"].clone();
    assert_eq!(
        [
            redrive("other -y"),
            redrive("g --dry-run"),
            redrive("g -y"),
            redrive("g -y")
        ],
        [0, 2, 2, 0]
    );
    assert_eq!(worker.poll(&[]), [(0..1, 1), (2..3, 1)]);
    assert_eq!(other.poll(&[]), []);

    assert_eq!(worker.poll(&[(0..1, ACCEPT), (2..3, REJECT)]), []);
    wait_until_finished(&node);
    assert_eq!(redrive("g -y"), 1, "only what has failed since");
    assert_eq!(worker.poll(&[]), [(2..3, 1)]);
}

#[test]
fn going_back_to_an_earlier_dead_letter_topic_redrives_nothing_twice() {
    let (node, topic) = with_topic(&[], "");
    let mut worker = Worker::join(&node, "g", "a", &topic);
    let redrive = || klamm(&node, "group redrive g -y")[0]["records"].clone();
    let switch_to = |name: &str| {
        klamm(
            &node,
            &format!("group config g --set errors.deadletterqueue.topic.name={name}"),
        );
    };
    for (offset, name) in [(0, "dlq.a"), (1, "dlq.b")] {
        let record = offset..offset + 1;
        switch_to(name);
        Wire::to(&node).append(&topic, 0, &[1]);
        assert_eq!(worker.wait(&[]), [(record.clone(), 1)]);
        assert_eq!(worker.poll(&[(record.clone(), REJECT)]), []);
        wait_until_finished(&node);
        assert_eq!(redrive(), 1);
        assert_eq!(worker.poll(&[]), [(record.clone(), 1)]);
        assert_eq!(worker.poll(&[(record, ACCEPT)]), []);
    }
    switch_to("dlq.a");
    assert_eq!(redrive(), 0);
    assert_eq!(worker.poll(&[]), []);
}

#[test]
fn a_record_waits_for_a_topic_that_takes_its_letter() {
    let (node, topic) = with_topic(&[2], DEAD_LETTERS);
    klamm(&node, "topic create dlq.t");
    let mut worker = Worker::join(&node, "g", "a", &topic);
    assert_eq!(worker.poll(&[]), [(0..2, 1)]);
    assert_eq!(worker.poll(&[(0..1, REJECT), (1..2, ACCEPT)]), []);
    let waiting = position(&node);
    assert_eq!([&waiting["start_offset"], &waiting["dead"]], [0, 1]);

    klamm(
        &node,
        "topic alter dlq.t --set errors.deadletterqueue.group.enable=true",
    );
    wait_until_finished(&node);
    assert_eq!(
        klamm(&node, "consume dlq.t --from start --until-end").len(),
        1
    );
}

#[test]
fn a_redrive_has_owed_letters_written_for_a_group_that_nobody_fetches_for() {
    let dir = tempfile::tempdir().unwrap();
    let settings = [
        ("klamm.ephemeral", "false"),
        ("log.dirs", dir.path().to_str().unwrap()),
    ];
    let node = start(&settings);
    let topic = Wire::to(&node).create("t", 1, &[("retention.ms", "-1")]);
    Wire::to(&node).append(&topic, 0, &[1]);
    klamm(&node, &format!("group config g {EARLIEST} {DEAD_LETTERS}"));
    let mut worker = Worker::join(&node, "g", "a", &topic);
    assert_eq!(worker.wait(&[]), [(0..1, 1)]);
    assert_eq!(worker.poll(&[(0..1, REJECT)]), []);
    node.stop().unwrap();

    let node = start(&settings);
    klamm(
        &node,
        "topic create dlq.t --set errors.deadletterqueue.group.enable=true",
    );
    let first = try_klamm(&node, "group redrive g -y");
    let warning = String::from_utf8_lossy(&first.stderr);
    assert!(first.status.success(), "{first:?}");
    assert!(warning.contains("1 dead letter had yet"), "{first:?}");
    wait_until_finished(&node);
    assert_eq!(klamm(&node, "group redrive g -y")[0]["records"], 1);
}

#[test]
fn a_lock_that_lapses_frees_its_record() {
    let node = start(&[
        ("group.share.min.record.lock.duration.ms", "1000"),
        ("group.share.record.lock.duration.ms", "1000"),
    ]);
    let topic = Wire::to(&node).create("t", 1, &[]);
    let [mut a, mut b] = ["a", "b"].map(|id| Worker::join(&node, "g", id, &topic));
    assert_eq!(a.poll(&[]), []);
    Wire::to(&node).append(&topic, 0, &[1]);
    assert_eq!(
        (a.wait(&[]), b.wait(&[])),
        (vec![(0..1, 1)], vec![(0..1, 2)])
    );
    assert_eq!(a.acknowledge(0..1, ACCEPT, false), Some(InvalidRecordState));
}

#[test]
fn a_million_records_pass_ten_thousand_that_are_held_and_stay_held_through_a_restart() {
    const BATCH: i64 = 2000;
    const END: i64 = 1_020_000;
    let dir = tempfile::tempdir().unwrap();
    let settings = [
        ("klamm.ephemeral", "false"),
        ("log.dirs", dir.path().to_str().unwrap()),
    ];
    let node = start(&settings);
    let mut wire = Wire::to(&node);
    let topic = wire.create("t", 1, &[("retention.ms", "-1")]);
    klamm(
        &node,
        &format!("group config g {EARLIEST} --set klamm.retry.backoff=1h"),
    );
    let mut empties = BatchBuilder::new(Codec::None);
    (0..BATCH).for_each(|_| empties.push(Timestamp(1), None, None, &[]));
    let produce = topic.produce(0, empties.finish().bytes().clone());
    let (mut worker, mut acks) = (Worker::join(&node, "g", "a", &topic), Vec::new());
    for first in (0..END).step_by(BATCH as usize) {
        let batch = first..first + BATCH;
        assert_eq!(wire.produce(13, &produce).error_code, 0);
        assert_eq!(worker.poll(&acks), [(batch.clone(), 1)]);
        // Every other one, so that each is held by itself.
        let failing = |at| (at..at + 1, [RELEASE, ACCEPT][at as usize % 2]);
        acks = match first < 20_000 {
            true => batch.map(failing).collect(),
            false => vec![(batch, ACCEPT)],
        };
    }
    assert_eq!(worker.poll(&acks), []);

    node.stop().unwrap();
    let node = start(&settings);
    worker.move_to(&node);
    Wire::to(&node).append(&topic, 0, &[1]);
    assert_eq!(worker.wait(&[]), [(END..END + 1, 1)]);
    assert_eq!(position(&node)["held"], 10_000);
}
