//! The bytes of a journal: its head, and the blocks of entries in its files. Numbers are big-endian.

use bytes::{Buf, BufMut};

use crate::log::PartitionName;
use crate::wire::Uuid;

/// The key, a CRC of the rest, the length without padding, and the length with it.
pub const BLOCK_HEADER: usize = 20;
const CRC_END: usize = 12;
/// Every block starts at a multiple of this.
const BLOCK_ALIGNMENT: usize = 64;
/// An entry, without its topic's name and its records.
const ENTRY_HEADER: usize = 53;

/// Says which of the journal's bytes count.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Head {
    /// Starts every block. It is random and secret, so no producer's record can pass for a block.
    pub key: u64,
    /// The entries of earlier eras are void.
    pub first_era: u64,
}

impl Head {
    pub fn to_bytes(self) -> Vec<u8> {
        let mut bytes = [self.key.to_be_bytes(), self.first_era.to_be_bytes()].concat();
        bytes.put_u32(crc32c::crc32c(&bytes));
        bytes
    }

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut fields = bytes;
        let head = Self { key: fields.try_get_u64().ok()?, first_era: fields.try_get_u64().ok()? };
        bytes.starts_with(&head.to_bytes()).then_some(head)
    }
}

/// Where in a segment's file an entry's records belong.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct EntryHeader {
    pub era: u64,
    pub partition: PartitionName,
    pub topic_id: Uuid,
    /// The segment's base offset.
    pub base: i64,
    /// The offset after the records.
    pub end: i64,
    pub position: u32,
    pub len: u32,
}

impl EntryHeader {
    pub fn size(partition: &PartitionName) -> usize {
        ENTRY_HEADER + partition.topic.len()
    }

    /// `to` has [`Self::size`] bytes.
    pub fn write(&self, mut to: &mut [u8]) {
        debug_assert!(self.partition.topic.len() <= u8::MAX.into(), "the name is too long for a topic");
        to.put_u64(self.era);
        to.put_slice(&self.topic_id.to_bytes());
        to.put_i32(self.partition.index);
        to.put_i64(self.base);
        to.put_i64(self.end);
        to.put_u32(self.position);
        to.put_u32(self.len);
        to.put_u8(self.partition.topic.len() as u8);
        to.put_slice(self.partition.topic.as_bytes());
    }

    fn read(from: &mut &[u8]) -> Option<Self> {
        let era = from.try_get_u64().ok()?;
        let topic_id = Uuid::from_bytes(from.try_get_u128().ok()?.to_be_bytes());
        let index = from.try_get_i32().ok()?;
        let (base, end) = (from.try_get_i64().ok()?, from.try_get_i64().ok()?);
        let (position, len) = (from.try_get_u32().ok()?, from.try_get_u32().ok()?);
        let topic_len = usize::from(from.try_get_u8().ok()?);
        let topic = str::from_utf8(from.split_off(..topic_len)?).ok()?;
        let is_valid = !topic.is_empty() && !topic.contains('/') && index >= 0 && (0..end).contains(&base);
        let partition = PartitionName { topic: topic.into(), index };
        is_valid.then_some(Self { era, partition, topic_id, base, end, position, len })
    }
}

/// Completes a block whose entries end at `len`: writes its header, and clears its padding.
pub fn seal_block(block: &mut [u8], key: u64, len: usize) {
    debug_assert!(block.len().is_multiple_of(BLOCK_ALIGNMENT), "a reader would not find the next block");
    let size = block.len() as u32;
    block[len..].fill(0);
    let mut lengths = &mut block[CRC_END..];
    lengths.put_u32(len as u32);
    lengths.put_u32(size);
    let crc = crc32c::crc32c(&block[CRC_END..len]);
    let mut front = block;
    front.put_u64(key);
    front.put_u32(crc);
}

/// The entries of the block that starts `bytes`, and the block's size.
fn read_block(bytes: &[u8], key: u64) -> Option<(&[u8], usize)> {
    let mut header = bytes.strip_prefix(&key.to_be_bytes())?;
    let crc = header.try_get_u32().ok()?;
    let (len, size) = (header.try_get_u32().ok()? as usize, header.try_get_u32().ok()? as usize);
    let entries = bytes.get(..size)?.get(BLOCK_HEADER..len)?;
    (crc32c::crc32c(&bytes[CRC_END..len]) == crc).then_some((entries, size))
}

pub struct Entry<'a> {
    pub header: EntryHeader,
    pub records: &'a [u8],
    /// A file is written from its start and only the last write can be torn, so this shows corruption.
    pub follows_invalid_block: bool,
}

/// The entries in a journal file that are not void. Whatever is no valid block is passed over.
pub fn live_entries(mut file: &[u8], head: Head) -> impl Iterator<Item = Entry<'_>> {
    let mut block: &[u8] = &[];
    let mut follows_invalid_block = false;
    let all = std::iter::from_fn(move || {
        loop {
            if let Some(header) = EntryHeader::read(&mut block)
                && let Some(records) = block.split_off(..header.len as usize)
            {
                return Some(Entry { header, records, follows_invalid_block });
            }
            let found = read_block(file, head.key);
            follows_invalid_block |= found.is_none();
            let (entries, size) = found.unwrap_or((&[], BLOCK_ALIGNMENT));
            (block, file) = (entries, file.get(size..)?);
        }
    });
    all.filter(move |entry| entry.header.era >= head.first_era)
}
