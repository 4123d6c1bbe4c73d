//! The ids of clusters, topics (KIP-516) and directories. Kafka's counterpart is `Uuid`.

use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::{DecodeError, Decoder, Encoder, Field, Format};

/// Sixteen bytes, written as 22 characters of URL-safe base64.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Uuid([u8; 16]);

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("an id is 16 bytes, written as 22 characters of URL-safe base64")]
pub struct InvalidUuid;

impl Uuid {
    /// Stands for no id.
    pub const ZERO: Self = Self([0; 16]);

    /// A version 4 UUID, so never one of the small ids that Kafka reserves.
    pub fn from_random(high: u64, low: u64) -> Self {
        let mut bytes = (u128::from(high) << 64 | u128::from(low)).to_be_bytes();
        bytes[6] = bytes[6] & 0x0f | 0x40;
        bytes[8] = bytes[8] & 0x3f | 0x80;
        // A command line would take an id that starts with a dash for an option.
        const DASH: u8 = 62;
        if bytes[0] >> 2 == DASH {
            bytes[0] &= 0x7f;
        }
        Self(bytes)
    }

    pub const fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(bytes)
    }

    pub const fn to_bytes(self) -> [u8; 16] {
        self.0
    }
}

impl fmt::Display for Uuid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&BASE64_URL_SAFE_NO_PAD.encode(self.0))
    }
}

impl fmt::Debug for Uuid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl FromStr for Uuid {
    type Err = InvalidUuid;

    fn from_str(text: &str) -> Result<Self, InvalidUuid> {
        // Kafka ignores the four spare bits of the last character, and the ids that people make up
        // by hand often set them. Two more characters turn those bits into bytes that we can drop.
        let digits = text.strip_suffix("==").unwrap_or(text);
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(format!("{digits}AA")).map_err(|_| InvalidUuid)?;
        let [id @ .., _, _] = <[u8; 18]>::try_from(bytes).map_err(|_| InvalidUuid)?;
        Ok(Self(id))
    }
}

impl Field for Uuid {
    #[inline]
    fn read(decoder: &mut Decoder, _: Format) -> Result<Self, DecodeError> {
        decoder.array().map(Self)
    }

    #[inline]
    fn write(&self, encoder: &mut Encoder, _: Format) {
        encoder.put(&self.0);
    }
}
