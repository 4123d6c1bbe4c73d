//! Which of a log's batches this process wrote so lately that they have had no time to rot.

/// A batch is young for between one and two of these.
const PERIOD_MS: u64 = 5 * 60_000;

/// The first append of each of the last two periods that had any.
#[derive(Default)]
pub(super) struct Young([Option<Append>; 2]);

#[derive(Clone, Copy)]
struct Append {
    offset: i64,
    at_ms: i64,
}

impl Young {
    pub fn note_append(&mut self, offset: i64, now_ms: i64) {
        if self.0[1].is_none_or(|last| now_ms.abs_diff(last.at_ms) >= PERIOD_MS) {
            self.0 = [self.0[1], Some(Append { offset, at_ms: now_ms })];
        }
    }

    pub fn contains(&self, offset: i64, now_ms: i64) -> bool {
        let is_lately = |append: &Append| now_ms.abs_diff(append.at_ms) < 2 * PERIOD_MS;
        self.0.iter().flatten().any(|append| append.offset <= offset && is_lately(append))
    }
}

#[test]
fn a_batch_is_young_for_one_period_at_least_and_two_at_most() {
    let mut young = Young::default();
    assert!(!young.contains(0, 0));
    for minute in 10..40 {
        young.note_append(minute, minute * 60_000);
        let is_young = |offset| young.contains(offset, minute * 60_000);
        assert!(is_young((minute - 5).max(10)) && !is_young(minute - 10) && !is_young(9), "{minute}");
    }
    assert!(!young.contains(39, 50 * 60_000));
}
