//! Opening the data directory, and recovering the logs in it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use crate::config::Settings;
use crate::controller;
use crate::env::{Disk, RealDisk, wall_clock};
use crate::storage::{Options, Storage, is_claimed};

pub struct DataDir {
    pub path: PathBuf,
    pub disk: Arc<dyn Disk>,
    pub storage: Arc<Storage>,
    /// Removes an ephemeral node's data when it is dropped.
    _ephemeral: Option<TempDir>,
}

impl DataDir {
    pub fn open(settings: &Settings) -> Result<Self> {
        let ephemeral = settings.ephemeral.then(|| TempDir::with_prefix("klamm-"));
        let ephemeral = (ephemeral.transpose()).context("cannot make a temporary directory")?;
        let path = ephemeral
            .as_ref()
            .map_or(&*settings.data_dir, TempDir::path);
        let (disk, storage) = recover(path, settings)
            .with_context(|| format!("cannot use the data directory {}", path.display()))?;
        Ok(Self {
            path: path.to_owned(),
            disk,
            storage: Arc::new(storage),
            _ephemeral: ephemeral,
        })
    }
}

fn recover(path: &Path, settings: &Settings) -> Result<(Arc<dyn Disk>, Storage)> {
    let disk: Arc<dyn Disk> = Arc::new(RealDisk::open(path)?);
    // Recovery writes, so whatever a newer version has left must be found first.
    let stored = match is_claimed(&*disk)? {
        true => controller::stored_metadata(&*disk)?,
        false => None,
    };
    let options = Options {
        journal_bytes: settings.journal_bytes,
        memory_bytes: settings.memory.tail_bytes(),
        producers_max: settings.memory.producers(),
        keeps_reserve: !settings.ephemeral,
        ..Options::default()
    };
    let salt = uuid::Uuid::new_v4().as_u64_pair().1;
    let storage = Storage::open(disk.clone(), options, salt, wall_clock())?;
    if let Some(problem) = controller::lost_metadata(stored.as_ref(), storage.metadata_version()) {
        bail!("it is damaged: {problem}; see `klamm check`");
    }
    Ok((disk, storage))
}
