//! A registered broker, as both the metadata log and the image hold it. Kafka's counterpart is
//! `BrokerRegistration` (KIP-631).

use crate::wire::{Str, Uuid, structs};

pub type BrokerId = i32;

structs! {
    flexible from 0;

    pub struct Broker {
        id: BrokerId,
        /// The broker epoch: the index of this registration in the metadata log.
        epoch: i64,
        /// Chosen at random by the process, so that a registration that is sent twice gets one broker epoch.
        incarnation: Uuid,
        /// The ids of its log directories.
        disks: Vec<Uuid>,
        /// Whether this incarnation registered without a log directory that the previous one had.
        has_lost_disks: bool,
        rack: Option<Str>,
        endpoints: Vec<Endpoint>,
        /// Not known to be serving, and hidden from clients.
        is_fenced: bool,
        /// In controlled shutdown: the broker has given up its partitions until it registers again.
        is_stopping: bool,
        /// The index of the log entry that began its controlled shutdown.
        stop_index: i64,
        max_metadata_version: i16,
        /// `min.insync.replicas` in the broker's static configuration.
        min_insync_replicas: i32 = 1,
        /// Whether its release supports ReportLogEnds. An unclean election waits only for brokers that do.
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
    /// Whether the broker may lead partitions and be in ISRs. Kafka calls such a broker active.
    pub fn is_usable(&self) -> bool {
        !self.is_fenced && !self.is_stopping
    }

    pub fn endpoint(&self, listener: &str) -> Option<&Endpoint> {
        self.endpoints.iter().find(|endpoint| endpoint.listener == listener)
    }
}
