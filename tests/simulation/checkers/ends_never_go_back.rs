//! A client that never returns to an older leader is never told a lower end offset than before.

use super::{History, Verdict, complaint};

pub fn check(history: &History) -> Verdict {
    for (partition, watched) in &history.watched_ends {
        let ends: Vec<_> = watched.iter().chain(history.ends.get(partition)).collect();
        if let Some([before, after]) = ends.array_windows().find(|[before, after]| after < before) {
            return Err(format!("the end of partition {partition} went from {before} to {after}"));
        }
    }
    Ok(())
}

#[test]
fn catches_a_new_leader_that_shows_an_old_high_watermark() {
    assert!(complaint(check, |history| history.watched_ends = [(0, vec![2, 1])].into()).contains("2 to 1"));
}

#[test]
fn catches_an_end_that_never_came_back() {
    assert!(complaint(check, |history| history.watched_ends = [(0, vec![4])].into()).contains("4 to 3"));
}
