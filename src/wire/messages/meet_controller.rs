//! MeetController: how controllers with empty disks learn whether to found a quorum. It is Millrace's own.

use super::raft::Member;
use crate::wire::declare::api;
use crate::wire::{ErrorCode, Str};

api! {
    MeetController: MeetControllerRequest => MeetControllerResponse;
    versions 0..=0, flexible from 0;

    pub struct MeetControllerRequest {
        asker: Introduction,
    }

    pub struct MeetControllerResponse {
        /// Null from a node without the controller role.
        answerer: Option<Introduction>,
        error_code: ErrorCode [0.., tag 0],
    }

    pub struct Introduction {
        member: Member,
        cluster_id: Option<Str>,
        /// The voters or the bootstrap servers that it is configured with, in sorted order.
        listed: Vec<Str>,
        has_log: bool,
        has_partitions: bool,
    }
}
