//! Keeps the reference page and the sample file in step with the table.
//!
//! `UPDATE_DOCS=1 cargo test --lib reference` rewrites the generated part of the page.

use std::collections::BTreeSet;
use std::env;

use super::*;
use crate::config::setting::{Effect, Kind, Setting};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/configuration.md");
const MARKER: &str = "<!-- The rest is generated from src/config/table. -->\n";
const SAMPLE: &str = include_str!("../../../config/server.properties");

#[test]
fn the_page_is_current() {
    let page = fs::read_to_string(PAGE).unwrap();
    let (prose, _) = page.split_once(MARKER).unwrap();
    let wanted = format!("{prose}{MARKER}{}", tables());
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, &wanted).unwrap();
    }
    let is_current = fs::read_to_string(PAGE).unwrap() == wanted;
    assert!(is_current, "run UPDATE_DOCS=1 cargo test --lib reference");
}

#[test]
fn the_sample_file_changes_nothing_and_each_of_its_examples_works() {
    let sample = load(SAMPLE, "", "").unwrap();
    assert_eq!(
        sample.defaults().topic_config(&pairs("")),
        TopicConfig::default()
    );
    assert_eq!(
        Settings {
            given: pairs(""),
            ..sample
        },
        Settings::default()
    );

    // Prose has a space after its `#`, and an example has none.
    let examples: Vec<_> = SAMPLE
        .lines()
        .filter_map(|line| line.strip_prefix('#'))
        .filter(|line| line.starts_with(char::is_alphabetic))
        .collect();
    let settings = load(examples.join("\n"), "", "").unwrap();
    assert_eq!(settings.given.len(), examples.len());
}

#[test]
fn rows_are_distinct_and_their_defaults_valid() {
    for rows in [
        table::TOPIC.to_vec(),
        table::GROUP.to_vec(),
        table::broker_rows().collect(),
    ] {
        let mut names = BTreeSet::new();
        for row in rows {
            assert!(names.insert(row.name), "{} has two rows", row.name);
            assert!(row.doc.ends_with('.'), "{} is not explained", row.name);
            if let Some(default) = row.default {
                assert_eq!(row.check(default).as_deref(), Ok(default));
            }
            for (name, _) in row.fallbacks {
                assert!(table::broker(name).is_some(), "{name} has no row");
            }
        }
    }
}

fn tables() -> String {
    let working = |row: &Setting| row.effect != Effect::DefaultOnly;
    let (node, node_fixed) = table::NODE.iter().copied().partition(working);
    let (topic, topic_fixed) = table::TOPIC.iter().copied().partition(working);
    [
        section("Node settings", node),
        section("Node settings for security", table::SECURITY.to_vec()),
        section(
            "Node settings that one listener can have to itself",
            table::LISTENER.to_vec(),
        ),
        section(
            "Node settings that stop the node unless at their default",
            node_fixed,
        ),
        section("Settings for moves", table::MOVES.to_vec()),
        section(
            "Node settings for share groups",
            table::SHARE_GROUPS.to_vec(),
        ),
        section("Topic settings", topic),
        section("Topic settings accepted only at their default", topic_fixed),
        section("Group settings", table::GROUP.to_vec()),
    ]
    .concat()
}

fn section(title: &str, rows: Vec<Setting>) -> String {
    let mut text = format!(
        "\n## {title}\n\n| Name | Default | Allowed | Meaning |\n| --- | --- | --- | --- |\n"
    );
    for row in rows {
        let name = match row.broker_name {
            Some(name) if name == row.name => format!("`{name}`<br>broker: the same"),
            Some(name) => format!("`{}`<br>broker: `{name}`", row.name),
            None => format!("`{}`", row.name),
        };
        let default = match row.default {
            None => "unset".into(),
            Some("") => "empty".into(),
            Some(value) => format!("`{value}`"),
        };
        let allowed = match (row.effect, row.kind) {
            (Effect::DefaultOnly, _) => "the default".into(),
            (_, Kind::Int { min, max: i32::MAX }) => format!("{min} to 2^31-1"),
            (_, kind) => kind.allowed().replace("a whole number from ", ""),
        };
        let allowed = allowed.replace('|', "\\|");
        text += &format!("| {name} | {default} | {allowed} | {} |\n", row.doc);
    }
    text
}
