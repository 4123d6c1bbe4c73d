//! One core's writes to one log directory's journal: the file that it is filling, and the next.

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::info;

use crate::log::{JournalBlock, JournalFile, JournalLimits, LogDir, is_out_of_space};
use crate::runtime::{AlignedBuffer, DurableWrite, LocalFuture, Work};
use crate::shard::core::Core;
use crate::shard::health::{DiskCall, Health};

/// How long syncs wait for a file, before they bypass the journal until it comes.
const FILE_WAIT: Duration = Duration::from_millis(50);
/// How long they bypass it after no file could be had.
const RETRY_DELAY: Duration = Duration::from_secs(1);

pub(super) struct JournalWriter {
    core: Rc<Core>,
    health: Rc<Health>,
    dir: Arc<LogDir>,
    limits: JournalLimits,
    buffer: AlignedBuffer,
    file: Option<JournalFile>,
    next: NextFile,
    has_logged_failure: bool,
}

enum NextFile {
    /// None has been asked for, and none is before this time.
    Due(Instant),
    /// The deadline is set when syncs begin to wait.
    Coming(LocalFuture<io::Result<JournalFile>>, Option<Instant>),
}

impl JournalWriter {
    pub async fn new(core: Rc<Core>, health: Rc<Health>, dir: Arc<LogDir>, limits: JournalLimits) -> Self {
        let buffer = core
            .runtime
            .offload(Work::Journal(dir.number()), move || AlignedBuffer::zeroed(limits.file_bytes));
        let buffer = health.monitor(dir.number(), DiskCall::Sync, buffer).await;
        let next = NextFile::Due(core.runtime.now());
        Self { core, health, dir, limits, buffer, file: None, next, has_logged_failure: false }
    }

    /// `None` if there is no file to write it to.
    pub async fn begin_block(&mut self) -> Option<JournalBlock<'_>> {
        if self.file.is_none() {
            self.file = self.next_file().await;
        }
        Some(JournalBlock::new(self.file.as_mut()?, &mut self.buffer))
    }

    /// A failure is final for the whole directory, unless it is for lack of space, as where files are copied on write.
    pub async fn write(&mut self, write: DurableWrite) -> io::Result<()> {
        let (runtime, number) = (&self.core.runtime, self.dir.number());
        self.core.metrics.counts.journal_writes.increment();
        self.core.metrics.counts.journal_bytes.add(write.len);
        // Even to start a write can wait for the file system.
        let written = match self.dir.is_slow() {
            true => Box::pin(runtime.offload(Work::Journal(number), move || write.run())),
            false => runtime.write_durably(write, Work::Journal(number)),
        };
        let outcome;
        (outcome, self.buffer) = self.health.monitor(number, DiskCall::Sync, written).await;
        if let Err(error) = &outcome {
            if is_out_of_space(error) {
                self.dir.mark_full()
            } else {
                self.dir.fail(error)
            }
            self.return_file();
        }
        outcome
    }

    /// The next block goes to another file.
    pub fn return_file(&mut self) {
        let (dir, limits) = (self.dir.clone(), self.limits);
        if let Some(file) = self.file.take() {
            // A failed sync fails the directory, and after any other failure the next file's return tries again.
            let job = move || drop(dir.return_journal_file(file, limits));
            drop(self.core.runtime.offload(Work::Flush(self.dir.number()), job));
        }
    }

    async fn next_file(&mut self) -> Option<JournalFile> {
        let runtime = self.core.runtime.clone();
        if matches!(self.next, NextFile::Due(due) if due <= runtime.now()) {
            self.ask_for_file();
        }
        let NextFile::Coming(coming, deadline) = &mut self.next else { return None };
        match runtime.before(*deadline.get_or_insert(runtime.now() + FILE_WAIT), coming).await? {
            Ok(file) => {
                self.ask_for_file();
                self.has_logged_failure = false;
                Some(file)
            }
            Err(error) => {
                if self.dir.check().is_ok() && !std::mem::replace(&mut self.has_logged_failure, true) {
                    info!(directory = ?self.dir.path(), "cannot use the journal, so each partition is synced by itself: {error}");
                }
                self.next = NextFile::Due(runtime.now() + RETRY_DELAY);
                None
            }
        }
    }

    fn ask_for_file(&mut self) {
        let (dir, limits, random) = (self.dir.clone(), self.limits, self.core.runtime.random());
        let job = move || dir.take_journal_file(limits, random);
        self.next = NextFile::Coming(
            Box::pin(self.core.runtime.offload(Work::Journal(self.dir.number()), job)),
            None,
        );
    }
}
