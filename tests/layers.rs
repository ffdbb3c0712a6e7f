//! Each module uses only those that stand before it in `src/lib.rs`.

use std::fs;
use std::path::{Path, PathBuf};

#[test]
fn modules_use_only_those_before_them() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = fs::read_to_string(src.join("lib.rs")).unwrap();
    let order: Vec<_> = lib
        .lines()
        .filter_map(|line| {
            line.trim_start_matches("pub ")
                .strip_prefix("mod ")?
                .strip_suffix(';')
        })
        .collect();
    assert!(!order.is_empty());

    let mut breaches = Vec::new();
    for (place, module) in order.iter().enumerate() {
        let files = [
            sources(&src.join(module)),
            sources(&src.join(format!("{module}.rs"))),
        ]
        .concat();
        assert!(!files.is_empty(), "no source for {module}");
        for file in files {
            for used in modules_used(&fs::read_to_string(&file).unwrap()) {
                if order[place + 1..].contains(&used.as_str()) {
                    breaches.push(format!("{} uses {used}", file.display()));
                }
            }
        }
    }
    assert!(breaches.is_empty(), "{breaches:#?}");
}

#[test]
fn paths_are_found_in_groups_and_not_in_comments() {
    let source = "use crate::a::{x, y};\n/// [`crate::z`]\nuse crate::{\n  b::{x, y},\n  c,\n};\ncrate::d::f(x, y)";
    assert_eq!(modules_used(source), ["a", "b", "c", "d"]);
}

fn sources(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap();
        entries
            .flat_map(|entry| sources(&entry.unwrap().path()))
            .collect()
    } else if path.is_file() && path.extension().is_some_and(|extension| extension == "rs") {
        vec![path.to_owned()]
    } else {
        vec![]
    }
}

/// The first segment of every path that starts at `crate::`.
fn modules_used(source: &str) -> Vec<String> {
    let code: Vec<_> = source
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"))
        .collect();
    let first_segment = |path: &str| -> String {
        path.trim_start()
            .chars()
            .take_while(|&c| c.is_alphanumeric() || c == '_')
            .collect()
    };
    let mut used = Vec::new();
    for path in code.join("\n").split("crate::").skip(1) {
        used.push(first_segment(path));
        let mut depth = 0;
        for (at, character) in path.char_indices() {
            match character {
                '{' => depth += 1,
                '}' => depth -= 1,
                _ => {}
            }
            match (depth, character) {
                (..=0, _) => break,
                (1, '{' | ',') => used.push(first_segment(&path[at + 1..])),
                _ => {}
            }
        }
    }
    used.retain(|module| !module.is_empty());
    used
}
