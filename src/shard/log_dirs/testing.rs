//! A log manager on a test core, for its own tests and for those of later services.

use std::ops::Deref;
use std::rc::Rc;

use super::{AwaitRecovery, DeleteRecords, InstallLogDirs, LogDirChanged, LogManager, MovePartition};
use crate::metadata::Record;
use crate::shard::core::{FIRST_CORE, Sends};
use crate::shard::replicas::testing::TestReplicas;

pub struct TestLogDirs {
    pub log_dirs: Rc<LogManager>,
    test: TestReplicas,
}

impl Deref for TestLogDirs {
    type Target = TestReplicas;

    fn deref(&self) -> &TestReplicas {
        &self.test
    }
}

impl TestLogDirs {
    /// The directories are claimed and empty, and the periodic tasks are running.
    pub fn new(settings: &[(&str, &str)]) -> Self {
        let test = TestReplicas::new(settings);
        let mailbox = &test.mailbox;
        let log_dirs =
            LogManager::start(&test.core, &test.health, &test.cluster, &test.replicas, mailbox.clone());
        mailbox.route::<InstallLogDirs>(&log_dirs);
        mailbox.route::<AwaitRecovery>(&log_dirs);
        mailbox.route::<LogDirChanged>(&log_dirs);
        mailbox.route::<MovePartition>(&log_dirs);
        mailbox.route::<DeleteRecords>(&log_dirs);
        test.sim.block_on(log_dirs.claim_directories()).unwrap();
        test.sim.block_on(mailbox.ask(FIRST_CORE, AwaitRecovery)).unwrap();
        Self { log_dirs, test }
    }

    /// Applies the image that `records` lead to, and lets the log manager open and remove logs to match.
    pub fn publish(&self, records: impl IntoIterator<Item = Record>) {
        let changes = self.apply(records);
        self.log_dirs.remove_partitions(changes.removed);
        self.log_dirs.open_partitions(changes.added);
        self.settle();
    }
}
