//! Files, variables and flags: their order, and what bad ones are told.

use std::path::Path;
use std::time::Duration;

use proptest::prelude::*;

use super::*;
use crate::config::setting::Kind;
use crate::types::NodeId;

#[test]
fn with_nothing_given_a_node_stays_on_loopback() {
    let settings = load("", "PATH=/bin", "").unwrap();
    assert_eq!(settings, Settings::default());
    assert_eq!(
        listeners(&settings),
        ["PLAINTEXT 127.0.0.1:9092 127.0.0.1:*"]
    );
    assert_eq!(settings.http.to_string(), "127.0.0.1:9644");
    assert_eq!(settings.data_dir, Path::new("./klamm-data"));
    assert_eq!(settings.node_id, NodeId(1));
    assert_eq!(settings.offsets_retention, Duration::from_hours(7 * 24));
    assert_eq!(settings.group_initial_rebalance_delay, None);
    assert!((1..=8).contains(&settings.network_threads));
}

#[test]
fn each_source_overrules_those_before_it() {
    for (file, variables, flags, wanted) in [
        ("broker.id=-1", "", "", 1),
        ("broker.id=7", "", "", 7),
        ("node.id=9\nnode.id=2", "KAFKA_BROKER_ID=7", "", 2),
        ("node.id=2", "KAFKA_NODE_ID=", "", 2),
        ("node.id=2", "KAFKA_NODE_ID=3", "", 3),
        ("node.id=2", "KAFKA_NODE_ID=3 KAFKA_CFG_NODE_ID=4", "", 4),
        ("node.id=2", "KAFKA_NODE_ID=3", "--set node.id=5", 5),
        (
            "node.id=2",
            "KAFKA_NODE_ID=3",
            "--node-id 6 --set node.id=5",
            6,
        ),
    ] {
        let settings = load(file, variables, flags).unwrap();
        assert_eq!(
            settings.node_id,
            NodeId(wanted),
            "{file} {variables} {flags}"
        );
    }
}

#[test]
fn flags_are_short_forms_of_settings() {
    let flags = "--data-dir /data --listen [::]:0 --advertise example.test:19092 --http :80 --log-format json";
    let settings = load("klamm.ephemeral=true", "", flags).unwrap();
    assert_eq!(
        listeners(&settings),
        ["PLAINTEXT [::]:0 example.test:19092"]
    );
    assert_eq!(settings.data_dir, Path::new("/data"));
    assert_eq!(settings.http.to_string(), "0.0.0.0:80");
    assert_eq!(settings.log_format, LogFormat::Json);
    assert!(!settings.ephemeral);
    assert!(load("", "", "--ephemeral").unwrap().ephemeral);
    for bad in [
        "--data-dir=",
        "--ephemeral --data-dir x",
        "--set key",
        "--listen 9092",
        "--http ::1:80",
    ] {
        assert!(load("", "", bad).is_err(), "{bad}");
    }
}

#[test]
fn our_own_settings_take_units_and_any_case() {
    let variables = "KLAMM_JOURNAL_BYTES=64MiB KLAMM_MEMORY_BYTES=2000000 KLAMM_LOG_LEVEL=DEBUG";
    let settings = load("", variables, "").unwrap();
    assert_eq!(settings.journal_bytes, 64 << 20);
    assert_eq!(settings.memory.bytes, 2_000_000);
    assert_eq!(settings.log_level, tracing::Level::DEBUG);
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let clean = "klamm.ephemeral=true\nbroker.rack=Zürich\nlisteners=PLAINTEXT://a:1,\\\n  B://b:2\n\
                 listener.security.protocol.map=B:PLAINTEXT\nnum.partitions=3\n";
    let wanted = load(clean, "", "").unwrap();
    assert_eq!(
        (wanted.rack.as_deref(), wanted.listeners.len()),
        (Some("Zürich"), 2)
    );
    let utf16 = format!("\u{feff}{clean}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for (case, bytes) in [
        ("CRLF", clean.replace('\n', "\r\n").into_bytes()),
        ("CR", clean.replace('\n', "\r").into()),
        ("byte-order mark", format!("\u{feff}{clean}").into()),
        ("UTF-16", utf16),
        ("trailing spaces", clean.replace('\n', " \t\u{a0}\n").into()),
        ("spaces around =", clean.replace('=', " = ").into()),
        ("no last newline", clean.trim_end().into()),
        ("True", clean.replace("true", "True").into()),
        ("escape", clean.replace('ü', "\\u00fc").into()),
        (
            "odd comment",
            [b"# caf\xe9 in C:\\users\\\n", clean.as_bytes()].concat(),
        ),
    ] {
        assert_eq!(load(bytes, "", "").as_ref(), Ok(&wanted), "{case}");
    }
}

#[test]
fn a_file_that_cannot_be_read_says_why() {
    for (bytes, wanted) in [
        (
            &b"broker.rack=Z\xfcrich"[..],
            "broker.rack (from server.properties, line 1): the value is not UTF-8",
        ),
        (
            b"a\0=\0b\0",
            "cannot read server.properties: it has NUL bytes",
        ),
        (
            b"\nlog.dirs=C:\\users",
            "cannot read server.properties: Malformed \\uxxxx",
        ),
    ] {
        let error = load(bytes, "", "").unwrap_err();
        assert!(error.starts_with(wanted), "{error}");
    }
    let folder = tempfile::tempdir().unwrap();
    let args = ServeArgs {
        config: vec![folder.path().join("absent")],
        ..ServeArgs::default()
    };
    assert!(matches!(
        Settings::load(&args, pairs("")),
        Err(Error::File { .. })
    ));
}

