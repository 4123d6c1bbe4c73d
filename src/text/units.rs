//! Numbers for people to read.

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

pub fn time(nanos: u64) -> String {
    match nanos {
        ..1000 => format!("{nanos} ns"),
        1000..999_500 => format!("{} µs", rounded(nanos as f64 / 1e3)),
        999_500..999_500_000 => format!("{} ms", rounded(nanos as f64 / 1e6)),
        _ => format!("{} s", rounded(nanos as f64 / 1e9)),
    }
}

pub fn time_or_dash(nanos: Option<u64>) -> String {
    nanos.map_or_else(|| "-".into(), time)
}

/// In powers of a thousand.
pub fn size(bytes: u64) -> String {
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    match units.into_iter().find(|(unit, _)| bytes as f64 >= unit * 0.9995) {
        Some((unit, name)) => format!("{} {name}", rounded(bytes as f64 / unit)),
        None => format!("{bytes} B"),
    }
}

/// In its two largest units.
pub fn span(seconds: u64) -> String {
    match seconds {
        ..60 => format!("{seconds} s"),
        60..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        3600..86_400 => format!("{} h {} min", seconds / 3600, seconds % 3600 / 60),
        _ => format!("{} d {} h", seconds / 86_400, seconds % 86_400 / 3600),
    }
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
        assert_eq!([999, 1000, 999_600, 52_428_800].map(size), ["999 B", "1.00 kB", "1.00 MB", "52.4 MB"]);
        assert_eq!([59, 61, 3720, 90_000].map(span), ["59 s", "1 min 1 s", "1 h 2 min", "1 d 1 h"]);
    }
}
