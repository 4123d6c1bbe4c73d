//! Where the replicas' logs end, as far as an election needs to know (KIP-966's unclean recovery).

use super::BrokerId;
use crate::wire::messages::report_log_ends::LogEnd;
use crate::wire::structs;

structs! {
    flexible from 0;

    /// The log end of a replica that is absent, or whose partition has no leader.
    pub struct ReplicaEnd {
        broker: BrokerId,
        /// Its broker is fenced or in controlled shutdown, or the replica is offline. No leader sends it
        /// records meanwhile, so `end` is an upper bound on what it holds.
        is_absent: bool,
        /// `None` asks for a report: from the leader if the replica is absent, and otherwise from the replica
        /// itself.
        end: Option<LogEnd>,
    }
}