#[test]
fn an_error_names_the_key_its_source_and_what_is_allowed() {
    for (file, variables, flags, wanted) in [
        (
            "# note\r\n\r\nnum.partitions=0",
            "",
            "",
            "num.partitions (from server.properties, line 3): \"0\" is not allowed: expected a whole number from 1 to 2147483647",
        ),
        (
            "",
            "KAFKA_DELETE_TOPIC_ENABLE=yes",
            "",
            "delete.topic.enable (from the variable KAFKA_DELETE_TOPIC_ENABLE): \"yes\" is not allowed: expected true or false",
        ),
        (
            "",
            "",
            "--log-format xml",
            "klamm.log.format (from --log-format): \"xml\" is not allowed: expected one of text, json",
        ),
        (
            "",
            "",
            "--set klamm.durabilty=async",
            "klamm.durabilty (from --set): no such setting; the nearest is klamm.durability",
        ),
        (
            "",
            "KLAMM_NODE_ID=2",
            "",
            "klamm.node.id (from the variable KLAMM_NODE_ID): no such setting; the nearest is node.id",
        ),
        (
            "",
            "",
            "--set group.max.session.timeout.ms=10",
            "group.min.session.timeout.ms (by default): 6000 is above group.max.session.timeout.ms, which is 10 (from --set)",
        ),
    ] {
        assert_eq!(load(file, variables, flags).unwrap_err(), wanted);
    }
}

#[test]
fn what_is_not_built_or_cannot_work_stops_the_node() {
    for (line, reason) in [
        ("log.dirs=/a,/b", "one directory"),
        ("log.dir=/a,/b", "one directory"),
        ("listeners=SSL://:9093", "ssl.keystore.location"),
        ("listeners=OUTSIDE://:9092", "OUTSIDE:PLAINTEXT"),
        ("listeners=CONTROLLER://:9093", "not the controller's"),
        ("listeners=PLAINTEXT://:1,plaintext://:2", "named twice"),
        ("listeners=localhost:9092", "NAME://host:port"),
        ("listeners=PLAINTEXT://:65536", "NAME://host:port"),
        (
            "advertised.listeners=PLAINTEXT://0.0.0.0:9092",
            "cannot connect",
        ),
        ("advertised.listeners=OTHER://a:1", "not in listeners"),
        ("klamm.http.listen=9644", "host:port"),
        ("klamm.journal.bytes=9EiB", "at least 1.0 MiB"),
        ("klamm.create.topics=a:0:1", "counts of at least 1"),
        ("klamm.create.topics=a:1:1:squash", "compact or delete"),
        ("process.roles=broker", "other nodes"),
        ("offsets.topic.replication.factor=3", "one copy"),
    ] {
        let error = load(line, "", "").unwrap_err();
        let key = line.split('=').next().unwrap();
        assert!(
            error.starts_with(&format!("{key} (from server.properties, line 1)")),
            "{error}"
        );
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn a_key_with_no_meaning_is_reported_without_its_value() {
    let settings =
        settings("ssl.key.password=secret num.partition=3 retention.ms=1 compression.zstd.level=9");
    let notices: Vec<_> = settings.ignored.iter().map(Notice::to_string).collect();
    let reasons = [
        "default level",
        "the nearest is num.partitions",
        "is log.retention.ms",
        "no meaning",
    ];
    assert_eq!(notices.len(), reasons.len());
    for (notice, reason) in notices.iter().zip(reasons) {
        assert!(notice.contains(reason), "{notice}");
    }
    assert!(!format!("{settings:?}").contains("secret"));
    assert!(settings.given.is_empty());
}

#[test]
fn every_number_that_a_row_allows_fits_its_field() {
    for row in table::broker_rows().chain(table::TOPIC.iter().copied()) {
        let extremes = match row.kind {
            Kind::Int { min, max } => [min.into(), max.into()],
            Kind::Long { min } => [min, i64::MAX],
            Kind::Size { min } => [min.as_u64() as i64, i64::MAX],
            _ => continue,
        };
        for value in extremes {
            let given = pairs(&format!("{}={value}", row.name));
            match Settings::from_pairs(&given) {
                Ok(settings) => {
                    let config = settings.defaults().topic_config(&given);
                    assert!(config.segment_bytes > 0);
                }
                Err(error) => assert!(!error.to_string().contains("not allowed"), "{error}"),
            }
        }
    }
}

fn any_line() -> impl Strategy<Value = String> {
    let keys: Vec<_> = table::broker_rows().map(|row| row.name).collect();
    let piece = prop::sample::select(
        &[
            "PLAINTEXT",
            "://",
            ":",
            ",",
            "[",
            "]",
            "-",
            "0",
            "1",
            "@",
            " ",
            "\\",
            "u",
            "é",
            "\r",
            "true",
        ][..],
    );
    (
        prop::sample::select(keys),
        prop::collection::vec(piece, 0..6),
    )
        .prop_map(|(key, pieces)| format!("{key}={}", pieces.concat()))
}

proptest! {
    #[test]
    fn any_file_loads_or_is_refused_in_one_line(lines in prop::collection::vec(any_line(), 1..3)) {
        match load(lines.join("\n"), "", "") {
            Ok(settings) => {
                prop_assert!(!settings.listeners.is_empty());
                prop_assert!(settings.defaults().validate(Scope::Topic, &Overrides::new()).is_ok());
            }
            Err(error) => prop_assert!(!error.contains(['\n', '\r']), "{error}"),
        }
    }
}
