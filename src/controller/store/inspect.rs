//! Reading the store's file while no node is running.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use super::{OpenError, PATH, Payload, format};
use crate::env::Disk;
use crate::metadata::Image;

/// Verifies the file, and returns the image after its last entry. `None` if there is no file.
pub fn stored_image(disk: &dyn Disk) -> Result<Option<Arc<Image>>, OpenError> {
    let contents = match disk.read(Path::new(PATH)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        bytes => format::decode(&bytes?)?.contents,
    };
    let mut applied = contents.snapshot.unwrap_or_default().applied;
    for entry in contents.entries.values() {
        if let Payload::Proposal(proposal) = &entry.payload {
            applied.apply(proposal)?;
        }
    }
    Ok(Some(applied.image))
}
