//! Results in words.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use comfy_table::{Table, presets};

use super::report::{
    CheckReport, FlowReport, FlowSample, Percentiles, ReadReport, Report, Sample, WriteReport,
};

/// Above this share of its time, the generator may be measuring itself.
pub const GENERATOR_BUSY: f64 = 0.85;

/// Three digits, with `k` or `M` where they help.
pub fn amount(value: f64) -> String {
    match value {
        999_500.0.. => format!("{}M", digits(value / 1e6)),
        999.5.. => format!("{}k", digits(value / 1e3)),
        _ => digits(value),
    }
}

pub fn millis(value: f64) -> String {
    match value {
        ..999.5 => format!("{} ms", digits(value)),
        _ => format!("{} s", digits(value / 1e3)),
    }
}

fn digits(value: f64) -> String {
    let decimals = match value {
        _ if value.fract() == 0.0 => 0,
        99.95.. => 0,
        9.995.. => 1,
        0.9995.. => 2,
        _ => 3,
    };
    format!("{value:.decimals$}")
}

pub fn progress(sample: &Sample) -> String {
    let flow = |verb, flow: Option<FlowSample>| {
        flow.map_or_else(String::new, |flow| {
            let p99 = flow.p99_ms.map_or("-".into(), millis);
            format!("   {verb} {}/s, p99 {p99}", amount(flow.records_per_second))
        })
    };
    let backlog = (sample.backlog).map(|records| format!("   backlog {}", amount(records as f64)));
    format!(
        "{:5.1} s{}{}{}",
        sample.seconds,
        flow("wrote", sample.writes),
        flow("read", sample.reads),
        backlog.unwrap_or_default()
    )
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let topic = format!("{}, {} partitions", self.topic, self.partitions);
        line(f, "Topic", topic)?;
        if let Some(produce) = &self.produce {
            writes(f, "Produced", "records", produce)?;
        }
        if let Some(commit) = &self.commit {
            writes(f, "Committed", "commits", commit)?;
        }
        if let Some(consume) = &self.consume {
            reads(f, consume)?;
        }
        if let Some(check) = &self.check {
            line(f, "Check", verdict(check))?;
        }
        let advice = match self.generator_busy {
            GENERATOR_BUSY.. => "; it may be the limit, so try more --threads",
            _ => "",
        };
        let busy = self.generator_busy * 100.0;
        line(f, "Generator", format!("{busy:.0}% busy{advice}"))?;
        match &self.stopped {
            Some(error) => line(f, "Stopped early", error),
            None => Ok(()),
        }
    }
}

fn line(f: &mut Formatter<'_>, label: &str, text: impl Display) -> fmt::Result {
    writeln!(f, "{label:<15}{text}")
}

fn totals(f: &mut Formatter<'_>, label: &str, unit: &str, flow: &FlowReport) -> fmt::Result {
    let (seconds, rate) = (digits(flow.seconds), amount(flow.records_per_second));
    let mut text = format!("{} {unit} in {seconds} s: {rate}/s", flow.records);
    if flow.bytes > 0 {
        text += &format!(", {} MB/s", digits(flow.megabytes_per_second));
    }
    line(f, label, text)
}

fn writes(f: &mut Formatter<'_>, label: &str, unit: &str, report: &WriteReport) -> fmt::Result {
    totals(f, label, unit, &report.flow)?;
    if let Some(offered) = report.offered_rate.filter(|_| report.unsent > 0) {
        let (unsent, offered) = (report.unsent, amount(offered));
        let text = format!("{unsent} {unit} that were due at {offered}/s were never sent");
        line(f, "  fell behind", text)?;
    }
    // Rounded down, so that a single failure shows.
    let percent = (report.success_rate * 1e5).floor() / 1e3;
    let errors = by_kind(&report.errors);
    line(f, "  success", format!("{percent}%; failed: {errors}"))?;
    troubles(f, &report.flow)?;
    percentiles(f, "  latency", report.flow.latency_ms)?;
    percentiles(f, "  round trip", report.round_trip_ms)
}

