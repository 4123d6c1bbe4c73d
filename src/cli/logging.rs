//! Sends `tracing`'s lines to standard error from a thread of their own, so that a slow terminal or a
//! full pipe never blocks a core.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::Duration;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// How many lines may wait. Further ones are counted, not kept.
const BACKLOG: usize = 4096;
const LAST_LINES_WAIT: Duration = Duration::from_secs(2);

enum LogMessage {
    Line(Vec<u8>),
    Flush(SyncSender<()>),
}

struct LogQueue {
    entries: SyncSender<LogMessage>,
    dropped: Arc<AtomicUsize>,
}

/// Dropping it waits for the lines that are queued.
pub struct Logging(SyncSender<LogMessage>);

pub fn start(level: Level) -> io::Result<Logging> {
    let (entries, queued) = mpsc::sync_channel(BACKLOG);
    let queue = LogQueue { entries: entries.clone(), dropped: Arc::default() };
    let dropped = queue.dropped.clone();
    thread::Builder::new().name("logger".into()).spawn(move || print(&queued, &dropped))?;
    let targets = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level).with_default(Level::ERROR);
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(Arc::new(queue));
    tracing_subscriber::registry().with(targets).with(lines).try_init().map_err(io::Error::other)?;
    Ok(Logging(entries))
}

fn print(queued: &Receiver<LogMessage>, dropped: &AtomicUsize) {
    for entry in queued {
        match entry {
            // With nowhere to write, there is nowhere to complain either.
            LogMessage::Line(line) => drop(io::stderr().write_all(&line)),
            LogMessage::Flush(done) => drop(done),
        }
        let lost = dropped.swap(0, Ordering::Relaxed);
        if lost > 0 {
            let _ =
                writeln!(io::stderr(), "{lost} log lines were dropped, because standard error is too slow");
        }
    }
}

/// The formatter writes each line whole.
impl Write for &LogQueue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.entries.try_send(LogMessage::Line(line.to_vec())).is_err() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Logging {
    fn drop(&mut self) {
        let (done, flushed) = mpsc::sync_channel(0);
        if self.0.try_send(LogMessage::Flush(done)).is_ok() {
            let _ = flushed.recv_timeout(LAST_LINES_WAIT);
        }
    }
}
