//! Reading the store's file while no node is running.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use super::{Contents, OpenError, PATH, format};
use crate::env::Disk;
use crate::metadata::Image;

/// Verifies the file, and returns the image after its last entry. `None` if there is no file.
pub fn stored_image(disk: &dyn Disk) -> Result<Option<Arc<Image>>, OpenError> {
    let applied = stored(disk)?.map(|contents| contents.replayed());
    Ok(applied.transpose()?.map(|applied| applied.image))
}

pub(super) fn stored(disk: &dyn Disk) -> Result<Option<Contents>, OpenError> {
    match disk.read(Path::new(PATH)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => Ok(Some(format::decode(&bytes?)?.contents)),
    }
}
