//! The disk that holds the data directory, and the memory in front of it.

use crate::metrics::Exposition;
use crate::storage::Storage;

pub fn write(text: &mut Exposition, storage: &Storage) {
    if let Ok(space) = storage.space() {
        text.gauge(
            "klamm_disk_size_bytes",
            "The size of the data's file system.",
        )
        .sample(&[], space.total_bytes);
        text.gauge(
            "klamm_disk_free_bytes",
            "What is free on the data's file system.",
        )
        .sample(&[], space.free_bytes);
    }
    text.gauge(
        "klamm_disk_full",
        "1 while records are refused for want of space.",
    )
    .sample(&[], u8::from(storage.is_disk_full()));
    text.gauge("klamm_record_memory_bytes", "Memory that holds records.")
        .sample(&[], storage.memory_bytes());
}
