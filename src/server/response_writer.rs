//! Writes replies to a socket: one write for many small ones, and `sendfile` for records in bulk. Under TLS
//! the records are copied instead, a slice at a time. The counterpart of Kafka's `NetworkSend`.

use std::io;
use std::rc::Rc;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_lite::future::{self, poll_fn};

use crate::runtime::{FileRegion, Socket, Work};
use crate::shard::{Core, Shard};
use crate::wire::{Encoder, WriteChunk};

/// Below this, copying a region costs less than the extra system call.
const SENDFILE_FROM: usize = 16 << 10;
/// How much is gathered before it is written, and so the most that is copied for a stalled reader.
const GATHER_LIMIT: usize = 128 << 10;
/// How much is read into the page cache, or looked for there, at a time.
const SLICE: usize = 1 << 20;
/// How much `sendfile` sends before other tasks get the core. A bulk reader would otherwise triple their latency.
const MAX_SEND: usize = 256 << 10;
/// How long bytes that were just written or read are trusted to stay in the page cache.
const RESIDENCY: Duration = Duration::from_secs(1);

pub async fn send(shard: &Rc<Shard>, socket: &dyn Socket, replies: &Encoder) -> io::Result<()> {
    let mut writer = ResponseWriter {
        shard,
        socket,
        gathered: Vec::new(),
        left: replies.len(),
        sent_this_turn: 0,
        started: shard.core.runtime.now(),
    };
    for run in replies.runs() {
        match run {
            WriteChunk::Bytes(bytes) => writer.put(bytes).await?,
            WriteChunk::File(region) if region.len < SENDFILE_FROM => writer.copy(region).await?,
            WriteChunk::File(region) if !socket.sends_files() => writer.copy_in_slices(region).await?,
            WriteChunk::File(region) => writer.send_file(region).await?,
        }
        if writer.gathered.len() >= GATHER_LIMIT {
            writer.flush().await?;
            shard.core.runtime.yield_if_needed().await;
        }
    }
    writer.flush().await?;
    debug_assert_eq!(writer.left, 0, "every byte of the replies is sent once");
    Ok(())
}

/// The memory that sending `replies` takes.
pub fn footprint(replies: &Encoder, socket: &dyn Socket) -> usize {
    let copied = replies.runs().map(|run| match run {
        WriteChunk::File(region) if region.len < SENDFILE_FROM || !socket.sends_files() => region.len,
        _ => 0,
    });
    replies.footprint() + copied.sum::<usize>().min(GATHER_LIMIT)
}

struct ResponseWriter<'a> {
    shard: &'a Rc<Shard>,
    socket: &'a dyn Socket,
    gathered: Vec<u8>,
    /// What the socket has not been given yet, gathered bytes included.
    left: usize,
    /// By `sendfile`, since other tasks last had the core.
    sent_this_turn: usize,
    started: Instant,
}

