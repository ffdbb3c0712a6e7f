//! What the records hold.

use std::io::Write;

use fastrand::Rng;

use super::options::Load;
use crate::record::{Batch, BatchBuilder};
use crate::types::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Payload {
    /// Bytes that no codec can shrink
    Random,
    /// Events with repeated field names and varied values, which shrink as real ones do
    Json,
}

/// A batch of new records, to be given its producer and time when it is sent.
pub fn batch(load: &Load, rng: &mut Rng) -> Batch {
    let mut builder = BatchBuilder::new(load.codec);
    let size = load.record_size.as_u64() as usize;
    let mut value = vec![0; size];
    for _ in 0..load.batch_size {
        match load.payload {
            Payload::Random => rng.fill(&mut value),
            Payload::Json => write_event(&mut value, size, rng),
        }
        let key = load.keys.map(|keys| format!("key-{}", rng.u64(..keys)));
        let key = key.as_ref().map(String::as_bytes);
        builder.push(Timestamp(0), key, Some(&value), &[]);
    }
    builder.finish()
}

/// Replaces `out` with a JSON object of exactly `size` bytes, given room for its braces.
fn write_event(out: &mut Vec<u8>, size: usize, rng: &mut Rng) {
    out.clear();
    out.push(b'{');
    for index in 0.. {
        let before = out.len();
        write_field(out, index, rng).expect("a vector takes any write");
        if out.len() >= size {
            out.truncate(before);
            break;
        }
    }
    out.resize(size.saturating_sub(1), b' ');
    out.push(b'}');
    out.truncate(size);
}

fn write_field(out: &mut Vec<u8>, index: usize, rng: &mut Rng) -> std::io::Result<()> {
    const NAMES: [&str; 10] = [
        "id", "time", "user", "event", "country", "page", "amount", "mobile", "status", "agent",
    ];
    const EVENTS: [&str; 5] = ["view", "click", "add_to_cart", "search", "purchase"];
    const COUNTRIES: [&str; 8] = ["US", "DE", "IN", "BR", "JP", "GB", "FR", "CA"];
    const PAGES: [&str; 4] = ["products", "checkout", "account/orders", "categories"];
    const AGENTS: [&str; 3] = ["Firefox/140.0", "Chrome/138.0", "Safari/18.5"];
    // Of two draws the lower, since a few values dominate in real data.
    let mut pick =
        |from: &[&'static str]| from[rng.usize(..from.len()).min(rng.usize(..from.len()))];
    let (event, country, page, agent) =
        (pick(&EVENTS), pick(&COUNTRIES), pick(&PAGES), pick(&AGENTS));

    let (round, field) = (index / NAMES.len(), index % NAMES.len());
    let separator = if index == 0 { "" } else { "," };
    match round {
        0 => write!(out, "{separator}\"{}\":", NAMES[field])?,
        _ => write!(out, ",\"{}_{round}\":", NAMES[field])?,
    }
    match NAMES[field] {
        "id" => write!(out, "\"{:016x}\"", rng.u64(..)),
        "time" => write!(out, "{}", 1_800_000_000_000 + rng.u64(..60_000)),
        "user" => write!(out, "\"user-{}\"", rng.u32(..100_000)),
        "event" => write!(out, "\"{event}\""),
        "country" => write!(out, "\"{country}\""),
        "page" => write!(out, "\"/{page}/{}\"", rng.u32(..5000)),
        "amount" => write!(out, "{}.{:02}", rng.u32(..500), rng.u32(..100)),
        "mobile" => write!(out, "{}", rng.bool()),
        "status" => write!(out, "{}", if rng.u8(..20) == 0 { 404 } else { 200 }),
        _ => write!(out, "\"{agent}\""),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::options::tests::load;

    #[test]
    fn events_are_json_of_the_size_asked_for() {
        let (mut rng, mut event) = (Rng::with_seed(1), Vec::new());
        for size in (0..300).chain([5000]) {
            write_event(&mut event, size, &mut rng);
            assert_eq!(event.len(), size);
            let parsed = serde_json::from_slice::<serde_json::Value>(&event);
            assert_eq!(parsed.is_ok(), size >= 2, "{size}");
        }
    }

    #[test]
    fn only_json_compresses() {
        for (payload, codec, ratios) in [
            ("random", "zstd", 0.95..1.05),
            ("json", "lz4", 2.0..4.0),
            ("json", "zstd", 4.0..8.0),
        ] {
            let size = |codec| {
                let shape = "--batch-size 300 --record-size 200";
                let load = load(&format!("{shape} --payload {payload} --codec {codec}"));
                batch(&load, &mut Rng::with_seed(1)).bytes().len() as f64
            };
            let ratio = size("none") / size(codec);
            assert!(ratios.contains(&ratio), "{payload} {codec}: {ratio}");
        }
    }
}
