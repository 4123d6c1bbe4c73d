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
    /// While another replica could take over, damage is an error, which makes this one hand over. A hole is
    /// one for as long as the partition has other replicas.
    pub async fn read_batches(
        &self,
        id: PartitionId,
        offset: i64,
        max_bytes: usize,
    ) -> Result<Bytes, ErrorCode> {
        let partition = self.replicas.get_opened(id).await?;
        let me = self.core.config.node_id;
        let has_successor = self.core.image().partition(id).is_some_and(|it| it.has_other_in_sync(me));
        let (lookup, disk) = partition.borrow_mut().state.replica().map(|replica| {
            let offset = offset.max(replica.offsets().log_start);
            let lookup = if has_successor {
                replica.read_checked(offset, max_bytes)
            } else {
                replica.read_unchecked(offset, max_bytes, self.core.runtime.unix_ms())
            };
            (lookup, disk_of(replica))
        })?;
        let load = move || match lookup {
            ReplicaRead::Done(report) => Ok(load(report)),
            ReplicaRead::Cold(lookup) => lookup.run().map(load),
        };
        self.core
            .runtime
            .offload(disk, load)
            .await
            .map_err(|error| self.replicas.lookup_failed(id, &error))?
    }
}

/// Blocks.
fn load(report: ReadResult) -> Result<Bytes, ErrorCode> {
    let run = match report {
        ReadResult::Read(FetchData { records: Some(run), .. }) => run,
        ReadResult::OutOfRange(_) => return Err(ErrorCode::OffsetOutOfRange),
        ReadResult::Failed(code) => return Err(code),
        _ => return Ok(Bytes::new()),
    };
    let mut bytes = vec![0; run.region.len];
    run.region.file.read_at(run.region.position, &mut bytes).map_err(|error| read_failed(&error))?;
    let whole = batches(&bytes).flatten().map(|batch| batch.header.size()).sum();
    bytes.truncate(whole);
    if whole == 0 { Err(ErrorCode::CorruptMessage) } else { Ok(bytes.into()) }
}
