//! When each record is due. It depends on the rate alone, so no stall can move it.

use super::Nanos;

const SECOND: u128 = 1_000_000_000;

/// When the record of this number, among those of all producers, is due.
pub fn due_at(record: u64, rate: u64) -> Nanos {
    (u128::from(record) * SECOND / u128::from(rate)) as Nanos
}

/// How many records are due before `time`.
pub fn due_before(time: Nanos, rate: u64) -> u64 {
    (u128::from(time) * u128::from(rate)).div_ceil(SECOND) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn the_count_and_the_times_agree(time in 1..u64::MAX >> 12, rate in 1..=1_000_000_000u64) {
            let count = due_before(time, rate);
            assert!(due_at(count - 1, rate) < time);
            assert!(due_at(count, rate) >= time);
        }
    }
}
