//! Records on standard output.

use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};

use crate::cli::output::{printable_json, printable_lines};
use crate::client::format_time;
use crate::operator::json_line::JsonLine;
use crate::record::Record;

const BUFFER_BYTES: usize = 64 << 10;

/// What stands before each value. JSON has all of it.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Text output")]
pub struct Layout {
    /// Print the partition, offset and time, each followed by a tab
    #[arg(short, long)]
    meta: bool,

    /// Print the headers as KEY=VALUE,KEY=VALUE and a tab
    #[arg(short = 'H', long)]
    headers: bool,

    /// Print the key and a tab
    #[arg(short, long)]
    keys: bool,

    /// Print the key and this separator
    #[arg(short = 'K', long, value_name = "TEXT")]
    key_separator: Option<String>,
}

pub struct Printer<'a> {
    topic: &'a str,
    /// `None` for JSON.
    layout: Option<&'a Layout>,
    /// A pipe or a file gets a record's bytes as they are, and a terminal gets them as text.
    to_terminal: bool,
    /// Room for one record.
    json: Vec<u8>,
    out: BufWriter<StdoutLock<'static>>,
}

impl<'a> Printer<'a> {
    pub fn new(topic: &'a str, layout: Option<&'a Layout>) -> Self {
        Self {
            topic,
            layout,
            to_terminal: io::stdout().is_terminal(),
            json: Vec::new(),
            out: BufWriter::with_capacity(BUFFER_BYTES, io::stdout().lock()),
        }
    }

    pub fn print(&mut self, partition: i32, record: &Record<'_>) -> io::Result<()> {
        let Some(layout) = self.layout else {
            self.json.clear();
            serde_json::to_writer(
                &mut self.json,
                &JsonLine::new(self.topic, partition, record),
            )?;
            let json = str::from_utf8(&self.json).expect("JSON is text");
            return writeln!(self.out, "{}", printable_json(json));
        };
        if layout.meta {
            let time = format_time(record.timestamp);
            write!(self.out, "{partition}\t{}\t{time}\t", record.offset)?;
        }
        if layout.headers {
            for (index, header) in record.headers().enumerate() {
                self.out.write_all(if index == 0 { b"" } else { b"," })?;
                self.field(Some(header.key), "=")?;
                self.field(header.value, "")?;
            }
            self.out.write_all(b"\t")?;
        }
        if let Some(separator) = layout
            .key_separator
            .as_deref()
            .or(layout.keys.then_some("\t"))
        {
            self.field(record.key, separator)?;
        }
        self.field(record.value, "\n")
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    fn field(&mut self, bytes: Option<&[u8]>, end: &str) -> io::Result<()> {
        let bytes = bytes.unwrap_or_default();
        if self.to_terminal {
            for chunk in bytes.utf8_chunks() {
                let (text, rest) = (printable_lines(chunk.valid()), chunk.invalid());
                write!(self.out, "{text}{}", rest.escape_ascii())?;
            }
        } else {
            self.out.write_all(bytes)?;
        }
        self.out.write_all(end.as_bytes())
    }
}
