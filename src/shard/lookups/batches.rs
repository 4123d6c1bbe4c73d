//! Reads a partition's batches into memory, for a coordinator that loads its state.

use bytes::Bytes;

use super::LogLookups;
use crate::metadata::PartitionId;
use crate::partition::{FetchData, ReadResult, ReplicaRead};
use crate::shard::replicas::{disk_of, read_failed};
use crate::wire::ErrorCode;
use crate::wire::batch::batches;

impl LogLookups {
    /// Whole committed batches of a partition on this core, from `offset` or else the start of the log:
    /// about `max_bytes` of them, and none only at the end. Coordinators load their state with it.
    ///
    /// While another replica is in sync, any corruption is an error, so that this replica gives up leadership.
    /// A hole in the log is an error for as long as the partition has other replicas.
    pub async fn read_batches(
        &self,
        id: PartitionId,
        offset: i64,
        max_bytes: usize,
    ) -> Result<Bytes, ErrorCode> {
        let partition = self.replicas.get_opened(id).await?;
        let node_id = self.core.config.node_id;
        let has_successor =
            self.core.borrow_image().partition(id).is_some_and(|state| state.has_other_in_sync(node_id));
        let (read, disk) = partition.with_replica(|replica| {
            let offset = offset.max(replica.offsets().log_start);
            let read = if has_successor {
                replica.read_checked(offset, max_bytes)
            } else {
                replica.read_unchecked(offset, max_bytes, self.core.runtime.unix_ms())
            };
            (read, disk_of(replica))
        })?;
        let job = move || match read {
            ReplicaRead::Done(result) => Ok(load(result)),
            ReplicaRead::Cold(read) => read.run().map(load),
        };
        let loaded = self.core.runtime.offload(disk, job).await;
        loaded.map_err(|error| self.replicas.lookup_failed(id, &error))?
    }
}

/// Copies the whole batches of a read into memory. Blocks.
fn load(result: ReadResult) -> Result<Bytes, ErrorCode> {
    let region = match result {
        ReadResult::Read(FetchData { records: Some(records), .. }) => records.region,
        ReadResult::OutOfRange(_) => return Err(ErrorCode::OffsetOutOfRange),
        ReadResult::Failed(code) => return Err(code),
        _ => return Ok(Bytes::new()),
    };
    let mut bytes = vec![0; region.len];
    region.file.read_at(region.position, &mut bytes).map_err(|error| read_failed(&error))?;
    let whole = batches(&bytes).flatten().map(|batch| batch.header.size()).sum();
    bytes.truncate(whole);
    if whole == 0 { Err(ErrorCode::CorruptMessage) } else { Ok(bytes.into()) }
}
