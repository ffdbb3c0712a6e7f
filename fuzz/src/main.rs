//! Every fuzz target, in one libFuzzer binary that `fuzz/run` drives through variables:
//!
//! - `FUZZ_TARGET` names the target.
//! - `FUZZ_CORPUS`, if set, is a folder that is given the target's seeds.
//! - `FUZZ_CPU_SECONDS`, if set, ends the run after that much CPU time.

#![no_main]

mod batches;
mod codecs;
mod frames;
mod harm;
mod input;
mod limits;
mod raft_log;
mod sasl;
mod settings;
mod storage;

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

use input::Input;

struct Target {
    /// Panics if the product mishandles the input.
    run: fn(Input<'_>),
    seeds: fn() -> Vec<Vec<u8>>,
    /// The most heap that one input may take.
    heap_bytes: usize,
}

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    match env::var("FUZZ_TARGET")
        .expect("FUZZ_TARGET is set")
        .as_str()
    {
        "frames" => frames::TARGET,
        "batches" => batches::TARGET,
        "codecs" => codecs::TARGET,
        "journal" => storage::journal::TARGET,
        "segments" => storage::segments::TARGET,
        "raft-log" => raft_log::TARGET,
        "sasl" => sasl::TARGET,
        "settings" => settings::TARGET,
        other => panic!("there is no target {other}"),
    }
});

fn start() {
    if let Some(corpus) = env::var_os("FUZZ_CORPUS") {
        for (number, seed) in (TARGET.seeds)().iter().enumerate() {
            let path = Path::new(&corpus).join(format!("seed-{number}"));
            fs::write(path, seed).expect("the corpus can be written");
        }
    }
    if let Ok(seconds) = env::var("FUZZ_CPU_SECONDS") {
        limits::stop_after(seconds.parse().expect("FUZZ_CPU_SECONDS is a number"));
    }
}

libfuzzer_sys::fuzz_target!(init: start(), |bytes: &[u8]| {
    limits::within_heap(TARGET.heap_bytes, || (TARGET.run)(Input(bytes)));
});
