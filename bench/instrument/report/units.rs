//! Numbers for people to read.

use crate::bench::load::Nanos;

/// With commas between the thousands.
pub fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// To three significant digits, or whole if it has more before the point.
pub fn rounded(number: f64) -> String {
    match number {
        99.95.. => grouped(number.round() as u64),
        9.995.. => format!("{number:.1}"),
        _ => format!("{number:.2}"),
    }
}

pub fn time(nanos: Nanos) -> String {
    match nanos {
        ..1000 => format!("{nanos} ns"),
        1000..999_500 => format!("{} µs", rounded(nanos as f64 / 1e3)),
        999_500..999_500_000 => format!("{} ms", rounded(nanos as f64 / 1e6)),
        _ => format!("{} s", rounded(nanos as f64 / 1e9)),
    }
}

pub fn time_or_dash(nanos: Option<Nanos>) -> String {
    nanos.map_or_else(|| "-".into(), time)
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count as u64), if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_keep_three_digits_across_their_units() {
        let shown = [999, 1000, 9_996, 99_960, 999_499, 999_500, 1_234_000_000_000].map(time);
        assert_eq!(shown, ["999 ns", "1.00 µs", "10.0 µs", "100 µs", "999 µs", "1.00 ms", "1,234 s"]);
        assert_eq!(grouped(1_002_003), "1,002,003");
    }
}
