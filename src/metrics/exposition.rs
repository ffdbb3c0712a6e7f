//! Writes series in Prometheus's text format at the time of a scrape.

use std::fmt::{self, Display, Write};

pub(super) type Labels<'a> = [(&'static str, &'a dyn Display)];

/// The text of one scrape.
///
/// ```
/// let mut text = klamm::metrics::Exposition::default();
/// let mut lag = text.gauge("klamm_example_lag", "Records not yet read.");
/// lag.sample(&[("topic", &"orders"), ("partition", &0)], 17);
/// assert!(text.finish().ends_with("klamm_example_lag{topic=\"orders\",partition=\"0\"} 17\n"));
/// ```
#[derive(Debug, Default)]
pub struct Exposition(String);

/// The series of one name. The format wants them together, which the borrow ensures.
#[derive(Debug)]
pub struct Family<'a> {
    name: &'static str,
    text: &'a mut String,
}

impl Exposition {
    pub(super) fn after(text: String) -> Self {
        Self(text)
    }

    /// Starts a family of counters, whose name ends in `_total`.
    pub fn counter(&mut self, name: &'static str, help: &'static str) -> Family<'_> {
        self.family(name, help, "counter")
    }

    pub fn gauge(&mut self, name: &'static str, help: &'static str) -> Family<'_> {
        self.family(name, help, "gauge")
    }

    /// For a gauge whose name ends in `_sum`, which Prometheus keeps for histograms and summaries.
    pub fn untyped(&mut self, name: &'static str, help: &'static str) -> Family<'_> {
        self.family(name, help, "untyped")
    }

    pub(super) fn histogram(&mut self, name: &'static str, help: &'static str) -> Family<'_> {
        self.family(name, help, "histogram")
    }

    pub fn finish(self) -> String {
        self.0
    }

    fn family(&mut self, name: &'static str, help: &'static str, kind: &str) -> Family<'_> {
        debug_assert!(
            !self.0.contains(&format!("\n# TYPE {name} ")),
            "{name} is written twice"
        );
        self.0.extend([
            "# HELP ",
            name,
            " ",
            help,
            "\n# TYPE ",
            name,
            " ",
            kind,
            "\n",
        ]);
        Family {
            name,
            text: &mut self.0,
        }
    }
}

impl Family<'_> {
    /// Writes one series. A label's value may be any text; `value` is a number.
    pub fn sample(&mut self, labels: &Labels, value: impl Display) {
        self.part("", labels, &value);
    }

    /// As [`Self::sample`], under a name with this suffix.
    pub(super) fn part(&mut self, suffix: &str, labels: &Labels, value: &dyn Display) {
        self.text.extend([self.name, suffix]);
        self.write(labels, value).expect("a String takes any text");
    }

    fn write(&mut self, labels: &Labels, value: &dyn Display) -> fmt::Result {
        for (index, (label, text)) in labels.iter().enumerate() {
            self.text
                .extend([if index == 0 { "{" } else { "," }, label, "=\""]);
            write!(Escaped(self.text), "{text}")?;
            self.text.push('"');
        }
        let close = if labels.is_empty() { "" } else { "}" };
        writeln!(self.text, "{close} {value}")
    }
}

/// Keeps a label's value inside its quotes.
struct Escaped<'a>(&'a mut String);

impl Write for Escaped<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if !text
            .bytes()
            .any(|byte| matches!(byte, b'\\' | b'"' | b'\n'))
        {
            return self.0.write_str(text);
        }
        for letter in text.chars() {
            match letter {
                '\\' | '"' => self.0.extend(['\\', letter]),
                '\n' => self.0.push_str("\\n"),
                _ => self.0.push(letter),
            }
        }
        Ok(())
    }
}
