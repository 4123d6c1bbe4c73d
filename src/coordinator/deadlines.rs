//! At most one deadline for each name, kept in order of time. Kafka's counterpart is `CoordinatorTimer`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use crate::wire::Str;

#[derive(Debug, Default)]
pub struct Deadlines {
    by_name: BTreeMap<Str, Instant>,
    by_time: BTreeSet<(Instant, Str)>,
}

impl Deadlines {
    pub fn set(&mut self, name: &Str, deadline: Instant) {
        match self.by_name.insert(name.clone(), deadline) {
            Some(old) if old == deadline => return,
            Some(old) => _ = self.by_time.remove(&(old, name.clone())),
            None => {}
        }
        self.by_time.insert((deadline, name.clone()));
        debug_assert_eq!(self.by_name.len(), self.by_time.len(), "a name has two deadlines");
    }

    pub fn set_if_absent(&mut self, name: &Str, deadline: Instant) {
        if !self.by_name.contains_key(name) {
            self.set(name, deadline);
        }
    }

    pub fn reset(&mut self, name: &Str, deadline: Option<Instant>) {
        match deadline {
            Some(deadline) => self.set(name, deadline),
            None => self.cancel(name),
        }
    }

    pub fn cancel(&mut self, name: &str) {
        if let Some((name, deadline)) = self.by_name.remove_entry(name) {
            self.by_time.remove(&(deadline, name));
        }
    }

    pub fn first(&self) -> Option<Instant> {
        self.by_time.first().map(|(deadline, _)| *deadline)
    }

    /// Removes the name with the earliest deadline, if that has come.
    pub fn pop_due(&mut self, now: Instant) -> Option<Str> {
        self.first().filter(|deadline| *deadline <= now)?;
        let (_, name) = self.by_time.pop_first()?;
        self.by_name.remove(&name);
        Some(name)
    }
}
