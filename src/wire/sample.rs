//! Random messages, with a value in every field that their version has.

use bytes::Bytes;
use fastrand::Rng;

use crate::wire::{BrokerIds, ErrorCode, Float, Records, Str, Uuid};

pub trait Sample {
    fn sample(rng: &mut Rng, version: i16) -> Self;
}

/// Derives [`Sample`] from the same text as the codecs.
macro_rules! samples {
    ($(
        $(#[$attribute:meta])*
        pub struct $name:ident {
            $(
                $(#[$field_attribute:meta])*
                $field:ident: $type:ty
                $([$versions:pat $(, null $nullable:pat)? $(, tag $tag:literal)?])?
                $(= $default:expr)?,
            )*
        }
    )*) => {$(
        impl $crate::wire::sample::Sample for $name {
            // A struct may have no fields.
            #[allow(unused)]
            fn sample(rng: &mut fastrand::Rng, version: i16) -> Self {
                use $crate::wire::sample::Sample;
                let mut message = Self::default();
                $(
                    if true $(&& matches!(version, $versions))? {
                        message.$field = Sample::sample(rng, version);
                        $($(
                            if !matches!(version, $nullable) {
                                message.$field = Some(Sample::sample(rng, version));
                            }
                        )?)?
                    }
                )*
                message
            }
        }
    )*};
}

pub(in crate::wire) use samples;

macro_rules! sample_with {
    ($rng:ident; $($type:ty => $value:expr,)*) => {$(
        impl Sample for $type {
            fn sample($rng: &mut Rng, _: i16) -> Self {
                $value
            }
        }
    )*};
}

sample_with! {
    rng;
    bool => rng.bool(),
    i8 => rng.i8(..),
    i16 => rng.i16(..),
    u16 => rng.u16(..),
    i32 => rng.i32(..),
    i64 => rng.i64(..),
    u32 => rng.u32(..),
    u64 => rng.u64(..),
    Float => Float(rng.f64()),
    Uuid => Uuid::from_random(rng.u64(..), rng.u64(..)),
    ErrorCode => ErrorCode::from_code(rng.i16(-1..200)),
    BrokerIds => (0..rng.usize(..6)).map(|_| rng.i32(..)).collect(),
    Str => word(rng).into(),
    Bytes => word(rng).into(),
    Records => Records::Bytes(word(rng).into()),
}

/// Sometimes empty, and sometimes too long for a one-byte varint.
fn word(rng: &mut Rng) -> String {
    let len = rng.choice([0, 3, 3, 8, 30, 130]).unwrap();
    (0..len).map(|_| rng.alphanumeric()).collect()
}

impl<T: Sample> Sample for Option<T> {
    fn sample(rng: &mut Rng, version: i16) -> Self {
        (rng.u8(..4) > 0).then(|| T::sample(rng, version))
    }
}

impl<T: Sample> Sample for Vec<T> {
    fn sample(rng: &mut Rng, version: i16) -> Self {
        (0..rng.usize(1..=2)).map(|_| T::sample(rng, version)).collect()
    }
}
