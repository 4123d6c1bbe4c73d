//! Finds the log directories that do not respond, so that a broker can start without them and serve the others.

use std::io;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::rc::Rc;

use tracing::warn;

use crate::config::BrokerConfig;
use crate::runtime::{Runtime, Work};

/// A directory gets twice the session timeout, in steps, so that a pause of the whole process counts as one.
const STEPS: u32 = 20;

/// Of `dirs`, each given with its number, those that do not respond in time and that a start can do without.
pub(super) async fn find_frozen<'a>(
    runtime: &Rc<dyn Runtime>,
    config: &BrokerConfig,
    dirs: impl Iterator<Item = (usize, &'a Path)>,
) -> Vec<PathBuf> {
    let dispensable = dirs.filter(|(_, path)| config.log_dirs.len() > 1 && *path != config.metadata_log_dir);
    let probes: Vec<_> = dispensable.map(|(number, path)| (path, probe(runtime, number, path))).collect();
    let step = config.membership.session_timeout * 2 / STEPS;
    let mut steps_left = STEPS;
    let mut frozen = Vec::new();
    for (path, probe) in probes {
        let mut probe = pin!(probe);
        while runtime.before(runtime.now() + step, &mut probe).await.is_none() {
            steps_left = steps_left.saturating_sub(1);
            if steps_left == STEPS - 2 {
                warn!(directory = ?path, "the start is waiting for a log directory that does not answer");
            }
            if steps_left == 0 {
                frozen.push(path.into());
                break;
            }
        }
    }
    frozen
}

fn probe(runtime: &Rc<dyn Runtime>, number: usize, path: &Path) -> impl Future<Output = ()> + use<> {
    let disk = runtime.disk();
    let path = path.to_owned();
    runtime.offload(Work::Append(number), move || {
        disk.wait_until_unfrozen(&path);
        // An error counts as a response. It is reported when the directory is opened.
        let _: io::Result<_> = disk.space(&path);
    })
}
