//! A multiset, for counts that spare a request from looking at every member.

use std::collections::BTreeMap;

/// How many members have each value.
#[derive(Debug, Default, PartialEq)]
pub struct Multiset<T>(BTreeMap<T, usize>);

impl<T: Ord + Clone> Multiset<T> {
    pub fn count(&self, value: &T) -> usize {
        self.0.get(value).copied().unwrap_or(0)
    }

    pub fn values(&self) -> impl ExactSizeIterator<Item = &T> {
        self.0.keys()
    }

    pub fn adjust<'a>(&mut self, values: impl IntoIterator<Item = &'a T>, by: isize)
    where
        T: 'a,
    {
        for value in values {
            let count = self.0.entry(value.clone()).or_default();
            debug_assert!(
                count.checked_add_signed(by).is_some(),
                "a value was removed that had not been counted"
            );
            *count = count.saturating_add_signed(by);
            if *count == 0 {
                self.0.remove(value);
            }
        }
    }
}
