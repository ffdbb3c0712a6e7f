//! What one fetch acquires in one partition.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::shelf::Shelved;
use super::{Deliveries, Moment, Offer, Shelf};
use crate::types::Offset;

/// What a fetch asks for, and what it has had from all its partitions.
#[derive(Debug)]
pub struct Appetite {
    pub member: Arc<str>,
    pub records_max: u64,
    /// The first batch comes whole even if it is larger.
    pub bytes_max: u64,
    /// Whether it takes more than `records_max`, to finish a batch.
    pub whole_batches: bool,
    pub records: u64,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Acquired {
    pub offsets: Range<Offset>,
    /// This one included.
    pub deliveries: u16,
}

#[derive(Debug, Default)]
pub struct Haul {
    /// In order.
    pub acquired: Vec<Acquired>,
    /// The whole batches that have those records, end to end.
    pub pieces: Vec<Bytes>,
    /// The offset after those batches.
    sent: Offset,
    records: u64,
    /// The least that any of its records allows.
    company_max: Option<u64>,
}

impl Appetite {
    pub fn is_sated(&self) -> bool {
        self.records >= self.records_max || self.bytes >= self.bytes_max
    }
}

impl Haul {
    /// Acquires all that it can of what lies before `limit`. If that needs records which are on
    /// none of the `shelves`, it says which.
    pub fn fill(
        &mut self,
        deliveries: &mut Deliveries,
        shelves: &[Option<&Shelf>],
        limit: Offset,
        appetite: &mut Appetite,
        at: Moment,
    ) -> Option<Range<Offset>> {
        while !appetite.is_sated() {
            let from = self
                .acquired
                .last()
                .map_or(Offset::ZERO, |it| it.offsets.end);
            let offer = (deliveries.offer(from, at)).filter(|it| it.offsets.start < limit)?;
            let company_max = company_max(offer.deliveries, appetite, at);
            let company_max = company_max.into_iter().chain(self.company_max).min();
            let room = company_max.map_or(u64::MAX, |max| max.saturating_sub(self.records));
            let room = (room.min(offer.room)).min(appetite.records_max - appetite.records);
            let start = offer.offsets.start;
            let wanted = start..offer.offsets.end.min(start + room);
            if wanted.is_empty() {
                return None;
            }
            let mut shelves = shelves.iter().flatten();
            let Some((shelf, batches)) =
                shelves.find_map(|it| Some((it, it.starting_with(start)?)))
            else {
                return Some(wanted);
            };
            if let Some(void) = batches.iter().take_while(|it| it.is_void).last() {
                deliveries.skip(start..void.offsets.end);
                continue;
            }
            let loaded = self.load(shelf, batches, wanted.end, appetite)?;
            let end = loaded.min(match appetite.whole_batches && company_max.is_none() {
                true => offer.offsets.end,
                false => wanted.end,
            });
            deliveries.acquire(&offer, end, &appetite.member, at);
            self.note(&offer, end, appetite);
            self.company_max = company_max;
        }
        None
    }

    /// Adds those of `batches` that begin before `end`, as far as they fit. Returns the offset after
    /// them, unless that is none.
    fn load(
        &mut self,
        shelf: &Shelf,
        batches: &[Shelved],
        end: Offset,
        appetite: &mut Appetite,
    ) -> Option<Offset> {
        let (mut loaded, mut added) = (None, None::<Range<usize>>);
        for batch in (batches.iter()).take_while(|it| !it.is_void && it.offsets.start < end) {
            if batch.offsets.end > self.sent {
                let bytes = appetite.bytes + batch.bytes.len() as u64;
                if bytes > appetite.bytes_max && appetite.bytes > 0 {
                    break;
                }
                (appetite.bytes, self.sent) = (bytes, batch.offsets.end);
                added = Some(added.map_or(batch.bytes.start, |it| it.start)..batch.bytes.end);
            }
            loaded = Some(batch.offsets.end);
        }
        shelf.share(added.unwrap_or_default(), &mut self.pieces);
        loaded
    }

    fn note(&mut self, offer: &Offer, end: Offset, appetite: &mut Appetite) {
        let (start, deliveries) = (offer.offsets.start, offer.deliveries + 1);
        self.records += end.since(start);
        appetite.records += end.since(start);
        match self.acquired.last_mut() {
            Some(last) if (last.offsets.end, last.deliveries) == (start, deliveries) => {
                last.offsets.end = end;
            }
            _ => self.acquired.push(Acquired {
                offsets: start..end,
                deliveries,
            }),
        }
    }
}

/// A record that kills its worker takes all that came with it along. So from half its deliveries on
/// it comes with ever fewer, and the last time alone, as in Kafka.
fn company_max(failures: u16, appetite: &Appetite, at: Moment) -> Option<u64> {
    let deliveries_max = at.config.deliveries_max;
    let halvings = failures.checked_sub(deliveries_max.div_ceil(2).max(2))? + 1;
    let usual = appetite.records_max.min(at.config.window);
    Some(match failures + 1 >= deliveries_max {
        true => 1,
        false => (usual >> halvings).max(1),
    })
}
