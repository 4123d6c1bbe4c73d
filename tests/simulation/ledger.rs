//! The part of a history that is about transactions.

#[derive(Debug, Default)]
pub struct Ledger {
    /// Every transaction, in the order that they began. Its place here is its number.
    pub attempts: Vec<Attempt>,
    pub readings: Vec<Reading>,
}

#[derive(Debug, Clone)]
pub struct Attempt {
    /// Where it has tried to write, and under which key.
    pub writes: Vec<(Place, u8)>,
    pub outcome: Outcome,
    /// Not so in the old protocol, where a late EndTxn or marker can end the next transaction.
    pub is_atomic: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    /// A partition that keeps everything.
    Journal(i32),
    /// A compacted partition. Each transactional id has keys of its own.
    Balances,
    /// Committed offsets. Each transaction has a group of its own, so that none hides another's.
    Offsets,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// Its producer did not ask to commit it, or only once it had been fenced.
    Aborted,
    Unknown,
    Committed,
}

/// What one reader of committed data found in one place.
#[derive(Debug, Clone)]
pub struct Reading {
    pub reader: String,
    pub place: Place,
    pub found: Vec<Found>,
    /// How many offsets or groups it could not get to, once the faults and the writers had stopped.
    pub left: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Found {
    pub transaction: usize,
    pub key: u8,
}

impl Ledger {
    /// What `reading` has of the transactions that promise to be atomic.
    pub fn judged<'a>(&'a self, reading: &'a Reading) -> impl Iterator<Item = Found> + 'a {
        reading.found.iter().copied().filter(|found| self.attempts[found.transaction].is_atomic)
    }

    /// One that keeps every invariant, for the checkers' own tests to spoil. Each place has one reading.
    pub fn sound() -> Self {
        let places = [Place::Journal(0), Place::Balances, Place::Offsets];
        let attempt = |outcome| Attempt { writes: places.map(|it| (it, 0)).into(), outcome, is_atomic: true };
        let reading = |place| {
            let committed = if place == Place::Balances { 1..2 } else { 0..2 };
            let found = committed.map(|transaction| Found { transaction, key: 0 }).collect();
            Reading { reader: "a reader".into(), place, found, left: 0 }
        };
        let outcomes = [Outcome::Committed, Outcome::Unknown, Outcome::Aborted, Outcome::Unknown];
        Self { attempts: outcomes.map(attempt).into(), readings: places.map(reading).into() }
    }
}
