//! What takes a log offline: records that the journal has lost, and files found wanting.

use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::error::{Fault, if_present};
use super::layout::ROOT;
use super::log::{Log, LogState, Snapshot};
use crate::env::{Disk, Mode};
use crate::types::Offset;

/// What the journal lost of one log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loss {
    pub cause: String,
    /// The offsets that are missing before the log's end.
    pub gaps: Vec<Range<Offset>>,
    /// Where the log ended before the loss, if past its present end. `None` if nothing says.
    pub true_end: Option<Offset>,
}

impl LogState {
    /// Notes that records from the log's end up to `true_end` are lost.
    pub fn lose(&mut self, cause: &str, true_end: Option<Offset>) {
        let from = self.ledger.end;
        let loss = self.ledger.loss.get_or_insert_with(|| {
            Box::new(Loss {
                cause: format!("{cause}, so records from offset {from} may be lost"),
                gaps: Vec::new(),
                true_end,
            })
        });
        loss.true_end = true_end;
    }

    /// Notes that the journal goes on at offset `next`, which settles what was lost before it.
    pub fn resume_at(&mut self, next: Offset) {
        let gap = Some(self.ledger.end..next).filter(|gap| !gap.is_empty());
        if gap.is_some() {
            self.lose("the journal has a gap", Some(next));
        }
        if let Some(loss) = &mut self.ledger.loss {
            loss.gaps.extend(gap);
            loss.true_end = Some(next);
        }
    }

    pub fn take_offline(&mut self, log: &Log, reason: String) {
        if self.damage.is_none() {
            let partition = &log.identity().folder;
            tracing::error!(
                partition,
                "taking a damaged partition offline: {reason}; see `klamm check`"
            );
            log.listener().inspect(|listener| listener.damaged());
        }
        self.damage = Some(reason);
    }
}

/// Gives an empty folder to each log that has lost its own, so that replay has somewhere to write.
pub fn rehouse<'a>(disk: &dyn Disk, logs: impl Iterator<Item = &'a Snapshot>) -> Result<(), Fault> {
    let names = disk.list(Path::new(ROOT))?;
    for log in logs.filter(|log| names.binary_search(&log.identity.folder).is_err()) {
        disk.create_dir(Path::new(&log.identity.folder))?;
        disk.sync_dir(Path::new(ROOT)).map_err(Fault::Sync)?;
    }
    Ok(())
}

/// Says so if the file that the log would append to is missing or short. Any other trouble with it
/// is left for a read to report.
pub fn shortfall(disk: &dyn Disk, log: &Snapshot) -> Option<String> {
    let last = log.segments.last()?;
    // One that has been rewritten takes no appends, and may not have its name yet.
    if last.version > 0 || last.end <= log.ledger.start {
        return None;
    }
    let path = last.log_path(&log.identity.folder);
    let problem = match if_present(disk.open(&path, Mode::Read)).ok()? {
        None => "is missing",
        Some(file) if file.size().ok()? < last.bytes => "is too short",
        Some(_) => return None,
    };
    Some(format!("{} {problem}", path.display()))
}
