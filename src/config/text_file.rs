//! Text files, however an editor saved them.

use std::path::Path;
use std::{fs, io};

use encoding_rs::UTF_8;

/// By the byte-order mark, else as UTF-8. What is not text becomes U+FFFD.
pub fn decode(bytes: &[u8]) -> String {
    UTF_8.decode(bytes).0.into_owned()
}

/// For a file in which every character counts.
pub fn read(path: &Path) -> io::Result<String> {
    let text = decode(&fs::read(path)?);
    match text.contains(char::REPLACEMENT_CHARACTER) {
        true => Err(io::Error::other("expected text, saved as UTF-8")),
        false => Ok(text),
    }
}
