//! Which seeds a test runs.

use std::fmt;
use std::num::NonZero;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::{env, thread};

use tracing::Level;
use tracing_subscriber::fmt::format::Writer;

use crate::runtime::sim::log_context;

const FEW: u64 = 3;
/// More failures than this would only be more of the same.
const MOST_FAILURES: usize = 20;

pub fn for_each_seed(test: impl Fn(u64) + Sync) {
    for_seeds(FEW, test);
}

/// Runs `test` with each seed, on all CPUs, and says how to repeat a failure.
pub fn for_seeds(default_count: u64, test: impl Fn(u64) + Sync) {
    let seeds = seeds(default_count);
    if seeds.end - seeds.start == 1 {
        return with_logs(|| test(seeds.start));
    }
    let (seeds, failed) = (Mutex::new(seeds), Mutex::new(Vec::new()));
    let next = || seeds.lock().unwrap().next().filter(|_| failed.lock().unwrap().len() < MOST_FAILURES);
    let work = || {
        while let Some(seed) = next() {
            if catch_unwind(AssertUnwindSafe(|| test(seed))).is_err() {
                eprintln!("that was seed {seed}");
                failed.lock().unwrap().push(seed);
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(work);
        }
    });
    let failed = failed.into_inner().unwrap();
    assert!(
        failed.is_empty(),
        "seeds {failed:?} failed; MILLRACE_SIM_SEED=N repeats one, with the nodes' logs"
    );
}

fn with_logs(test: impl FnOnce()) {
    let stamp: fn(&mut Writer<'_>) -> fmt::Result = |line| {
        let (time, host) = log_context().unwrap_or_default();
        write!(line, "{:9.4} {:7}", time.as_secs_f64(), host.unwrap_or_default().as_str())
    };
    let logs = tracing_subscriber::fmt().with_timer(stamp).with_target(false).with_max_level(Level::DEBUG);
    tracing::subscriber::with_default(logs.with_test_writer().finish(), test);
}

fn seeds(default_count: u64) -> Range<u64> {
    let (first, count) = (number("MILLRACE_SIM_SEED"), number("MILLRACE_SIM_SEEDS"));
    let count = count.unwrap_or(if first.is_some() { 1 } else { default_count });
    let first = first.unwrap_or(0);
    first..first + count
}

fn number(variable: &str) -> Option<u64> {
    let text = env::var(variable).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{variable} must be a whole number, not {text:?}")))
}
