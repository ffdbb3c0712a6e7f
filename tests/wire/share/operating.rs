//! `klamm group` and `klamm bench` on share groups.

use super::*;

#[test]
fn a_group_is_listed_and_once_it_is_empty_reset_and_deleted() {
    let (node, topic) = with_topic(&[4, 4], "");
    let mut worker = Worker::join(&node, "g", "a", &topic);
    assert_eq!(
        (worker.poll(&[]), worker.poll(&[(0..8, ACCEPT)])),
        (vec![(0..8, 1)], vec![])
    );
    let listed = json!([{"name": "g", "type": "share", "state": "Stable", "members": 1, "lag": 0}]);
    assert_eq!(klamm(&node, "group list"), [listed]);
    for refused in [
        "group reset g --to 2 -y",
        "group delete g -y",
        "group redrive g -y",
    ] {
        assert!(!try_klamm(&node, refused).status.success(), "{refused}");
    }

    // Its session lasts, so the partition's leader still has the old state in memory.
    worker.beat(-1);
    klamm(&node, "group reset g --to 2 -y");
    let mut next = Worker::join(&node, "g", "b", &topic);
    assert_eq!(
        (next.poll(&[]), next.poll(&[(2..8, ACCEPT)])),
        (vec![(2..8, 1)], vec![])
    );
    next.beat(-1);
    klamm(&node, "group delete g -y");
    assert_eq!(klamm(&node, "group list"), [json!([])]);
    assert_eq!(Worker::join(&node, "g", "c", &topic).poll(&[]), [(0..8, 1)]);
}

#[test]
fn the_load_test_accepts_every_record_once_and_leaves_nothing_behind() {
    let node = start(&[("group.share.assignment.interval.ms", "0")]);
    let report = &klamm(
        &node,
        "bench share --records 6400 --partitions 2 --record-size 10",
    )[0];
    assert_eq!(report["consume"]["records"], 6400);
    assert_eq!(
        [&report["check"]["passed"], &report["check"]["covers_loss"]],
        [true, true]
    );
    assert_eq!(klamm(&node, "group list"), [json!([])]);
}
