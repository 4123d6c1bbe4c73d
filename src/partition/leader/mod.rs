//! What a leader knows of its followers, and what follows from it.

pub struct Leader {
    /// Where the log ended when this leader's epoch began.
    pub epoch_start: i64,
}
