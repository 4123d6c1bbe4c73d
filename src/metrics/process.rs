//! The series that the kernel keeps for the process. One that cannot be read is left out.

use std::{fmt, fs};

use super::page::PageWriter;

/// Blocks.
#[rustfmt::skip]
pub fn encode(page: &mut PageWriter<'_>) -> fmt::Result {
    let open = fs::read_dir("/proc/self/fd").ok().map(|entries| entries.count() as u64);
    let series = [
        ("process_open_fds", "Open files and sockets.", open),
        ("process_max_fds", "The limit on those.", number("limits", "Max open files")),
        ("process_resident_memory_bytes", "Resident memory.", number("status", "VmRSS:").map(|kib| kib << 10)),
        ("kafka_server_kafkaserver_linux_disk_read_bytes", "Bytes read from disks since the start.", number("io", "read_bytes:")),
        ("kafka_server_kafkaserver_linux_disk_write_bytes", "Bytes written for disks since the start.", number("io", "write_bytes:")),
    ];
    series.into_iter().try_for_each(|(name, help, value)| value.map_or(Ok(()), |value| page.single(name, help, value)))
}

fn number(file: &str, line_start: &str) -> Option<u64> {
    let text = fs::read_to_string(format!("/proc/self/{file}")).ok()?;
    text.lines().find_map(|line| line.strip_prefix(line_start))?.split_whitespace().next()?.parse().ok()
}