fn reads(f: &mut Formatter<'_>, report: &ReadReport) -> fmt::Result {
    totals(f, "Consumed", "records", &report.flow)?;
    troubles(f, &report.flow)?;
    percentiles(f, "  end to end", report.flow.latency_ms)?;
    if let Some(first) = report.first_record_ms {
        line(f, "  first record", format!("after {}", millis(first)))?;
    }
    let (most, last) = (report.backlog_max, report.backlog_at_end);
    line(
        f,
        "  backlog",
        format!("{most} records at most, {last} at the end"),
    )?;
    if report.redelivered > 0 {
        let text = format!("{} records, after rebalances", report.redelivered);
        line(f, "  redelivered", text)?;
    }
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.set_header(["consumer", "member", "partitions", "records", "failures"]);
    for member in &report.members {
        table.add_row([
            member.consumer.to_string(),
            member.member.to_string(),
            runs(&member.partitions),
            member.records.to_string(),
            member.failures.to_string(),
        ]);
    }
    (table.trim_fmt().lines()).try_for_each(|row| writeln!(f, " {row}"))
}

fn troubles(f: &mut Formatter<'_>, flow: &FlowReport) -> fmt::Result {
    let (retries, timeouts) = (by_kind(&flow.retries), flow.timeouts);
    let throttled = millis(flow.throttled_ms as f64);
    let text = format!("{retries}; time-outs: {timeouts}; throttled: {throttled}");
    line(f, "  retries", text)
}

fn percentiles(f: &mut Formatter<'_>, label: &str, spans: Option<Percentiles>) -> fmt::Result {
    let Some(spans) = spans else {
        return Ok(());
    };
    let points = [
        ("p50", spans.p50),
        ("p90", spans.p90),
        ("p99", spans.p99),
        ("p99.9", spans.p999),
        ("max", spans.max),
    ];
    let points = points.map(|(name, value)| format!("{name} {}", millis(value)));
    line(f, label, points.join("   "))
}

fn by_kind(counts: &BTreeMap<String, u64>) -> String {
    let kinds = counts.iter().map(|(kind, count)| format!("{count} {kind}"));
    or_none(kinds.collect())
}

/// Sorted numbers as `0-3, 7`.
fn runs(numbers: &[i32]) -> String {
    let runs = numbers.chunk_by(|a, b| a.checked_add(1) == Some(*b));
    let runs = runs.map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    or_none(runs.collect())
}

fn or_none(items: Vec<String>) -> String {
    match items.is_empty() {
        true => "none".into(),
        false => items.join(", "),
    }
}

fn verdict(check: &CheckReport) -> String {
    let found = check.found;
    let mut text = match check.passed {
        true if check.covers_loss => "passed: nothing lost, duplicated or out of order".to_owned(),
        true => "passed: nothing duplicated or out of order; loss was not checked".to_owned(),
        false => format!(
            "FAILED: {} lost, {} duplicated, {} out of order",
            found.lost, found.duplicated, found.reordered
        ),
    };
    if found.unread > 0 {
        text += &format!("; {} records were not read in time", found.unread);
    }
    if found.expired > 0 {
        text += &format!("; retention deleted {} unread records", found.expired);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits() {
        let amounts = [0.0, 0.25, 999.4, 999.6, 61_234.0, 999_600.0, 7_120_000.0].map(amount);
        assert_eq!(
            amounts,
            ["0", "0.250", "999", "1.00k", "61.2k", "1.00M", "7.12M"]
        );
        assert_eq!(
            [0.1234, 12.34, 2500.0].map(millis),
            ["0.123 ms", "12.3 ms", "2.50 s"]
        );
    }

    #[test]
    fn partitions_are_listed_in_runs() {
        assert_eq!(runs(&[0, 1, 2, 3, 7, 9, 10]), "0-3, 7, 9-10");
        assert_eq!(runs(&[]), "none");
    }
}
