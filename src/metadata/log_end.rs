//! How far the replicas' logs reach, as far as an election needs to know (KIP-966's unclean recovery).

use super::BrokerId;
use crate::wire::messages::report_log_ends::LogEnd;
use crate::wire::structs;

structs! {
    flexible from 0;

    /// What is known of a replica that is absent, or whose partition has no leader.
    pub struct ReplicaEnd {
        broker: BrokerId,
        /// Its broker is fenced or stopping, or it is offline. No leader sends it records meanwhile, so
        /// the end is a bound on what it holds.
        is_absent: bool,
        /// `None` is a question: to the leader about an absent replica, and to any other about itself.
        end: Option<LogEnd>,
    }
}
