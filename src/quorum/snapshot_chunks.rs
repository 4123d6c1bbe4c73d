//! Sends a snapshot to an observer in chunks, so that a large snapshot takes no more of the active
//! controller's memory, and blocks its core no longer, than a small one.
//!
//! Kafka's counterpart is FetchSnapshot (KIP-630).

use super::{Index, MAX_LOG_BYTES, Snapshot};
use crate::wire::messages::fetch_metadata::{FetchMetadataRequest, FetchMetadataResponse};

impl FetchMetadataResponse {
    /// Adds the chunk that `request` asks for, or the first chunk if the observer was fetching another
    /// snapshot.
    pub fn put_snapshot_chunk(&mut self, snapshot: &Snapshot, request: &FetchMetadataRequest) {
        let len = snapshot.image.len();
        let resumed = usize::try_from(request.snapshot_position).ok();
        let start =
            resumed.filter(|&start| request.snapshot_index == snapshot.index && start < len).unwrap_or(0);
        let end = match request.max_piece_bytes as usize {
            0 => len,
            most => len.min(start + most),
        };
        self.snapshot = Some(Snapshot { image: snapshot.image.slice(start..end), ..snapshot.clone() });
        (self.snapshot_position, self.snapshot_remainder) = (start as u64, (len - end) as u64);
    }
}

/// The chunks of one snapshot that have arrived from one controller.
#[derive(Default)]
pub struct SnapshotChunks {
    index: Index,
    image: Vec<u8>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the pieces of its snapshot do not fit together")]
pub struct ChunkMismatch;

impl SnapshotChunks {
    /// The snapshot's index, and the position in its image.
    pub fn position(&self) -> (Index, u64) {
        (self.index, self.image.len() as u64)
    }

    /// Returns `None` if more chunks are to come. Otherwise returns the response, with any snapshot in it
    /// complete.
    pub fn take(
        &mut self,
        mut response: FetchMetadataResponse,
    ) -> Result<Option<FetchMetadataResponse>, ChunkMismatch> {
        let Some(snapshot) = &mut response.snapshot else { return Ok(Some(response)) };
        if response.snapshot_position == 0 {
            let len = response.snapshot_remainder.saturating_add(snapshot.image.len() as u64);
            let len = usize::try_from(len).ok().filter(|&len| len <= MAX_LOG_BYTES).ok_or(ChunkMismatch)?;
            // Allocated in full, so that the buffer is never copied as it grows.
            *self = Self { index: snapshot.index, image: Vec::with_capacity(len) };
        }
        let has_room = snapshot.image.len() <= self.image.capacity() - self.image.len();
        if !has_room || self.position() != (snapshot.index, response.snapshot_position) {
            return Err(ChunkMismatch);
        }
        self.image.extend_from_slice(&snapshot.image);
        if response.snapshot_remainder > 0 {
            return Ok(None);
        }
        snapshot.image = std::mem::take(self).image.into();
        Ok(Some(response))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn snapshot(index: Index, image: &'static str) -> Snapshot {
        Snapshot { index, image: image.into(), ..Snapshot::default() }
    }

    fn next_chunk(
        chunks: &SnapshotChunks,
        snapshot: &Snapshot,
        max_piece_bytes: u32,
    ) -> FetchMetadataResponse {
        let (snapshot_index, snapshot_position) = chunks.position();
        let request =
            FetchMetadataRequest { max_piece_bytes, snapshot_index, snapshot_position, ..Default::default() };
        let mut response = FetchMetadataResponse::default();
        response.put_snapshot_chunk(snapshot, &request);
        response
    }

    fn fetch(chunks: &mut SnapshotChunks, snapshot: &Snapshot, max_piece_bytes: u32) -> Option<Snapshot> {
        chunks.take(next_chunk(chunks, snapshot, max_piece_bytes)).unwrap()?.snapshot
    }

    #[test]
    fn a_snapshot_that_is_replaced_on_the_way_is_begun_again() {
        let chunks = &mut SnapshotChunks::default();
        let old = snapshot(5, "0123456789");
        let new = snapshot(9, "abcdefghi");
        let fetched = [&old, &old, &new, &new, &new].map(|snapshot| fetch(chunks, snapshot, 4));
        assert_eq!(fetched, [None, None, None, None, Some(new)]);
        assert_eq!(fetch(chunks, &old, 0), Some(old));
    }

    #[test]
    fn a_chunk_that_is_out_of_place_or_of_an_impossible_size_is_refused() {
        let chunks = &mut SnapshotChunks::default();
        let whole = snapshot(5, "0123456789");
        let endless = FetchMetadataResponse { snapshot_remainder: u64::MAX, ..next_chunk(chunks, &whole, 4) };
        assert_eq!(chunks.take(endless), Err(ChunkMismatch));
        fetch(chunks, &whole, 4);
        let second = next_chunk(chunks, &whole, 4);
        assert_eq!([second.clone(), second].map(|chunk| chunks.take(chunk)), [Ok(None), Err(ChunkMismatch)]);
    }
}
