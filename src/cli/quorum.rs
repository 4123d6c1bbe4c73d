//! `millrace quorum`: recovers a stopped controller's metadata log after the quorum has lost its majority.

use std::error::Error;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Write, stdout};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::config::BrokerConfig;
use crate::controller;
use crate::quorum::{self, Member, MetadataLog, MetadataLogFile};
use crate::runtime::{Disk, FileLock, OsDisk};

const CONSEQUENCES: &str = "\
What the lost voters committed after that entry is lost: topics, partitions and settings made or changed
since, and changes of in-sync replicas. A replica that had fallen behind may therefore be elected, and
records that only the others had are then no longer served. Their brokers set them aside.

Before this node is started:
  1. Stop every broker. Restarted, each sets aside the records of topics that are no longer known.
  2. On each other controller, remove __cluster_metadata-0. Two that kept theirs could form a second quorum.
Then start them all, and add the controllers back with `kafka-metadata-quorum add-controller`.";

/// Works on a stopped controller's metadata log.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Makes this controller the only voter, after a majority is lost for good. Recent changes may be lost
    Recover(Recover),
}

#[derive(clap::Args)]
pub struct Recover {
    /// The controller's server.properties
    file: PathBuf,
    /// Sets a property, over the file and the KAFKA_* variables
    #[arg(long = "override", value_name = "KEY=VALUE")]
    overrides: Vec<String>,
    /// Only says how far this log goes. Of several survivors, recover the one with the latest term, then entry
    #[arg(long)]
    dry_run: bool,
}

pub fn run(Command::Recover(arguments): &Command) -> Result<ExitCode, Box<dyn Error>> {
    let config = BrokerConfig::load(Some(&arguments.file), &arguments.overrides)?;
    let (disk, root): (Arc<dyn Disk>, _) = (Arc::new(OsDisk::new()), &config.metadata_log_dir);
    let now_ms = SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis() as i64;
    let _lock = lock(&*disk, root)?;
    let (mut store, history) =
        MetadataLogFile::open(disk.clone(), root, now_ms)?.ok_or_else(|| no_log(root))?;
    let (recovered, image) = controller::recover(&history, RandomState::new().hash_one(now_ms))?;

    writeln!(stdout(), "Cluster {}, with {} topics.", image.cluster_id(), image.topics().count())?;
    describe(&history)?;
    if arguments.dry_run {
        writeln!(stdout(), "Nothing was changed.")?;
        return Ok(ExitCode::SUCCESS);
    }
    let path = root.join(quorum::DIRECTORY).join(quorum::FILE_NAME);
    let copy = path.with_added_extension(format!("before-recovery-{}", recovered.origin().recoveries));
    disk.replace(&copy, &disk.read(&path)?).map_err(|error| format!("cannot write {copy:?}: {error}"))?;
    store.replace(&recovered, now_ms)?;
    writeln!(stdout(), "{} is now the only voter. The old log is kept as {copy:?}.", voters(&recovered))?;
    writeln!(stdout(), "\n{CONSEQUENCES}")?;
    Ok(ExitCode::SUCCESS)
}

fn lock(disk: &dyn Disk, root: &Path) -> Result<FileLock, String> {
    disk.lock(&root.join(".lock")).map_err(|error| match error.kind() {
        ErrorKind::WouldBlock => format!("{root:?} is in use by a running node; stop it first"),
        ErrorKind::NotFound => no_log(root),
        _ => format!("cannot lock {root:?}: {error}"),
    })
}

fn no_log(root: &Path) -> String {
    format!("{root:?} has no metadata log; only a controller's can be recovered")
}

fn describe(history: &MetadataLog) -> io::Result<()> {
    let (index, term) = history.end();
    writeln!(stdout(), "The voters are {}.", voters(history))?;
    writeln!(stdout(), "This log ends in term {term}, at entry {index}.")
}

fn voters(history: &MetadataLog) -> String {
    history.members().voters.iter().map(Member::to_string).collect::<Vec<_>>().join(",")
}
