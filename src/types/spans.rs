//! A value for each of many offsets, kept in ranges.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Offset;

/// Neighbours with equal values share a span, so the cost follows the spans and not the offsets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spans<T> {
    /// Each span's end and value, by its start.
    by_start: BTreeMap<Offset, (Offset, T)>,
    offsets: u64,
}

impl<T> Default for Spans<T> {
    fn default() -> Self {
        Self {
            by_start: BTreeMap::new(),
            offsets: 0,
        }
    }
}

impl<T: Clone + PartialEq> Spans<T> {
    /// How many spans there are.
    pub fn len(&self) -> usize {
        self.by_start.len()
    }

    pub fn is_empty(&self) -> bool {
        self.by_start.is_empty()
    }

    /// How many offsets they cover.
    pub fn offsets(&self) -> u64 {
        self.offsets
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (Range<Offset>, &T)> {
        (self.by_start.iter()).map(|(&start, (end, value))| (start..*end, value))
    }

    /// The parts of spans that lie in `range`, in order.
    pub fn within(&self, range: Range<Offset>) -> impl Iterator<Item = (Range<Offset>, &T)> {
        let first = self.around(range.start).unwrap_or(range.start);
        let spans = self.by_start.range(first..range.end.max(first));
        let clipped = spans.map(move |(&start, (end, value))| {
            (start.max(range.start)..range.end.min(*end), value)
        });
        clipped.filter(|(part, _)| !part.is_empty())
    }

    /// What is left of the first span that reaches past `offset`.
    pub fn first_from(&self, offset: Offset) -> Option<(Range<Offset>, &T)> {
        self.within(offset..Offset(u64::MAX)).next()
    }

    /// The start of the span that a cut just before `offset` would split.
    pub fn around(&self, offset: Offset) -> Option<Offset> {
        let (&start, &(end, _)) = self.by_start.range(..offset).next_back()?;
        (end > offset).then_some(start)
    }

    /// Takes the place of whatever `range` had.
    pub fn insert(&mut self, range: Range<Offset>, value: T) {
        if range.is_empty() {
            return;
        }
        self.remove(range.clone());
        self.offsets += range.end.since(range.start);
        let mut end = range.end;
        if let Some((later_end, later)) = self.by_start.get(&end)
            && *later == value
        {
            end = *later_end;
            self.by_start.remove(&range.end);
        }
        match self.by_start.range_mut(..range.start).next_back() {
            Some((_, (earlier_end, earlier)))
                if *earlier_end == range.start && *earlier == value =>
            {
                *earlier_end = end;
            }
            _ => drop(self.by_start.insert(range.start, (end, value))),
        }
    }

    /// Returns what `range` had, in order.
    pub fn remove(&mut self, range: Range<Offset>) -> Vec<(Range<Offset>, T)> {
        if range.is_empty() {
            return Vec::new();
        }
        self.cut(range.start);
        self.cut(range.end);
        let removed = self.by_start.extract_if(range, |_, _| true);
        let removed = removed.map(|(start, (end, value))| {
            self.offsets -= end.since(start);
            (start..end, value)
        });
        removed.collect()
    }

    /// Removes the spans whose values are `doomed`, and returns them in order.
    pub fn remove_if(&mut self, doomed: impl Fn(&T) -> bool) -> Vec<(Range<Offset>, T)> {
        let removed = self.by_start.extract_if(.., |_, (_, value)| doomed(value));
        let removed = removed.map(|(start, (end, value))| {
            self.offsets -= end.since(start);
            (start..end, value)
        });
        removed.collect()
    }

    fn cut(&mut self, at: Offset) {
        if let Some((_, (end, value))) = self.by_start.range_mut(..at).next_back()
            && *end > at
        {
            let rest = (std::mem::replace(end, at), value.clone());
            self.by_start.insert(at, rest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_agree_with_a_value_for_each_offset() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut spans, mut plain) = (Spans::default(), [None; 24]);
        for _ in 0..2000 {
            let (start, end) = (random.usize(..24), random.usize(..=24));
            let range = Offset(start as u64)..Offset(end as u64);
            let value = random.bool().then(|| random.u8(..2));
            let seen = spans.within(range.clone());
            let seen = Vec::from_iter(seen.map(|(part, value)| (part, *value)));
            match value {
                Some(value) => spans.insert(range, value),
                None => assert_eq!(spans.remove(range), seen),
            }
            (start..end).for_each(|at| plain[at] = value);

            let (mut want, mut at) = (Vec::new(), Offset::ZERO);
            for run in plain.chunk_by(|a, b| a == b) {
                want.extend(run[0].map(|value| (at..at + run.len() as u64, value)));
                at = at + run.len() as u64;
            }
            let got = spans.iter().map(|(range, value)| (range, *value));
            assert_eq!(Vec::from_iter(got), want);
            assert_eq!(spans.offsets(), plain.iter().flatten().count() as u64);
        }
    }
}
