//! A member's acknowledgements in one partition.

use std::ops::Range;

use crate::types::{ErrorCode, Offset, Refusal};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The offset has no record.
    Gap,
    Accept,
    Release,
    Reject,
    /// The member needs more time.
    Renew,
}

/// Offsets that have one verdict.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    pub offsets: Range<Offset>,
    pub verdict: Verdict,
}

impl Run {
    /// Reads Kafka's batches: a first and a last offset, with one type for all or one for each. A
    /// request that `renews` locks must say so.
    pub fn from_wire<'a>(
        batches: impl Iterator<Item = (i64, i64, &'a [i8])>,
        renews: bool,
    ) -> Result<Vec<Self>, Refusal> {
        let invalid = |reason: &'static str| Refusal::new(ErrorCode::InvalidRequest, reason);
        let mut runs = Vec::<Self>::new();
        for (first, last, types) in batches {
            let floor = runs.last().map_or(Offset::ZERO, |run| run.offsets.end);
            let (Some(mut start), Some(last)) = (Offset::from_wire(first), Offset::from_wire(last))
            else {
                return Err(invalid("An acknowledgement has a negative offset."));
            };
            if start < floor || last < start {
                return Err(invalid("Acknowledgements must ascend without overlap."));
            }
            let each = match last.since(start) + 1 {
                count if types.len() == 1 => count,
                count if types.len() as u64 == count => 1,
                _ => return Err(invalid("A range needs one type, or one for each offset.")),
            };
            for alike in types.chunk_by(i8::eq) {
                let verdict = match alike[0] {
                    0 => Verdict::Gap,
                    1 => Verdict::Accept,
                    2 => Verdict::Release,
                    3 => Verdict::Reject,
                    4 if renews => Verdict::Renew,
                    _ => {
                        return Err(invalid(
                            "The request cannot have this acknowledgement type.",
                        ));
                    }
                };
                let offsets = start..start + each * alike.len() as u64;
                start = offsets.end;
                runs.push(Self { offsets, verdict });
            }
        }
        Ok(runs)
    }
}
