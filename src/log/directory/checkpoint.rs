//! The format of checkpoint files: a version, a count, and that many lines. Kafka's counterpart is
//! `CheckpointFile`.

use std::collections::BTreeMap;

use crate::log::PartitionName;

pub fn render(lines: impl Iterator<Item = String>) -> Vec<u8> {
    let lines: Vec<_> = lines.map(|line| line + "\n").collect();
    format!("0\n{}\n{}", lines.len(), lines.concat()).into_bytes()
}

/// `None` unless the file is whole and `entry` understands every line.
pub fn parse<T>(file: &[u8], entry: impl Fn(&str) -> Option<T>) -> Option<Vec<T>> {
    let mut lines = str::from_utf8(file).ok()?.strip_prefix("0\n")?.strip_suffix('\n')?.split('\n');
    let count: usize = lines.next()?.parse().ok()?;
    lines.map(entry).collect::<Option<Vec<_>>>().filter(|entries| entries.len() == count)
}

/// A file with an offset for each partition. Partitions at offset zero are left out.
pub fn render_offsets<'a>(offsets: impl Iterator<Item = (&'a PartitionName, i64)>) -> Vec<u8> {
    let nonzero = offsets.filter(|&(_, offset)| offset > 0);
    render(nonzero.map(|(name, offset)| format!("{} {} {offset}", name.topic, name.index)))
}

pub fn parse_offsets(file: &[u8]) -> Option<BTreeMap<PartitionName, i64>> {
    let entries = parse(file, |line| {
        let (topic, numbers) = line.split_once(' ')?;
        let (index, offset) = numbers.split_once(' ')?;
        Some((PartitionName { topic: topic.into(), index: index.parse().ok()? }, parse_offset(offset)?))
    });
    entries.map(BTreeMap::from_iter)
}

/// The bound leaves room to add any offset that an index can hold.
pub fn parse_offset(text: &str) -> Option<i64> {
    text.parse().ok().filter(|offset| (0..i64::MAX / 2).contains(offset))
}
