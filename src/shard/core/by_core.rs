//! Sorts a request's parts by owner, so that each core gets one message however many parts it has.

use smallvec::SmallVec;

use crate::runtime::CoreId;

type Groups<T> = SmallVec<[(CoreId, Vec<T>); 4]>;

/// Each core's items, in the order that they were added.
pub struct ByCore<T>(Groups<T>);

impl<T> Default for ByCore<T> {
    fn default() -> Self {
        Self(Groups::new())
    }
}

impl<T> ByCore<T> {
    pub fn push(&mut self, core: CoreId, item: T) {
        match self.0.iter_mut().find(|(group, _)| *group == core) {
            Some((_, items)) => items.push(item),
            None => self.0.push((core, vec![item])),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn cores(&self) -> impl Iterator<Item = CoreId> {
        self.0.iter().map(|&(core, _)| core)
    }

    /// Puts `core` last, so that the others are already at work while it does its own part.
    pub fn ending_with(mut self, core: CoreId) -> Self {
        self.0.sort_by_key(|(group, _)| *group == core);
        self
    }
}

impl<T> FromIterator<(CoreId, T)> for ByCore<T> {
    fn from_iter<I: IntoIterator<Item = (CoreId, T)>>(items: I) -> Self {
        let mut groups = Self::default();
        items.into_iter().for_each(|(core, item)| groups.push(core, item));
        groups
    }
}

impl<T> IntoIterator for ByCore<T> {
    type Item = (CoreId, Vec<T>);
    type IntoIter = <Groups<T> as IntoIterator>::IntoIter;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
