//! Text that must reach no log.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::text_file;

/// A password, a token or a private key.
#[derive(Clone, PartialEq, Eq)]
pub struct Hidden(String);

/// Such text, or the file that has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Supplied {
    File(PathBuf),
    Text(Hidden),
}

impl Hidden {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// A password that stands alone in `text`, whether or not its line is ended.
    pub fn from_line(text: &str) -> Result<Self> {
        let line = text
            .trim_start_matches('\u{feff}')
            .trim_end_matches(['\r', '\n']);
        ensure!(
            !line.is_empty() && !line.contains(['\n', '\0']),
            "expected one line of text"
        );
        Ok(Self::new(line))
    }

    /// Reads it from the terminal, unseen.
    pub fn ask(prompt: &str) -> Result<Self> {
        let terminal = console::Term::stderr();
        ensure!(terminal.is_term(), "there is no terminal to ask on");
        terminal.write_str(&format!("{prompt}: "))?;
        Self::from_line(&terminal.read_secure_line()?)
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Hidden {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[hidden]")
    }
}

impl Supplied {
    /// As a password or a token.
    pub fn read(&self) -> Result<Hidden> {
        match self {
            Self::Text(text) => Ok(text.clone()),
            Self::File(path) => {
                let read = || Hidden::from_line(&text_file::read(path)?);
                read().with_context(|| format!("cannot use the secret in {}", path.display()))
            }
        }
    }
}
