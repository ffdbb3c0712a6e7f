//! What commands print. Users' text passes through here, so that it cannot drive a terminal.

use std::borrow::Cow;
use std::fmt::{self, Write as _};
use std::io::{self, Write};

use comfy_table::presets;
use serde::Serialize;

pub use crate::diagnosis::words::counted;

/// Whether a terminal may act on the character, or reorder the text around it.
fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` on one line, with its control characters spelled out.
pub fn printable(text: &str) -> Cow<'_, str> {
    replace_unsafe(text, |out, c| write!(out, "{}", c.escape_default()))
}

/// `text` with its control characters spelled out, but for line feeds and tabs.
pub fn printable_lines(text: &str) -> Cow<'_, str> {
    replace_unsafe(text, |out, c| match c {
        '\n' | '\t' => out.write_char(c),
        _ => write!(out, "{}", c.escape_default()),
    })
}

/// The same JSON with DEL, the C1 controls and the bidirectional ones escaped too.
pub fn printable_json(json: &str) -> Cow<'_, str> {
    replace_unsafe(json, |out, c| match c {
        // Those in strings are escaped already, so this one is layout.
        '\n' => out.write_char(c),
        _ => write!(out, "\\u{:04x}", u32::from(c)),
    })
}

fn replace_unsafe(text: &str, spell: impl Fn(&mut String, char) -> fmt::Result) -> Cow<'_, str> {
    // With no early exit, this takes many bytes at a time.
    let is_plain = (text.bytes()).fold(true, |is, byte| is & matches!(byte, b' '..=b'~'));
    if is_plain || !text.contains(is_unsafe) {
        return text.into();
    }
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        match is_unsafe(c) {
            true => spell(&mut out, c).expect("a string takes any text"),
            false => out.push(c),
        }
    }
    out.into()
}

/// Aligned columns without borders, a line to a row, so that `grep` and `awk` can read them.
pub struct Table(comfy_table::Table);

impl Table {
    /// The first row is the heading, if the table has one.
    pub fn new<const N: usize>(first_row: [&dyn fmt::Display; N]) -> Self {
        let mut table = Self(comfy_table::Table::new());
        table.0.load_style(presets::NOTHING);
        table.row(first_row);
        for column in table.0.column_iter_mut() {
            column.set_padding((0, 2));
        }
        table
    }

    pub fn row<const N: usize>(&mut self, cells: [&dyn fmt::Display; N]) {
        self.0
            .add_row(cells.map(|cell| printable(&cell.to_string()).into_owned()));
    }
}

/// Every row ends with a line feed.
impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.0.trim_fmt())
    }
}

/// A cell that may have no value.
pub fn or_dash(value: Option<impl fmt::Display>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

/// A cell with several values, such as `1,2,3`.
pub fn commas<T: ToString>(values: &[T]) -> String {
    Vec::from_iter(values.iter().map(T::to_string)).join(",")
}

/// Prints a command's result: as JSON, or as its text, each line of which ends with a line feed.
pub fn report(result: &(impl Serialize + fmt::Display), json: bool) -> io::Result<()> {
    match json {
        true => print_json(result),
        false => print(result),
    }
}

pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_string_pretty(value)?;
    writeln!(io::stdout(), "{}", printable_json(&json))
}

/// Unlike `print!`, this does not panic on a closed pipe.
pub fn print(text: impl fmt::Display) -> io::Result<()> {
    write!(io::stdout(), "{}", printable_lines(&text.to_string()))
}

/// A line for the user on standard error, which leaves standard output to the result.
pub fn note(text: impl fmt::Display) {
    // There is nowhere left to report a failure of this stream.
    let _ = writeln!(io::stderr(), "{}", printable_lines(&text.to_string()));
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "é\u{1b}[2J\n\u{7f}\u{9b}\u{202e}";

    #[test]
    fn a_cell_stays_text_on_one_line() {
        let mut table = Table::new([&"NAME", &"N"]);
        table.row([&"orders", &12]);
        assert_eq!(table.to_string(), "NAME    N\norders  12\n");
        assert_eq!(
            Table::new([&HOSTILE]).to_string(),
            "é\\u{1b}[2J\\n\\u{7f}\\u{9b}\\u{202e}\n"
        );
    }

    #[test]
    fn escaped_json_means_the_same() {
        let json = serde_json::to_string(HOSTILE).unwrap();
        let json = printable_json(&json);
        assert!(!json.contains(is_unsafe), "{json}");
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), HOSTILE);
    }
}
