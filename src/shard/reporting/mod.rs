//! What the broker says of itself: the metrics page, consumer lag, and what each log directory holds.
//!
//! It reads the other services and changes none. Its work runs in the background, and only when somebody asks.
//! Kafka has the same figures as JMX gauges, and in `ReplicaManager.describeLogDirs` (KIP-113).

mod dir_usage;
mod gauges;
mod lag;
mod metrics;
#[cfg(test)]
mod tests;

use std::rc::Rc;

pub use self::dir_usage::{DirUsage, LogUsage, MeasureLogs};
pub use self::lag::LagMeter;
pub use self::metrics::ReadMetrics;

use super::cluster::ClusterServices;
use super::coordinators::Coordinators;
use super::core::{Core, sends};
use super::fetcher::ReplicaFetcherManager;
use super::health::Health;
use super::log_dirs::LogManager;
use super::replicas::ReplicaManager;

sends!(ReportingSender: ReadMetrics, MeasureLogs);

/// It has no state of its own but the lag meter's.
pub struct Reporting {
    pub(super) core: Rc<Core>,
    pub(super) health: Rc<Health>,
    pub(super) cluster: Rc<ClusterServices>,
    pub(super) replicas: Rc<ReplicaManager>,
    pub(super) log_dirs: Rc<LogManager>,
    pub(super) fetcher: Rc<ReplicaFetcherManager>,
    pub(super) coordinators: Rc<Coordinators>,
    pub(super) lag: Rc<LagMeter>,
    pub(super) sender: Rc<dyn ReportingSender>,
}
