//! Kafka's `float64`.

use super::{DecodeError, Decoder, Encoder, Field, Format};

/// Compared by its bits, so that every message equals itself.
#[derive(Debug, Clone, Copy, Default)]
pub struct Float(pub f64);

impl PartialEq for Float {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for Float {}

impl Field for Float {
    fn read(decoder: &mut Decoder, format: Format) -> Result<Self, DecodeError> {
        u64::read(decoder, format).map(|bits| Self(f64::from_bits(bits)))
    }

    fn write(&self, encoder: &mut Encoder, format: Format) {
        self.0.to_bits().write(encoder, format);
    }
}
