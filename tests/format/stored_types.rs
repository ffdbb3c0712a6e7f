//! The declarations of what is stored, as they stood when the archives were written.
//!
//! The archives still open after a variant or a type of record is added, and no archive holds every
//! variant. This is what notices.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::fixture;

pub const FILE: &str = "types.txt";

/// Where the types are that postcard stores.
const SERIALISED: [&str; 10] = [
    "config/listeners.rs",
    "types/ids.rs",
    "types/offset.rs",
    "types/sasl.rs",
    "storage",
    "metadata",
    "controller/store",
    "controller/consensus.rs",
    "coordinator/group/share/ledger.rs",
    "coordinator/group/share/progress.rs",
];

/// They may also use an alias from here.
const ALIASED: &str = "config/mod.rs";

const DERIVE: &str = "#[derive(Deserialize)]";

/// Its records are in Kafka's schemas, with a constant for each type, version and tag.
const NUMBERED: &str = "coordinator";

#[test]
fn what_is_stored_is_what_the_format_has() -> Result<()> {
    let pinned = fs::read_to_string(fixture::path(FILE))?;
    let (pinned, declared) = (
        Vec::from_iter(pinned.lines().map(String::from)),
        declared()?,
    );
    let gone = pinned.iter().filter(|line| !declared.contains(line));
    let new = declared.iter().filter(|line| !pinned.contains(line));
    assert!(
        pinned == declared,
        "If this changes what is stored, it needs a new format: see docs/recovery.md. \
         If not, bring {FILE} up to date.\nWas: {:#?}\nIs: {:#?}",
        Vec::from_iter(gone),
        Vec::from_iter(new),
    );
    Ok(())
}

/// One to a line and sorted, so that a move, a comment or a visibility changes nothing.
pub fn declared() -> Result<Vec<String>> {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut declared, mut all_code) = (Vec::new(), code_in(&src.join(ALIASED))?);
    for place in SERIALISED {
        let code = code_in(&src.join(place))?;
        let found = serialised(&code);
        ensure!(!found.is_empty(), "nothing is stored from {place}");
        declared.extend(found);
        all_code.extend(code);
    }
    declared.extend(aliases_used(&declared, all_code));
    let is_number = |line: &&String| {
        let name = line.trim().strip_prefix("const ");
        let name = name.filter(|it| it.contains('=')).unwrap_or_default();
        let name = name.split(':').next().unwrap_or_default();
        name.split('_')
            .any(|word| ["KEY", "VERSION", "TAG"].contains(&word))
    };
    let code = code_in(&src.join(NUMBERED))?;
    declared.extend(code.iter().filter(is_number).map(|it| it.trim().into()));
    declared.sort();
    Ok(declared)
}

fn serialised(code: &[String]) -> Vec<String> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut items = Vec::new();
    for (at, first) in code.iter().enumerate() {
        let derives = first.trim() == DERIVE;
        if derives || first == "wire_enums! {" || first == "wire_id! {" {
            let item = &code[at + usize::from(derives)..];
            let is_last = |it: &String| indent(it) == indent(first) && it.ends_with(['}', ';']);
            let item = &item[..=item.iter().position(is_last).expect("an item ends")];
            items.push(Vec::from_iter(item.iter().map(|line| line.trim())).join(" "));
        }
    }
    items
}

/// The aliases in `code` that one of `items` names.
fn aliases_used(items: &[String], mut code: Vec<String>) -> Vec<String> {
    let items = items.join(" ");
    let words = Vec::from_iter(items.split(|it: char| !it.is_alphanumeric()));
    code.retain(|line| {
        let alias = line.strip_prefix("type ").and_then(|it| it.split_once(' '));
        alias.is_some_and(|(name, _)| words.contains(&name))
    });
    code
}

/// Without tests, comments and visibilities. Each derive of `Deserialize` becomes [`DERIVE`].
fn code_in(path: &Path) -> Result<Vec<String>> {
    let mut code = Vec::new();
    if path.file_stem().is_some_and(|stem| stem == "tests") {
        return Ok(code);
    }
    if path.is_dir() {
        for entry in fs::read_dir(path)? {
            code.extend(code_in(&entry?.path())?);
        }
        return Ok(code);
    }
    let visibility = regex::Regex::new(r"\bpub(\([^)]*\))? ")?;
    let derive = regex::Regex::new(r"#\[derive\([^)]*Deserialize[^)]*\)\]")?;
    let text = fs::read_to_string(path)?;
    let text = visibility.replace_all(&text, "");
    let text = derive.replace_all(&text, DERIVE);
    let is_code = |line: &&str| !line.is_empty() && !line.trim().starts_with("//");
    Ok(text.lines().filter(is_code).map(String::from).collect())
}