impl ResponseWriter<'_> {
    async fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        if bytes.len() == self.left || bytes.len() >= GATHER_LIMIT {
            self.flush().await?;
            return self.write(bytes).await;
        }
        self.gather(bytes.len()).copy_from_slice(bytes);
        Ok(())
    }

    /// Room for `len` more bytes.
    fn gather(&mut self, len: usize) -> &mut [u8] {
        let start = self.gathered.len();
        self.gathered.reserve(self.left.min(SENDFILE_FROM).saturating_sub(start));
        self.gathered.resize(start + len, 0);
        &mut self.gathered[start..]
    }

    async fn copy(&mut self, region: &FileRegion) -> io::Result<()> {
        let shard = self.shard;
        let room = self.gather(region.len);
        if !region.file.try_read_at(region.position, room)? {
            room.copy_from_slice(&read_cold(shard, region).await?);
        }
        Ok(())
    }

    async fn copy_in_slices(&mut self, region: &FileRegion) -> io::Result<()> {
        self.gathered.reserve(self.left.min(GATHER_LIMIT).saturating_sub(self.gathered.len()));
        let mut done = 0;
        while done < region.len {
            if self.gathered.len() >= GATHER_LIMIT {
                self.flush().await?;
                self.shard.core.runtime.yield_if_needed().await;
            }
            let len = (region.len - done).min(GATHER_LIMIT - self.gathered.len());
            self.copy(&FileRegion { position: region.position + done as u64, len, ..region.clone() }).await?;
            done += len;
        }
        Ok(())
    }

    async fn flush(&mut self) -> io::Result<()> {
        let gathered = std::mem::take(&mut self.gathered);
        self.write(&gathered).await?;
        self.gathered = gathered;
        self.gathered.clear();
        Ok(())
    }

    async fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        self.left -= bytes.len();
        self.shard.core.metrics.counts.bytes_sent_by_copy.add(bytes.len());
        while !bytes.is_empty() {
            let written =
                self.unless_stalled(poll_fn(|cx| self.socket.poll_write(cx, bytes, self.left > 0))).await??;
            bytes = &bytes[progress(written)?..];
        }
        Ok(())
    }

    /// Fails the write if the client reads nothing for `connections.max.idle.ms`.
    async fn unless_stalled<T>(&self, write: impl Future<Output = T>) -> io::Result<T> {
        let Core { runtime, config, .. } = &*self.shard.core;
        // Polled second, so that a write which does not wait reads no clock.
        let time_out = async {
            match config.network.connections_max_idle.and_then(|limit| runtime.now().checked_add(limit)) {
                Some(deadline) => runtime.sleep_until(deadline).await,
                None => future::pending().await,
            }
            Err(io::ErrorKind::TimedOut.into())
        };
        future::or(async { Ok(write.await) }, time_out).await
    }

    async fn send_file(&mut self, region: &FileRegion) -> io::Result<()> {
        self.flush().await?;
        let trusted_until = region.fresh.then(|| self.started + RESIDENCY);
        for start in (0..region.len).step_by(SLICE) {
            let position = region.position + start as u64;
            let len = (region.len - start).min(SLICE);
            self.send_slice(FileRegion { position, len, ..region.clone() }, trusted_until).await?;
            self.left -= len;
            self.shard.core.metrics.counts.bytes_sent_by_sendfile.add(len);
        }
        Ok(())
    }

    /// `sendfile` would stall the whole core on a page that is not cached, and a slow reader gives pages time
    /// to be evicted. So each attempt needs a recent check that the pages are cached.
    async fn send_slice(
        &mut self,
        mut slice: FileRegion,
        mut trusted_until: Option<Instant>,
    ) -> io::Result<()> {
        let runtime = &self.shard.core.runtime;
        let mut was_read = false;
        while slice.len > 0 {
            if self.sent_this_turn >= MAX_SEND {
                self.sent_this_turn = 0;
                future::yield_now().await;
            }
            let attempt = poll_fn(|cx| {
                let now = runtime.now();
                let was_evicted = !was_read && slice.position < slice.file.evicted_before();
                if was_evicted || trusted_until.is_none_or(|until| now > until) {
                    if !slice.file.is_resident(slice.position, slice.len) {
                        return Poll::Ready(None);
                    }
                    trusted_until = Some(now + RESIDENCY);
                }
                let is_closed = |error: &io::Error| error.kind() == io::ErrorKind::ResourceBusy;
                self.socket
                    .poll_send_file(cx, &FileRegion { len: slice.len.min(MAX_SEND), ..slice.clone() })
                    .map(|sent| Some(sent).filter(|sent| !sent.as_ref().is_err_and(is_closed)))
            });
            match self.unless_stalled(attempt).await? {
                Some(sent) => {
                    let sent = progress(sent?)?;
                    slice.position += sent as u64;
                    slice.len -= sent;
                    self.sent_this_turn += sent;
                }
                None => {
                    read_cold(self.shard, &slice).await?;
                    was_read = true;
                    trusted_until = Some(runtime.now() + RESIDENCY);
                }
            }
        }
        Ok(())
    }
}

/// Reads a region on a helper thread, which leaves it in the page cache.
async fn read_cold(shard: &Rc<Shard>, region: &FileRegion) -> io::Result<Vec<u8>> {
    shard.core.metrics.counts.cold_reads.increment();
    let evicts = shard.core.config.storage.evicts_consumed;
    let cold = region.clone();
    let read = move || {
        if evicts {
            cold.evict_behind();
        }
        let mut bytes = vec![0; cold.len];
        cold.file.read_at(cold.position, &mut bytes).map(|()| bytes)
    };
    let bytes = shard
        .health
        .monitor_read(region.disk, shard.core.runtime.offload(Work::Disk(region.disk), read))
        .await;
    bytes
        .ok_or(io::ErrorKind::TimedOut)?
        .inspect_err(|error| tracing::error!(file = ?region.file, "cannot read records for a fetch: {error}"))
}

/// Nothing written means that the file is shorter than the region, or the socket is broken.
fn progress(written: usize) -> io::Result<usize> {
    if written == 0 { Err(io::ErrorKind::WriteZero.into()) } else { Ok(written) }
}
