//! A group fetches the offset that was last acknowledged, or a later one whose answer was lost.

use super::{Commit, History, Verdict, complaint};

pub fn check(history: &History) -> Verdict {
    for (group, commits) in &history.commits {
        let (mut oldest, mut newest) = (-1, -1);
        for commit in commits {
            match *commit {
                Commit::Sent(offset) => newest = offset,
                Commit::Acknowledged(offset) => oldest = offset,
                // What has been seen once is as good as acknowledged.
                Commit::Fetched(offset) if (oldest..=newest).contains(&offset) => oldest = offset,
                Commit::Fetched(offset) => {
                    return Err(format!("group {group} fetched {offset}, outside {oldest}..={newest}"));
                }
            }
        }
    }
    Ok(())
}

fn complaint_after(commits: &[Commit]) -> String {
    complaint(check, |history| history.commits.entry(0).or_default().extend(commits))
}

#[test]
fn catches_a_lost_commit() {
    assert!(complaint_after(&[Commit::Acknowledged(2), Commit::Fetched(1)]).contains("fetched 1"));
}

#[test]
fn catches_a_commit_that_was_seen_and_then_lost() {
    assert!(complaint_after(&[Commit::Fetched(2), Commit::Fetched(1)]).contains("fetched 1"));
}

#[test]
fn catches_an_invented_commit() {
    assert!(complaint_after(&[Commit::Fetched(3)]).contains("fetched 3"));
}
