//! A registered broker. The image holds it as the log does.

use crate::wire::{Str, Uuid, structs};

pub type BrokerId = i32;

structs! {
    flexible from 0;

    pub struct Broker {
        id: BrokerId,
        /// The index of its registration in the log, which tells its lives apart.
        epoch: i64,
        /// Drawn by the process, so that a registration sent twice starts one life.
        incarnation: Uuid,
        /// The ids of its log directories.
        disks: Vec<Uuid>,
        /// Whether this life began without a disk that the one before had.
        has_lost_disks: bool,
        rack: Option<Str>,
        endpoints: Vec<Endpoint>,
        /// Not known to be serving, and hidden from clients.
        is_fenced: bool,
        /// It has given up its partitions for the rest of this life.
        is_stopping: bool,
        /// The index of the entry in which it did.
        stop_index: i64,
        max_metadata_version: i16,
        /// What its own file makes of the setting.
        min_insync_replicas: i32 = 1,
        /// Whether its release says where its logs end when asked. An unclean election waits for no other.
        reports_log_ends: bool [0.., tag 0],
    }

    /// The address that clients of one listener are told to use.
    pub struct Endpoint {
        listener: Str,
        host: Str,
        port: u16,
    }
}

impl Broker {
    /// Whether it may lead, and be in sync.
    pub fn is_usable(&self) -> bool {
        !self.is_fenced && !self.is_stopping
    }

    pub fn endpoint(&self, listener: &str) -> Option<&Endpoint> {
        self.endpoints.iter().find(|endpoint| endpoint.listener == listener)
    }
}
