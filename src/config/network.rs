//! Sockets, and the sizes of requests and responses. Kafka's counterpart is `SocketServerConfigs`.

use std::time::Duration;

use super::declare::{int, long, settings};
use super::error::ConfigError;
use super::given::Given;

settings! {
    #[derive(Debug, Clone)]
    pub struct NetworkConfig {
        /// A socket's send buffer. -1 leaves it to the kernel, whose tuning beats Kafka's fixed 102400.
        pub socket_send_buffer_bytes: Option<usize> = int("socket.send.buffer.bytes", -1).default("-1").map(positive);
        /// A socket's receive buffer. -1 leaves it to the kernel, whose tuning beats Kafka's fixed 102400.
        pub socket_receive_buffer_bytes: Option<usize> =
            int("socket.receive.buffer.bytes", -1).default("-1").map(positive);
        /// A larger request closes its connection.
        pub socket_request_max_bytes: usize = int("socket.request.max.bytes", 1).default("104857600");
        /// The memory for requests that are read but not yet answered. -1 lets the broker choose.
        pub queued_max_request_bytes: Option<usize> = long("queued.max.request.bytes", -1).default("-1").map(positive);
        /// A connection that is silent for this long is closed. -1 is never.
        pub connections_max_idle: Option<Duration> = long("connections.max.idle.ms", -1).default("600000");
        /// The most record bytes in one fetch response, unless its first batch is larger.
        pub fetch_max_bytes: usize = int("fetch.max.bytes", 1024).default("57671680");
        /// How many fetch sessions the broker keeps.
        pub fetch_session_cache_slots: usize = int("max.incremental.fetch.session.cache.slots", 0).default("1000");
        /// The most partitions in one DescribeTopicPartitions response.
        pub max_request_partition_size_limit: usize = int("max.request.partition.size.limit", 1).default("2000");
    }
}

impl NetworkConfig {
    pub(super) fn check(&self, given: &Given) -> Result<(), ConfigError> {
        let min = self.socket_request_max_bytes;
        if self.queued_max_request_bytes.is_some_and(|bytes| bytes < min) {
            let problem = format!("it must be -1, or at least socket.request.max.bytes, which is {min}");
            return Err(given.error(Self::queued_max_request_bytes, problem));
        }
        Ok(())
    }
}

/// A size of 0 means the same as -1.
fn positive(bytes: Option<usize>) -> Option<usize> {
    bytes.filter(|&bytes| bytes > 0)
}
