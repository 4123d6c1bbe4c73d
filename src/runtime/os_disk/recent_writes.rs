//! A copy of the small writes that this core has just made, so that readers at a log's end cost no system call.
//!
//! It is a ring of bytes and a table of where each write lies in it. Nothing is ever removed: the ring laps old
//! writes, and the table forgets one when another takes its slot.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::io::{self, IoSlice};
use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::FxBuildHasher;

/// Readers take larger writes by `sendfile`.
const MAX_WRITE: usize = 16 << 10;
/// With the table, a third of a typical second-level cache.
const RING_BYTES: usize = 256 << 10;
const SLOTS: usize = 2048;

thread_local! {
    static RING: RefCell<Option<WriteRing>> = const { RefCell::new(None) };
}

/// One file's entry to every thread's ring.
pub struct RecentWrites {
    /// Names the file's contents. Changing it hides all that the rings hold of them.
    version: AtomicU64,
    /// No write that is kept under this version reaches past here.
    end: AtomicU64,
}

struct WriteRing {
    bytes: Box<[u8]>,
    slots: Box<[Slot]>,
    /// How many bytes have passed through.
    head: usize,
}

#[derive(Clone, Copy, Default)]
struct Slot {
    key: Key,
    /// The ring's head before the write.
    start: usize,
    len: usize,
}

/// A version, and a position in its file.
type Key = (u64, u64);

fn new_version() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl RecentWrites {
    pub fn new() -> Self {
        Self { version: new_version().into(), end: 0.into() }
    }

    /// Call it before any other change to the file from `position` on.
    pub fn forget_from(&self, position: u64) {
        if position < self.end.load(Ordering::Relaxed) {
            self.version.store(new_version(), Ordering::Relaxed);
            self.end.store(0, Ordering::Relaxed);
        }
    }

    /// Has `write` write `parts`, which are joined and kept if they are small.
    pub fn write(
        &self,
        position: u64,
        parts: &[IoSlice<'_>],
        write: impl FnOnce(&[IoSlice<'_>]) -> io::Result<()>,
    ) -> io::Result<()> {
        self.forget_from(position);
        let len = parts.iter().map(|part| part.len()).sum();
        if !(1..=MAX_WRITE).contains(&len) {
            return write(parts);
        }
        RING.with_borrow_mut(|ring| {
            let ring = ring.get_or_insert_with(WriteRing::new);
            let start = ring.push(parts, len);
            write(&[IoSlice::new(&ring.bytes[start % RING_BYTES..][..len])])?;
            let key = (self.version.load(Ordering::Relaxed), position);
            ring.slots[slot_of(key)] = Slot { key, start, len };
            self.end.store(position + len as u64, Ordering::Relaxed);
            Ok(())
        })
    }

    /// Copies what this thread has kept from `position` on, which must be where a write began. Returns how much
    /// of `buffer` that has filled.
    pub fn read(&self, position: u64, buffer: &mut [u8]) -> usize {
        let version = self.version.load(Ordering::Relaxed);
        RING.with_borrow(|ring| {
            let mut filled = 0;
            while filled < buffer.len()
                && let Some(kept) =
                    ring.as_ref().and_then(|ring| ring.get((version, position + filled as u64)))
            {
                let len = kept.len().min(buffer.len() - filled);
                buffer[filled..][..len].copy_from_slice(&kept[..len]);
                filled += len;
            }
            filled
        })
    }
}

impl WriteRing {
    fn new() -> Self {
        Self { bytes: vec![0; RING_BYTES].into(), slots: vec![Slot::default(); SLOTS].into(), head: 0 }
    }

    /// Returns where the copy starts. It never wraps round.
    fn push(&mut self, parts: &[IoSlice<'_>], len: usize) -> usize {
        if self.head % RING_BYTES + len > RING_BYTES {
            self.head = self.head.next_multiple_of(RING_BYTES);
        }
        let start = self.head;
        for part in parts {
            self.bytes[self.head % RING_BYTES..][..part.len()].copy_from_slice(part);
            self.head += part.len();
        }
        start
    }

    fn get(&self, key: Key) -> Option<&[u8]> {
        let slot = &self.slots[slot_of(key)];
        let is_kept = slot.key == key && self.head - slot.start <= RING_BYTES;
        is_kept.then(|| &self.bytes[slot.start % RING_BYTES..][..slot.len])
    }
}

fn slot_of(key: Key) -> usize {
    FxBuildHasher.hash_one(key) as usize % SLOTS
}

#[test]
fn a_read_gets_the_files_present_bytes_or_none() {
    let mut rng = fastrand::Rng::with_seed(7);
    let mut files: [_; 3] = std::array::from_fn(|_| (RecentWrites::new(), Vec::new(), vec![0]));
    let mut hits = 0;
    for _ in 0..5000 {
        let (recent, contents, starts) = &mut files[rng.usize(..3)];
        let start = starts[starts.len().saturating_sub(rng.usize(1..100))];
        match rng.u8(..200) {
            0 => recent.forget_from(start as u64),
            1 => {}
            _ => {
                let mut read = vec![0; (contents.len() - start).min(20_000)];
                let filled = recent.read(start as u64, &mut read);
                assert!(read[..filled] == contents[start..][..filled]);
                hits += usize::from(filled > 0);
                starts.push(contents.len());
            }
        }
        // The first two cases rewrite the file from an earlier position.
        if starts.last() != Some(&contents.len()) {
            starts.retain(|&earlier| earlier <= start);
            contents.truncate(start);
        }
        let limit = if rng.u8(..10) == 0 { 2 * MAX_WRITE } else { 300 };
        let mut bytes = vec![0; rng.usize(1..limit)];
        rng.fill(&mut bytes);
        let (header, body) = bytes.split_at(rng.usize(..bytes.len()));
        let fails = rng.u8(..20) == 0;
        let _ = recent.write(contents.len() as u64, &[header, body].map(IoSlice::new), |parts| {
            if fails {
                return Err(io::ErrorKind::StorageFull.into());
            }
            parts.iter().for_each(|part| contents.extend_from_slice(part));
            Ok(())
        });
    }
    assert!((1000..4500).contains(&hits), "{hits} reads were served");
}
