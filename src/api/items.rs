//! Requests that list many items, each of which succeeds or fails alone.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;

use crate::types::{ErrorCode, Refusal};

/// An item of a request, which stands for all that share its key.
pub struct Distinct<'a, T> {
    pub item: &'a T,
    pub repeated: bool,
}

/// The first item with each key, in order.
pub fn distinct<'a, T, K: Hash + Eq>(
    items: &'a [T],
    key: impl Fn(&'a T) -> K,
) -> Vec<Distinct<'a, T>> {
    let mut found: Vec<Distinct<T>> = Vec::new();
    let mut places = HashMap::<K, usize>::new();
    for item in items {
        match places.entry(key(item)) {
            Entry::Occupied(place) => found[*place.get()].repeated = true,
            Entry::Vacant(place) => {
                place.insert(found.len());
                let repeated = false;
                found.push(Distinct { item, repeated });
            }
        }
    }
    found
}

impl<'a, T> Distinct<'a, T> {
    /// The item, or `complaint` if its key came more than once.
    pub fn alone(&self, complaint: &'static str) -> Result<&'a T, Refusal> {
        if self.repeated {
            return Err(Refusal::new(ErrorCode::InvalidRequest, complaint));
        }
        Ok(self.item)
    }
}

/// Hands the items that could be converted to `operation`, and gives an outcome for every item.
pub async fn carry_out<T, U, F>(
    converted: Vec<Result<T, Refusal>>,
    operation: impl FnOnce(Vec<T>) -> F,
) -> Vec<Result<U, Refusal>>
where
    F: Future<Output = Vec<Result<U, Refusal>>>,
{
    let mut valid = Vec::new();
    let checks: Vec<Result<(), Refusal>> = (converted.into_iter())
        .map(|item| item.map(|item| valid.push(item)))
        .collect();
    let mut outcomes = operation(valid).await.into_iter();
    let mut next = |()| outcomes.next().expect("each item has an outcome");
    let outcomes = checks.into_iter().map(|check| check.and_then(&mut next));
    outcomes.collect()
}

pub fn code_of<T>(outcome: &Result<T, ErrorCode>) -> i16 {
    outcome.as_ref().err().map_or(0, ErrorCode::code)
}

/// The outcome for the item at `index` of a request that may have failed as a whole.
pub fn outcome_at(
    outcomes: &Result<Vec<Result<(), ErrorCode>>, ErrorCode>,
    index: usize,
) -> Result<(), ErrorCode> {
    outcomes.as_ref().map_err(|&error| error)?[index]
}
