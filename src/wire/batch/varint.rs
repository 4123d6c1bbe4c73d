//! The zigzag variable-length integers inside records. Kafka's counterpart is `ByteUtils`.

pub const MAX_I32_SIZE: usize = 5;
pub const MAX_I64_SIZE: usize = 10;

#[inline(always)]
pub fn read_i32(bytes: &mut &[u8]) -> Option<i32> {
    let zigzag = read_unsigned(bytes, MAX_I32_SIZE)? as u32;
    Some((zigzag >> 1) as i32 ^ -((zigzag & 1) as i32))
}

/// A length or a count, which may not be negative.
#[inline(always)]
pub fn read_length(bytes: &mut &[u8]) -> Option<usize> {
    usize::try_from(read_i32(bytes)?).ok()
}

#[inline(always)]
pub fn read_i64(bytes: &mut &[u8]) -> Option<i64> {
    let zigzag = read_unsigned(bytes, MAX_I64_SIZE)?;
    Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

#[inline(always)]
fn read_unsigned(bytes: &mut &[u8], max_size: usize) -> Option<u64> {
    let mut value = 0;
    for index in 0..max_size {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

pub fn write(out: &mut Vec<u8>, value: i64) {
    let mut rest = zigzag(value);
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

pub fn size(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}
