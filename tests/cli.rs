//! The real binary against a node in this process.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Output, Stdio};
use std::thread;
use std::time::Duration;

use klamm::Node;
use klamm::config::Settings;
use rdkafka::ClientConfig;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

/// Command lines are split at spaces.
struct Shell(Node);

impl Shell {
    /// A node with the topic `t`, created with these options.
    fn with_topic(options: &str) -> Self {
        let shell = Self(Node::ephemeral().unwrap());
        shell.run(&format!("topic create t {options}"), "");
        shell
    }

    fn with_settings(more: &[(&str, &str)]) -> Self {
        let pairs = [
            ("klamm.ephemeral", "true"),
            ("klamm.http.listen", "127.0.0.1:0"),
        ];
        let settings = Settings::from_pairs(pairs.iter().chain(more).copied());
        Self(Node::start(settings.unwrap()).unwrap())
    }

    fn spawn(&self, line: &str) -> Child {
        Command::new(env!("CARGO_BIN_EXE_klamm"))
            .args(line.split_whitespace())
            .env("KLAMM_BROKERS", self.0.address().to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    fn output(&self, line: &str, input: &[u8]) -> Output {
        let mut child = self.spawn(line);
        let mut stdin = child.stdin.take().unwrap();
        thread::scope(|scope| {
            // A command that fails need not read all of its input.
            scope.spawn(move || stdin.write_all(input).ok());
            child.wait_with_output().unwrap()
        })
    }

    #[track_caller]
    fn run(&self, line: &str, input: &str) -> String {
        let output = self.output(line, input.as_bytes());
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Fails unless all of standard output is one JSON value.
    #[track_caller]
    fn json(&self, line: &str, input: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json"), input)).unwrap()
    }

    #[track_caller]
    fn records(&self, options: &str) -> Vec<Value> {
        let lines = self.run(&format!("consume {options} --until-end --json"), "");
        (lines
            .lines()
            .map(|line| serde_json::from_str(line).unwrap()))
        .collect()
    }

    #[track_caller]
    fn fails(&self, line: &str, input: &str, advice: &str) {
        let output = self.output(line, input.as_bytes());
        assert!(matches!(output.status.code(), Some(1 | 2)), "{output:?}");
        assert!(output.stdout.is_empty(), "{output:?}");
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(error.contains(advice), "{line}: {error}");
    }
}

fn read_line(child: &mut Child) -> String {
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap())
        .read_line(&mut line)
        .unwrap();
    line
}

fn numbers(range: std::ops::Range<u32>) -> String {
    range.map(|number| format!("{number}\n")).collect()
}

#[test]
fn a_topic_is_created_described_altered_and_deleted() {
    let shell = Shell::with_topic("--partitions 2 --replicas 1 --set retention.ms=60000");
    assert_eq!(
        shell.json("topic create t a --if-not-exists", ""),
        json!([{"name": "t", "status": "exists"}, {"name": "a", "status": "created"}])
    );
    assert_eq!(shell.run("topic list --names", ""), "a\nt\n");
    assert_eq!(
        shell.run("topic list", ""),
        "TOPIC  PARTITIONS  REPLICAS\na      1           1\nt      2           1\n"
    );
    assert_eq!(
        shell.json("produce t -p 1", "x\ny\n"),
        json!({"topic": "t", "records": 2})
    );
    assert!(
        shell
            .run("topic describe t", "")
            .contains("retention.ms  60000  topic")
    );

    shell.json(
        "topic alter t -p 3 --unset retention.ms --set retention.bytes=5000",
        "",
    );
    let topic = shell.json("topic describe t", "");
    assert_eq!(topic["partitions"][1]["end_offset"], 2);
    assert_eq!(topic["partitions"][2]["in_sync"], json!([1]));
    assert_eq!(
        topic["settings"],
        json!([{"name": "retention.bytes", "value": "5000", "overridden": true}])
    );

    assert_eq!(
        shell.json("topic delete t gone --if-exists --yes", ""),
        json!([{"name": "gone", "status": "absent"}, {"name": "t", "status": "deleted"}])
    );
    assert_eq!(
        shell.json("topic list", ""),
        json!([{"name": "a", "partitions": 1, "replicas": 1, "internal": false, "offline": 0, "under_replicated": 0}])
    );
}

#[test]
fn a_refused_command_says_what_to_do_and_changes_nothing() {
    let shell = Shell::with_topic("-p 2");
    let before = shell.json("topic describe t", "");
    for (line, advice) in [
        ("topic create t", "--if-not-exists"),
        ("topic delete t", "--yes"),
        ("topic delete t typo --yes --json", "check the name"),
        (
            "topic alter t -p 1 --set retention.ms=1",
            "klamm topic create t-new",
        ),
        ("topic alter t -p 3 --set retention.ms=soon", "retention.ms"),
        ("topic describe typo --json", "check the name"),
        ("produce t -p 2", "it has 2, numbered from 0"),
        ("consume t -p 0,2", "it has 2, numbered from 0"),
        ("consume typo", "check the name"),
        ("consume t --from 2027-01-02T15:04:05", "add Z for UTC"),
    ] {
        shell.fails(line, "y\n", advice);
    }
    assert_eq!(shell.json("topic describe t", ""), before);
}

#[test]
fn each_line_is_a_record_whatever_ends_it() {
    let shell = Shell(Node::ephemeral().unwrap());
    let produced = shell.output("produce new", b"dos\r\n\n\xff\x00\nlast");
    assert_eq!(produced.stdout, b"Wrote 4 records to new.\n");
    assert_eq!(
        shell.output("consume new -e", b"").stdout,
        b"dos\n\n\xff\x00\nlast\n"
    );
}

#[test]
fn a_byte_order_mark_is_no_part_of_a_record_and_utf_16_is_refused() {
    let shell = Shell::with_topic("");
    shell.run("produce t -K :", "\u{feff}k:1\r\n\u{feff}k:2\r\n");
    shell.run("produce t --from-json", "\u{feff}{\"value\":\"3\"} \r\n");
    for (line, advice) in [("produce t", "iconv"), ("user set alice", "saved as UTF-8")] {
        for spell in [u16::to_le_bytes, u16::to_be_bytes] {
            let input = Vec::from_iter("\u{feff}4\r\n".encode_utf16().flat_map(spell));
            let output = shell.output(line, &input);
            assert!(!output.status.success());
            assert!(String::from_utf8(output.stderr).unwrap().contains(advice));
        }
    }
    assert_eq!(shell.run("consume t -e -K :", ""), "k:1\n\u{feff}k:2\n:3\n");
}

#[test]
fn keys_and_headers_are_written_and_printed() {
    let shell = Shell::with_topic("");
    shell.run("produce t -K :: -H a=1 -H a=2=3", "k::v::w\n");
    shell.run("produce t --key fixed", "x\n");
    assert_eq!(
        shell.run("consume t -e -H -K |", ""),
        "a=1,a=2=3\tk|v::w\n\tfixed|x\n"
    );
}

#[test]
fn keys_land_where_another_murmur2_client_puts_them() {
    let shell = Shell::with_topic("-p 7");
    let keys: Vec<_> = (0..40)
        .map(|length| "é".repeat(length / 2) + &"k".repeat(length % 2))
        .collect();
    let theirs: BaseProducer = ClientConfig::new()
        .set("bootstrap.servers", shell.0.address().to_string())
        .set("partitioner", "murmur2")
        .create()
        .unwrap();
    for key in &keys {
        theirs
            .send(BaseRecord::to("t").key(key).payload(""))
            .unwrap();
    }
    theirs.flush(Duration::from_secs(60)).unwrap();
    shell.run("produce t -K :", &(keys.join(":\n") + ":"));

    let records = shell.records("t");
    for key in &keys {
        let found = records.iter().filter(|record| record["key"] == **key);
        let partitions: Vec<_> = found.map(|record| &record["partition"]).collect();
        assert!(
            matches!(partitions[..], [a, b] if a == b),
            "{key}: {partitions:?}"
        );
    }
}

#[test]
fn json_lines_round_trip() {
    let shell = Shell::with_topic("-p 3");
    let records = [
        json!({"topic": "t", "partition": 2, "offset": 0, "timestamp": 9000,
            "key": {"base64": "/wA="}, "value": "two\nlines \u{1b}\u{9b}é",
            "headers": [{"key": "h", "value": null}, {"key": "h", "value": {"base64": "gA=="}}]}),
        json!({"topic": "t", "partition": 2, "offset": 1, "timestamp": 0,
            "key": "", "value": null, "headers": []}),
        json!({"topic": "t", "partition": 2, "offset": 2, "timestamp": 1,
            "key": null, "value": "", "headers": []}),
    ];
    let lines = records.each_ref().map(Value::to_string).join("\n\n");
    shell.run("produce t --from-json --keep-partitions", &lines);
    assert_eq!(shell.records("t"), records);
    assert!(
        !shell
            .run("consume t -e --json", "")
            .contains(['\u{1b}', '\u{9b}'])
    );
}

#[test]
fn a_bad_line_stops_the_input_and_is_named() {
    let shell = Shell::with_topic("--set max.message.bytes=1000");
    let good = r#"{"value":"ok"}"#;
    let cases = [
        ("-K :", "k:ok", "no separator", "line 2"),
        ("--from-json", good, r#"{"key":"k"}"#, "line 2"),
        ("--from-json", good, r#"{"value":"v","ky":"k"}"#, "line 2"),
        ("--from-json", good, r#"{"value":{"base64":"!"}}"#, "line 2"),
        ("", "ok", &"x".repeat(2000), "Line 2 was not acknowledged"),
    ];
    for (options, good, bad, advice) in cases {
        shell.fails(
            &format!("produce t {options}"),
            &format!("{good}\n{bad}\n{good}\n"),
            advice,
        );
    }
    assert_eq!(shell.run("consume t -e", ""), "ok\n".repeat(cases.len()));
}

#[test]
fn long_input_keeps_its_order_in_batches_that_the_topic_takes() {
    let shell = Shell::with_topic("-p 5 --set max.message.bytes=20000");
    let input = numbers(0..30_000);
    for (partition, codec) in ["none", "gzip", "snappy", "lz4", "zstd"].iter().enumerate() {
        shell.run(&format!("produce t -p {partition} -z {codec}"), &input);
        assert!(
            shell.run(&format!("consume t -e -p {partition}"), "") == input,
            "{codec}"
        );
    }
}

#[test]
fn a_writer_who_may_not_see_the_topics_limit_splits_batches_that_are_too_large() {
    let shell = Shell::with_settings(&[
        (
            "authorizer.class.name",
            "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        ),
        ("allow.everyone.if.no.acl.found", "true"),
    ]);
    shell.run("topic create t -p 2 --set max.message.bytes=10000", "");
    shell.run("acl allow * read write --topic t", "");
    let input = numbers(0..20_000);
    shell.run("produce t -p 0 -H h=v", &input);
    assert!(shell.run("consume t -e -p 0", "") == input);
    shell.fails(
        "produce t -p 1",
        &"x".repeat(20_000),
        "Line 1 was not acknowledged",
    );
}

#[test]
fn a_load_test_takes_the_descriptors_that_it_may_and_says_when_they_are_too_few() {
    let shell = Shell::with_topic("");
    let bench = |limit: &str| {
        let line =
            format!("ulimit {limit} 100; exec \"$0\" bench produce --connections 60 --records 60");
        let mut command = Command::new("sh");
        command.args(["-c", &line, env!("CARGO_BIN_EXE_klamm")]);
        command
            .env("KLAMM_BROKERS", shell.0.address().to_string())
            .output()
            .unwrap()
    };
    assert!(bench("-Sn").status.success());
    let refusal = String::from_utf8(bench("-n").stderr).unwrap();
    assert!(
        refusal.contains("60 connections need 152 open files, and the limit is 100"),
        "{refusal}"
    );
}

#[test]
fn reading_starts_and_stops_where_it_is_told() {
    let shell = Shell::with_topic("");
    let days = (0..5).map(|day| json!({"timestamp": day * 86_400_000, "value": day.to_string()}));
    shell.run(
        "produce t --from-json",
        &String::from_iter(days.map(|line| format!("{line}\n"))),
    );
    shell.run("produce t", "5\n");
    for (options, want) in [
        ("-e", 0..6),
        ("-n 2", 0..2),
        ("-p 0,0 -e", 0..6),
        ("--from 3 -n 2", 3..5),
        ("--from 99 -e", 0..0),
        ("--from end -e", 0..0),
        ("--from 1970-01-03 -e", 2..6),
        ("--from 1970-01-03T01:00:00+01:00 -e", 2..6),
        ("--from @86400001 -e", 2..6),
        ("--from -1h -e", 5..6),
    ] {
        assert_eq!(
            shell.run(&format!("consume t {options}"), ""),
            numbers(want),
            "{options}"
        );
    }
    assert_eq!(
        shell.run("consume t --meta --from 1 -n 1", ""),
        "0\t1\t1970-01-02T00:00:00.000Z\t1\n"
    );
}

#[test]
fn a_line_is_sent_at_once_and_a_closed_pipe_ends_the_reader_quietly() {
    let shell = Shell::with_topic("");
    let (mut producer, mut consumer) = (shell.spawn("produce t"), shell.spawn("consume t"));
    for line in ["one\n", "two\n"] {
        producer
            .stdin
            .as_mut()
            .unwrap()
            .write_all(line.as_bytes())
            .unwrap();
        assert_eq!(read_line(&mut consumer), line);
    }
    assert!(producer.wait().unwrap().success());

    // One reader is idle when its pipe closes, and the other is in the middle of a write.
    shell.run("produce long", &numbers(0..100_000));
    let mut busy = shell.spawn("consume long");
    assert_eq!(read_line(&mut busy), "0\n");
    for mut reader in [consumer, busy] {
        drop(reader.stdout.take());
        let output = reader.wait_with_output().unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{output:?}"
        );
    }
}

#[test]
fn a_group_goes_on_after_the_last_record_printed() {
    let shell = Shell::with_topic("");
    shell.run("produce t", &numbers(0..3));
    assert_eq!(shell.run("consume t -g g -n 2", ""), numbers(0..2));

    let mut member = shell.spawn("consume t -g g");
    assert_eq!(read_line(&mut member), "2\n");
    kill_process(Pid::from_child(&member), Signal::TERM).unwrap();
    assert!(member.wait().unwrap().success());

    shell.run("produce t", &numbers(3..5));
    assert_eq!(shell.run("consume t -g g -e", ""), numbers(3..5));
}

#[test]
fn completions_know_the_commands() {
    let shell = Shell(Node::ephemeral().unwrap());
    for name in ["bash", "zsh", "fish"] {
        assert!(
            shell
                .run(&format!("completions {name}"), "")
                .contains("if-not-exists")
        );
    }
}

#[test]
fn each_kind_of_load_test_does_what_it_reports() {
    let shell = Shell::with_topic("--partitions 4");
    let report = shell.json("bench e2e --records 640 --rate max --members 2", "");
    assert_eq!(report["consume"]["records"], report["produce"]["records"]);
    assert_eq!(report["check"]["passed"], true);

    let text = shell.run("bench e2e --records 64 --acks 0", "");
    assert!(text.contains("loss was not checked"), "{text}");

    let report = shell.json("bench commit --records 20 --groups 2", "");
    assert_eq!(report["commit"]["records"], 20);
    assert_eq!(report["check"]["passed"], true);

    let report = shell.json("bench transact --topic t --records 6 --producers 2", "");
    assert_eq!(report["commit"]["records"], 6);
    assert_eq!(shell.records("t --from start --uncommitted").len(), 6 * 4);
}

#[test]
fn a_view_is_created_described_and_filled_with_tagged_records() {
    let shell = Shell::with_topic("--set retention.ms=-1");
    shell.run("produce t --tag new", "first\n");
    shell.run("produce t --tag new --tag paid", "second\n");
    shell.run("topic create v --view-of t --tags refunded||paid", "");
    let record = shell.json("consume v --count 1", "");
    assert_eq!(record["value"], "second");
    assert_eq!(
        record["headers"][2],
        json!({"key": "klamm.source.offset", "value": "1"})
    );
    shell.fails("produce v", "third\n", "v is a view");
    shell.fails(
        "topic alter v --set klamm.view.tags=new",
        "",
        "cannot change",
    );

    let view = json!({"source": "t", "tags": "paid||refunded", "source_deleted": false});
    assert_eq!(shell.json("topic describe v", "")["view"], view);
    shell.run("topic delete t --yes", "");
    assert!(shell.run("topic describe v", "").contains("t (deleted"));
}

#[test]
fn a_rule_that_could_apply_to_nothing_is_refused() {
    let shell = Shell(Node::ephemeral().unwrap());
    for (line, advice) in [
        ("acl deny alice all --topic pay*", "--prefix"),
        ("acl deny alice all --topic a,b", "repeat --topic"),
        (
            "quota set --user User:alice producer_byte_rate=1MB",
            "without \"User:\"",
        ),
        ("user set User:alice", "without \"User:\""),
    ] {
        shell.fails(line, "password\n", advice);
    }
}

#[test]
fn a_password_may_end_its_line_and_a_blank_after_it_is_pointed_out() {
    let shell = Shell::with_settings(&[
        ("listeners", "SASL_PLAINTEXT://127.0.0.1:0"),
        ("klamm.admin.password", "first\n"),
    ]);
    let output = Command::new(env!("CARGO_BIN_EXE_klamm"))
        .args(["user", "list", "--username", "admin"])
        .env("KLAMM_BROKERS", shell.0.address().to_string())
        .env("KLAMM_PASSWORD", "first\n")
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");

    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(b"first \r\n").unwrap();
    let line = format!(
        "user list --username admin --password-file {}",
        file.path().display()
    );
    shell.fails(&line, "", "ends with a blank");
}

#[test]
fn a_certificate_as_openssl_makes_it_by_default_is_taken_or_refused_with_what_to_do() {
    let folder = tempfile::tempdir().unwrap();
    for (name, more) in [
        ("bare", ""),
        ("named", "-addext subjectAltName=IP:127.0.0.1"),
    ] {
        let args = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=a {more} \
             -addext basicConstraints=CA:TRUE -keyout {name}.key -out {name}.crt"
        );
        let mut openssl = Command::new("openssl");
        let made = openssl
            .args(args.split_whitespace())
            .current_dir(&folder)
            .output();
        assert!(made.unwrap().status.success());
    }
    let at = folder.path().display();
    let serving = |name| {
        let store = format!("{at}/{name}.key,{at}/{name}.crt");
        Shell::with_settings(&[
            ("listeners", "SSL://127.0.0.1:0"),
            ("ssl.keystore.location", store.as_str()),
        ])
    };
    let trusting = |name| format!("topic list --names --tls-ca {at}/{name}.crt");
    let named = serving("named");
    assert_eq!(named.run(&trusting("named"), ""), "");
    named.fails(&trusting("bare"), "", "that very certificate");
    serving("bare").fails(&trusting("bare"), "", "-addext subjectAltName");
}

/// More than one request holds.
fn many_names() -> Vec<String> {
    Vec::from_iter((0..1100).map(|number| format!("t{number:04}")))
}

#[test]
fn a_group_with_many_topics_is_reset_listed_described_and_undone() {
    let (shell, names) = (Shell(Node::ephemeral().unwrap()), many_names());
    shell.run(&format!("topic create {}", names.join(" ")), "");
    shell.run("produce t0003", "a\n");
    shell.run("produce t1099", "b\nc\n");
    let reset = format!("group reset g --to start --yes --topic {}", names.join(","));
    let plan = shell.json(&reset, "");
    assert_eq!(plan["partitions"][1099]["new_lag"], 2);
    assert_eq!(shell.json("group list", "")[0]["lag"], 3);

    let group = shell.json("group describe g --window 0s", "");
    let rows = group["partitions"].as_array().unwrap();
    let lagging = rows
        .iter()
        .filter(|row| row["lag_seconds"].is_f64() && row["lag"] != 0);
    assert_eq!(rows.len(), names.len());
    assert_eq!(
        Vec::from_iter(lagging.map(|row| &row["topic"])),
        ["t0003", "t1099"]
    );

    let undo = plan["undo"]
        .as_str()
        .unwrap()
        .strip_prefix("klamm ")
        .unwrap();
    let undone = shell.json(&format!("{undo} --yes"), "");
    assert_eq!(undone["partitions"].as_array().unwrap().len(), names.len());
    assert!(shell.json("group list", "")[0]["lag"].is_null());
}

#[test]
fn many_topics_are_created_and_deleted_and_a_refused_one_does_not_stop_the_rest() {
    let (shell, names) = (Shell::with_topic(""), many_names());
    let all = names.join(" ");
    let output = shell.output(&format!("topic create t {all} bad! t0000 --json"), b"");
    let created = names
        .iter()
        .map(|name| json!({"name": name, "status": "created"}));
    let printed: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(printed == Value::from_iter(created));
    let error = String::from_utf8(output.stderr).unwrap();
    assert!(
        error.contains("\"t\" already exists") && error.ends_with("1 more failed.\n"),
        "{error}"
    );
    assert_eq!(output.status.code(), Some(1));

    let deleted = shell.run(&format!("topic delete {all} --yes"), "");
    assert_eq!(deleted.lines().count(), names.len());
    assert_eq!(shell.run("topic list --names", ""), "t\n");
}

#[test]
fn topics_that_a_quota_holds_back_are_asked_for_again_and_the_others_are_not() {
    let shell = Shell(Node::ephemeral().unwrap());
    shell.run(
        "quota set --default-client-id controller_mutation_rate=100",
        "",
    );
    // Nothing is refused within ten seconds' worth, so this has to wait longer than that.
    shell.run("topic create a b c --partitions 560", "");
    shell.run("quota delete --default-client-id", "");
    assert_eq!(shell.run("topic list --names", ""), "a\nb\nc\n");
}

#[test]
fn groups_are_deleted_together_unless_one_is_unknown() {
    let shell = Shell::with_topic("");
    for group in ["a", "b", "c"] {
        shell.run(
            &format!("group reset {group} --topic t --to start --yes"),
            "",
        );
    }
    shell.fails("group delete a typo --yes", "", "does not exist");
    assert_eq!(
        shell.json("group delete c a --yes", ""),
        json!([{"name": "a", "status": "deleted"}, {"name": "c", "status": "deleted"}])
    );
    assert_eq!(shell.run("group list --names", ""), "b\n");
}
