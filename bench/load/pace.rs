//! Produce latency under an open loop.
//!
//! Each record has a moment when it is due, fixed in advance, and its latency runs from that moment to its
//! acknowledgement. A stall therefore counts against every record that it delays, sent or not.

use std::io;
use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use hdrhistogram::Histogram;

use crate::connection::Connection;
use crate::topics::Topics;
use crate::{Result, batch, produce};

#[derive(clap::Args)]
pub struct Pace {
    /// Records a second, each in a request of its own, to the partitions in turn.
    #[arg(long)]
    rate: NonZeroU32,
    /// Bytes in each value.
    #[arg(long)]
    size: usize,
}

struct Sample {
    due: Instant,
    latency: Duration,
}

impl Pace {
    pub fn run(&self, mut connection: Connection, topics: &Topics) -> Result<()> {
        let (began, began_unix) = (Instant::now(), SystemTime::now().duration_since(UNIX_EPOCH)?);
        let input = thread::spawn(|| io::read_to_string(io::stdin()));
        let (sent, unanswered) = mpsc::channel();
        let receiving = connection.duplicate()?;
        let receiver = thread::spawn(|| receive(receiving, unanswered));

        let value = batch::random_value(self.size);
        let mut last_due = None;
        for (number, partition) in (0..).zip(topics.each_partition().iter().cycle()) {
            let request = produce::request(partition, batch::build([number].into_iter(), &value));
            let due = began + Duration::from_secs(number) / self.rate.get();
            thread::sleep(due.saturating_duration_since(Instant::now()));
            if input.is_finished() {
                // Records that are already late still go out: they are the slowest samples.
                last_due.get_or_insert_with(Instant::now);
            }
            if last_due.is_some_and(|last| due > last) || sent.send(due).is_err() {
                break;
            }
            connection.send(&request)?;
        }
        drop(sent);

        let samples = receiver.join().expect("the receiver does not panic")?;
        for line in input.join().expect("reading does not panic")?.lines() {
            let (from, to) = line.split_once(' ').ok_or("expected lines of FROM TO")?;
            let instant = |unix: &str| -> Result<Instant> {
                Ok(began + Duration::try_from_secs_f64(unix.parse()?)?.saturating_sub(began_unix))
            };
            println!("{}", summary(&samples, instant(from)?..instant(to)?)?);
        }
        Ok(())
    }
}

fn receive(mut connection: Connection, unanswered: mpsc::Receiver<Instant>) -> Result<Vec<Sample>> {
    let answered = |due: Instant| {
        produce::acknowledgement(&mut connection)?;
        Ok(Sample { due, latency: due.elapsed() })
    };
    unanswered.into_iter().map(answered).collect()
}

fn summary(samples: &[Sample], window: Range<Instant>) -> Result<String> {
    let mut micros = Histogram::<u64>::new(3)?;
    for sample in samples.iter().filter(|sample| window.contains(&sample.due)) {
        micros.record(sample.latency.as_micros() as u64)?;
    }
    if micros.is_empty() {
        return Err("no record was due in one of the windows".into());
    }
    let [p50, p99, max] = [0.5, 0.99, 1.0].map(|quantile| micros.value_at_quantile(quantile) as f64 / 1000.0);
    Ok(format!(r#"{{"records": {}, "p50_ms": {p50}, "p99_ms": {p99}, "max_ms": {max}}}"#, micros.len()))
}
