//! Requests of which only some items are allowed.

use crate::types::ErrorCode;

/// The places of the items that were taken out of a list, in order, and why.
#[must_use]
pub struct Denials(Vec<(usize, ErrorCode)>);

impl Denials {
    /// Leaves in `items` those that pass. It allocates nothing if all do.
    pub fn sift<T>(items: &mut Vec<T>, check: impl Fn(&T) -> Result<(), ErrorCode>) -> Self {
        let (mut denials, mut places) = (Vec::new(), 0..);
        items.retain(|item| {
            let denial = places.next().zip(check(item).err());
            denials.extend(denial);
            denial.is_none()
        });
        Self(denials)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// An outcome for each item of the whole list, from those of the items that were left.
    pub fn among<T, E: From<ErrorCode>>(self, outcomes: Vec<Result<T, E>>) -> Vec<Result<T, E>> {
        if self.is_empty() {
            return outcomes;
        }
        let (mut outcomes, mut all) = (outcomes.into_iter(), Vec::new());
        for (place, code) in self.0 {
            all.extend(outcomes.by_ref().take(place - all.len()));
            all.push(Err(code.into()));
        }
        all.extend(outcomes);
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_outcome_returns_to_its_place() {
        let check = |item: &u8| match item % 2 {
            0 => Ok(()),
            _ => Err(ErrorCode::TopicAuthorizationFailed),
        };
        for list in [&[][..], &[2, 4], &[1, 3], &[1, 2, 4, 5, 7, 8]] {
            let mut items = list.to_vec();
            let denials = Denials::sift(&mut items, check);
            let want = Vec::from_iter(list.iter().map(|item| check(item).map(|()| *item)));
            assert_eq!(denials.among(items.into_iter().map(Ok).collect()), want);
        }
    }
}
