//! `klamm check`, and the back-up that docs/recovery.md describes, with the real binary.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use klamm::Node;
use klamm::config::Settings;
use serde_json::{Value, json};

fn start(dir: &Path) -> anyhow::Result<Node> {
    start_with_shards(dir, "1")
}

fn start_with_shards(dir: &Path, shards: &str) -> anyhow::Result<Node> {
    Node::start(Settings::from_pairs([
        ("log.dirs", dir.to_str().unwrap()),
        ("listeners", "PLAINTEXT://127.0.0.1:0"),
        ("klamm.http.listen", "127.0.0.1:0"),
        ("log.segment.delete.delay.ms", "0"),
        ("offsets.topic.num.partitions", shards),
        ("group.initial.rebalance.delay.ms", "0"),
    ])?)
}

fn run_client(node: &Node, line: &str, input: &str) -> Output {
    let mut child = Command::new(env!("CARGO_BIN_EXE_klamm"))
        .args(line.split(' '))
        .args(["--brokers", &node.address().to_string()])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(input.as_bytes()).unwrap();
    drop(stdin);
    child.wait_with_output().unwrap()
}

#[track_caller]
fn client(node: &Node, line: &str, input: &str) -> String {
    let output = run_client(node, line, input);
    assert!(output.status.success(), "{line}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Runs `klamm check`, and returns all that it said.
#[track_caller]
fn check(dir: &Path, options: &[&str], status: i32) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_klamm"));
    command.args(["check", "--data-dir"]).arg(dir).args(options);
    let output: Output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(status), "{output:?}");
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

/// A stopped node with three batches in topic `t`, of which group `g` has read two.
fn stopped(root: &Path) -> PathBuf {
    let dir = root.join("data");
    let node = start(&dir).unwrap();
    client(&node, "topic create t", "");
    client(&node, "produce t", "first\n");
    client(&node, "produce t", "second\n");
    client(&node, "consume t --group g --until-end", "");
    client(&node, "produce t", "third\n");
    assert!(check(&dir, &[], 1).contains("another process is using it"));
    node.stop().unwrap();
    dir
}

/// Changes a byte of `text` in the first segment of a partition.
fn spoil(dir: &Path, partition: &str, text: &str) {
    let path = dir.join(partition).join("00000000000000000000.log");
    let mut bytes = fs::read(&path).unwrap();
    let at = bytes.windows(text.len()).position(|w| w == text.as_bytes());
    bytes[at.unwrap()] ^= 1;
    fs::write(path, bytes).unwrap();
}

#[test]
fn a_back_up_is_restored_with_its_records_and_groups() {
    let root = tempfile::tempdir().unwrap();
    let (dir, backup) = (stopped(root.path()), root.path().join("backup"));
    let copy = |from: &Path, to: &Path| {
        let copied = Command::new("cp").arg("-a").args([from, to]).status();
        assert!(copied.unwrap().success());
    };
    copy(&dir, &backup);
    assert!(check(&backup, &[], 0).ends_with("No damage found.\n"));

    for lost in ["metadata", "checkpoints"] {
        fs::remove_dir_all(dir.join(lost)).unwrap();
        let refusal = format!("{:#}", start(&dir).err().unwrap());
        assert!(refusal.contains("klamm check"), "{refusal}");
        let said = check(&dir, &["--salvage", "--yes"], 1);
        assert!(said.contains(lost), "{said}");
        assert!(said.ends_with("restore a back-up.\n"), "{said}");
        fs::rename(&dir, root.path().join(lost)).unwrap();
        copy(&backup, &dir);
    }

    let node = start(&dir).unwrap();
    client(&node, "produce t", "fourth\n");
    let unread = client(&node, "consume t --group g --until-end", "");
    assert_eq!(unread, "third\nfourth\n");
    let all = client(&node, "consume t --until-end", "");
    assert_eq!(all, "first\nsecond\nthird\nfourth\n");
}

#[test]
fn a_salvage_names_what_is_lost_and_serves_the_rest() {
    let root = tempfile::tempdir().unwrap();
    let dir = stopped(root.path());
    spoil(&dir, "t-0", "first");
    spoil(&dir, "t-0", "third");

    let said = check(&dir, &[], 1);
    assert!(
        said.contains("lost: offset 0\n  lost: offset 2\n"),
        "{said}"
    );
    assert!(check(&dir, &["--salvage"], 1).contains("--yes"));
    assert!(!dir.join("damaged").exists());
    let report: Value = serde_json::from_str(&check(&dir, &["--json"], 1)).unwrap();
    assert_eq!(report["status"], "damaged");
    assert_eq!(report["damaged"][0]["topic"], "t");
    let lost = json!([{"first": 0, "last": 0}, {"first": 2, "last": 2}]);
    assert_eq!(report["damaged"][0]["lost"], lost);

    assert!(check(&dir, &["--salvage", "--yes"], 0).contains("damaged/1"));
    check(&dir, &[], 0);
    let node = start(&dir).unwrap();
    assert_eq!(client(&node, "consume t --until-end", ""), "second\n");
    client(&node, "produce t", "fourth\n");
    let unread = client(&node, "consume t --group g --until-end --json", "");
    assert_eq!(serde_json::from_str::<Value>(&unread).unwrap()["offset"], 3);
    node.stop().unwrap();
    assert!(dir.join("damaged/1/t-0/00000000000000000000.log").exists());
}

#[test]
fn a_lost_format_file_is_named_and_can_be_put_back() {
    let root = tempfile::tempdir().unwrap();
    let dir = stopped(root.path());
    fs::remove_file(dir.join("format")).unwrap();
    let advice = "put the line \"klamm 1\" in that file";
    assert!(check(&dir, &[], 1).contains(advice));
    assert!(format!("{:#}", start(&dir).err().unwrap()).contains(advice));
    fs::write(dir.join("format"), "klamm 1\r\n").unwrap();
    check(&dir, &[], 0);
}

#[test]
fn a_topic_with_an_offline_partition_is_described_with_the_offsets_of_the_others() {
    let root = tempfile::tempdir().unwrap();
    let dir = root.path().join("data");
    let node = start(&dir).unwrap();
    client(&node, "topic create t --partitions 2", "");
    client(&node, "produce t --partition 0", "lost\n");
    client(&node, "produce t --partition 1", "kept\n");
    node.stop().unwrap();
    fs::remove_dir_all(dir.join("t-0")).unwrap();

    let node = start(&dir).unwrap();
    let topic: Value = serde_json::from_str(&client(&node, "topic describe t --json", "")).unwrap();
    let [offline, healthy] = [0, 1].map(|index| &topic["partitions"][index]);
    assert_eq!(offline["end_offset"], Value::Null);
    assert_eq!(healthy["end_offset"], 1);
}

#[test]
fn commands_name_an_offline_partition_and_work_on_the_others() {
    let root = tempfile::tempdir().unwrap();
    let dir = root.path().join("data");
    let node = start(&dir).unwrap();
    client(&node, "topic create t --partitions 3", "");
    for partition in 0..3 {
        client(&node, &format!("produce t -p {partition}"), "record\n");
    }
    client(&node, "group reset g --topic t --to start --yes", "");
    node.stop().unwrap();
    fs::remove_dir_all(dir.join("t-0")).unwrap();
    // This one goes offline only once it is read.
    spoil(&dir, "t-2", "record");

    let node = start(&dir).unwrap();
    let json = |line| serde_json::from_str::<Value>(&client(&node, line, "")).unwrap();
    let offline = json!([{"topic": "t", "partition": 0}, {"topic": "t", "partition": 2}]);
    let group = json("group describe g --window 0s --json");
    assert_eq!(group["findings"][0]["kind"], "offline");
    assert_eq!(group["findings"][0]["partitions"], offline);
    assert_eq!(group["partitions"][0]["committed_offset"], 0);
    assert_eq!(group["partitions"][0]["end_offset"], Value::Null);
    assert_eq!(group["partitions"][1]["lag"], 1);
    let watched = client(&node, "group describe g --window 1ms", "");
    assert!(watched.contains("at least 1 record"), "{watched}");

    let groups = json("group list --json");
    assert_eq!(groups[0]["lag"], 1);
    assert_eq!(groups[0]["offline"], offline);
    let warning = String::from_utf8(run_client(&node, "group list", "").stderr).unwrap();
    assert!(warning.ends_with("offline: t/0, t/2\n"), "{warning}");

    assert_eq!(client(&node, "consume t -p 1 --until-end", ""), "record\n");
    client(&node, "group reset g -t t -p 1 --to end --yes", "");
    assert_eq!(json("group list --json")[0]["lag"], 0);
}

#[test]
fn commands_name_an_offline_partition_of_commits_and_list_the_other_groups() {
    let root = tempfile::tempdir().unwrap();
    let dir = root.path().join("data");
    let node = start_with_shards(&dir, "2").unwrap();
    client(&node, "topic create t", "");
    client(&node, "group reset g --topic t --to start --yes", "");
    client(&node, "group reset h --topic t --to start --yes", "");
    node.stop().unwrap();
    fs::remove_dir_all(dir.join("__consumer_offsets-1")).unwrap();

    let node = start(&dir).unwrap();
    client(&node, "group describe h", "");
    for (line, printed) in [("group list -q", "h\n"), ("group describe g", "")] {
        let output = run_client(&node, line, "");
        assert_eq!(output.status.code(), Some(1), "{line}");
        assert_eq!(String::from_utf8(output.stdout).unwrap(), printed);
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(said.contains("in __consumer_offsets/1"), "{said}");
    }
}

#[test]
fn metadata_alone_does_not_pass_for_empty_topics() {
    let root = tempfile::tempdir().unwrap();
    let dir = stopped(root.path());
    for lost in ["checkpoints", "journal", "t-0", "__consumer_offsets-0"] {
        fs::remove_dir_all(dir.join(lost)).unwrap();
    }
    let refusal = format!("{:#}", start(&dir).err().unwrap());
    assert!(refusal.contains("checkpoints are missing"), "{refusal}");
    assert!(check(&dir, &[], 1).contains("checkpoints are missing"));
}

#[test]
fn a_group_whose_commits_are_damaged_gets_an_error_and_not_an_empty_answer() {
    let root = tempfile::tempdir().unwrap();
    let dir = stopped(root.path());
    spoil(&dir, "__consumer_offsets-0", "consumer");
    assert!(check(&dir, &[], 1).contains("groups' commits"));

    let node = start(&dir).unwrap();
    let mut socket = TcpStream::connect(node.address()).unwrap();
    // OffsetFetch v2, for all that `g` has committed.
    let request = b"\0\0\0\x11\0\x09\0\x02\0\0\0\x01\0\0\0\x01g\xff\xff\xff\xff";
    socket.write_all(request).unwrap();
    let mut reply = [0; 14];
    socket.read_exact(&mut reply).unwrap();
    const COORDINATOR_LOAD_IN_PROGRESS: u8 = 14;
    assert_eq!(reply[8..], [0, 0, 0, 0, 0, COORDINATOR_LOAD_IN_PROGRESS]);
    assert_eq!(
        client(&node, "consume t --until-end", "").lines().count(),
        3
    );
}

#[cfg(target_os = "linux")]
fn wait_for_readiness(node: &Node, status: &str) {
    let deadline = klamm::env::monotonic() + std::time::Duration::from_secs(60);
    loop {
        let mut socket = TcpStream::connect(node.addresses().http).unwrap();
        socket.write_all(b"GET /readyz HTTP/1.0\r\n\r\n").unwrap();
        let mut reply = String::new();
        socket.read_to_string(&mut reply).unwrap();
        if reply.split(' ').nth(1) == Some(status) {
            return;
        }
        assert!(klamm::env::monotonic() < deadline, "{reply}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_node_is_not_ready_while_it_cannot_write_a_segment() {
    let root = tempfile::tempdir().unwrap();
    let dir = stopped(root.path());
    let node = start(&dir).unwrap();
    let segment = dir.join("t-0/00000000000000000000.log");
    let aside = root.path().join("aside");
    fs::rename(&segment, &aside).unwrap();
    fs::create_dir(&segment).unwrap();
    client(&node, "produce t", "fourth\n");
    // This asks for a checkpoint at once.
    client(&node, "topic create u", "");
    client(&node, "produce u", "any\n");
    client(&node, "topic delete u --yes", "");
    wait_for_readiness(&node, "503");

    // In one step, or a write between two would find the file missing.
    let flags = rustix::fs::RenameFlags::EXCHANGE;
    rustix::fs::renameat_with(rustix::fs::CWD, &aside, rustix::fs::CWD, &segment, flags).unwrap();
    wait_for_readiness(&node, "200");
    assert_eq!(
        client(&node, "consume t --until-end", "").lines().count(),
        4
    );
}

#[test]
fn a_path_that_is_no_data_directory_is_left_alone() {
    let root = tempfile::tempdir().unwrap();
    let absent = root.path().join("absent");
    assert!(check(&absent, &["--salvage", "--yes"], 1).contains("does not exist"));
    assert!(!absent.exists());
    assert!(check(root.path(), &[], 1).contains("no file named format"));
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 0);
}

#[test]
fn metadata_that_has_gone_back_is_refused_and_costs_no_record() {
    let root = tempfile::tempdir().unwrap();
    let dir = stopped(root.path());
    let path = dir.join("metadata/log");
    let older = fs::read(&path).unwrap();

    let node = start(&dir).unwrap();
    client(&node, "topic create u", "");
    client(&node, "produce u", "kept\n");
    node.stop().unwrap();

    let whole = fs::read(&path).unwrap();
    fs::write(&path, older).unwrap();
    assert!(check(&dir, &[], 1).contains("metadata/log lacks its last"));
    let refusal = format!("{:#}", start(&dir).err().unwrap());
    assert!(refusal.contains("metadata/log lacks its last"), "{refusal}");

    fs::write(&path, whole).unwrap();
    let node = start(&dir).unwrap();
    assert_eq!(client(&node, "consume u --until-end", ""), "kept\n");
}
