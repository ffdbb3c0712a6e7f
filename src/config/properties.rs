//! Settings from a Java properties file, however an editor saved it.

use std::path::Path;
use std::{fs, io};

use encoding_rs::UTF_8;
use java_properties::{LineContent, PropertiesIter};

use super::given::Origin;
use super::text_file;

/// Calls `each` with every key and its value.
pub(super) fn read(path: &Path, mut each: impl FnMut(&str, &str, Origin)) -> io::Result<()> {
    let text = tidy(&fs::read(path)?);
    if text.contains('\0') {
        return Err(io::Error::other(
            "it has NUL bytes: expected text, saved as UTF-8",
        ));
    }
    for line in PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8) {
        let line = line.map_err(io::Error::other)?;
        if let LineContent::KVPair(key, value) = line.content() {
            if ends_lost_pem(&format!("{key} {value}")) {
                return Err(io::Error::other(format!(
                    "the PEM text that ends on or after line {} has lost its beginning: expected a \
                     backslash after each of its lines but the last",
                    line.line_number()
                )));
            }
            let origin = Origin::File {
                path: path.to_owned(),
                line: line.line_number(),
            };
            each(key, value, origin);
        }
    }
    Ok(())
}

/// Pasted as it is, each line of a private key would be taken for a setting.
fn ends_lost_pem(line: &str) -> bool {
    (line.split_once("-----END ")).is_some_and(|(before, _)| !before.contains("-----BEGIN "))
}

/// Keeps every line in its place.
///
/// A space after a backslash would stop it from continuing the line, and the parser would take
/// `C:\users` in a comment for a bad escape.
fn tidy(bytes: &[u8]) -> String {
    let text = text_file::decode(bytes);
    text.replace("\r\n", "\n")
        .split(['\n', '\r'])
        .map(str::trim)
        .map(|line| {
            if line.starts_with(['#', '!']) {
                ""
            } else {
                line
            }
        })
        .flat_map(|line| [line, "\n"])
        .collect()
}
