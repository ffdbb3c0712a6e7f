//! Reading the store's file while no node is running.

use std::io::ErrorKind;
use std::path::Path;

use super::{Contents, OpenError, PATH, format};
use crate::controller::consensus::Applied;
use crate::env::Disk;

/// Verifies the file, and returns the outcome of all its entries. `None` if there is no file.
pub fn stored_metadata(disk: &dyn Disk) -> Result<Option<Applied>, OpenError> {
    let applied = stored(disk)?.map(|contents| contents.replayed());
    Ok(applied.transpose()?)
}

/// What is wrong if `stored` is older than the version that the logs were written under. Its file
/// cannot tell a lost end from a torn write, and the logs of the topics that it has forgotten would
/// be taken for deleted ones.
pub fn lost_metadata(stored: Option<&Applied>, vouched_for: u64) -> Option<String> {
    let lost = vouched_for.saturating_sub(stored.map_or(0, |stored| stored.version));
    (lost > 0).then(|| match stored {
        Some(_) => format!("{PATH} lacks its last {lost} of {vouched_for} changes"),
        None => format!("{PATH} is missing"),
    })
}

pub(super) fn stored(disk: &dyn Disk) -> Result<Option<Contents>, OpenError> {
    match disk.read(Path::new(PATH)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => {
            let found = format::decode(&bytes?).map_err(OpenError::Unreadable)?;
            Ok(Some(found.contents))
        }
    }
}
