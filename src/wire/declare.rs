//! The notation that messages are declared in. It takes the place of Kafka's JSON schemas and their generator.

/// Declares structs, and derives their defaults and codecs.
///
/// ```text
/// structs! {
///     flexible from 9;                        // leave out if no version is
///
///     pub struct Example {
///         name: Str,                          // in every version
///         epoch: i32 [3..] = -1,              // from version 3, and -1 by default
///         rack: Option<Str> [0.., null 5..],  // before version 5, null is refused and None is sent as ""
///         leader: Leader [10.., tag 0],       // sent only if it differs from its default
///     }
/// }
/// ```
///
/// A field's type implements [`Field`](super::Field). Tags must be declared in ascending order.
macro_rules! structs {
    (
        flexible from $flexible:expr;
        $(
            $(#[$attribute:meta])*
            $visibility:vis struct $name:ident {
                $(
                    $(#[$field_attribute:meta])*
                    $field:ident: $type:ty
                    $([$versions:pat $(, null $nullable:pat)? $(, tag $tag:literal)?])?
                    $(= $default:expr)?
                ),* $(,)?
            }
        )*
    ) => {$(
        $(#[$attribute])*
        #[derive(Debug, Clone, PartialEq, Eq)]
        $visibility struct $name {
            $($(#[$field_attribute])* pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $crate::wire::structs!(@default $type $(, $default)?),)* }
            }
        }

        // What a struct leaves unused depends on whether it has fields, and tagged ones.
        #[allow(unused_mut, unused_variables)]
        impl $crate::wire::Message for $name {
            fn decode(
                decoder: &mut $crate::wire::Decoder,
                version: i16,
            ) -> Result<Self, $crate::wire::DecodeError> {
                let format = $crate::wire::Format::new(version, $flexible);
                let mut message = Self {$(
                    $field: if $crate::wire::structs!(@in_line version $(, $versions $(, $tag)?)?) {
                        $crate::wire::structs!(@read decoder, format $($(, $nullable)?)?)
                    } else {
                        $crate::wire::structs!(@default $type $(, $default)?)
                    },
                )*};
                if format.flexible {
                    decoder.tagged_fields(&mut |tag, decoder| {
                        $($($(
                            if tag == $tag && matches!(version, $versions) {
                                message.$field = $crate::wire::Field::read(decoder, format)?;
                            }
                        )?)?)*
                        Ok(())
                    })?;
                }
                Ok(message)
            }

            fn encode(&self, encoder: &mut $crate::wire::Encoder, version: i16) {
                let format = $crate::wire::Format::new(version, $flexible);
                $(
                    if $crate::wire::structs!(@in_line version $(, $versions $(, $tag)?)?) {
                        $crate::wire::structs!(@write &self.$field, encoder, format $($(, $nullable)?)?);
                    }
                )*
                if format.flexible {
                    let section = encoder.begin_tagged_fields();
                    $(
                        let default = || -> $type { $crate::wire::structs!(@default $type $(, $default)?) };
                        $($(
                            if matches!(version, $versions) && self.$field != default() {
                                encoder.tagged_field(section, $tag, &|encoder| {
                                    $crate::wire::Field::write(&self.$field, encoder, format)
                                });
                            }
                        )?)?
                    )*
                }
            }

            fn throttle_time_ms(&mut self) -> Option<&mut i32> {
                let mut found = None;
                $($crate::wire::structs!(@throttle_time found, $field, self.$field);)*
                found
            }
        }

        impl $crate::wire::Field for $name {
            fn read(
                decoder: &mut $crate::wire::Decoder,
                format: $crate::wire::Format,
            ) -> Result<Self, $crate::wire::DecodeError> {
                $crate::wire::Message::decode(decoder, format.version)
            }

            fn write(&self, encoder: &mut $crate::wire::Encoder, format: $crate::wire::Format) {
                $crate::wire::Message::encode(self, encoder, format.version)
            }
        }
    )*};

    (@default $type:ty) => { <$type>::default() };
    (@default $type:ty, $default:expr) => { $default };

    (@throttle_time $found:ident, throttle_time_ms, $place:expr) => { $found = $found.or(Some(&mut $place)) };
    (@throttle_time $found:ident, $other:ident, $place:expr) => {};

    (@in_line $version:ident) => { true };
    (@in_line $version:ident, $versions:pat) => { matches!($version, $versions) };
    (@in_line $version:ident, $versions:pat, $tag:literal) => { false };

    (@read $decoder:ident, $format:ident) => { $crate::wire::Field::read($decoder, $format)? };
    (@read $decoder:ident, $format:ident, $nullable:pat) => {
        match $format.version {
            $nullable => $crate::wire::Field::read($decoder, $format)?,
            _ => Some($crate::wire::Field::read($decoder, $format)?),
        }
    };

    (@write $value:expr, $encoder:ident, $format:ident) => {
        $crate::wire::Field::write($value, $encoder, $format)
    };
    (@write $value:expr, $encoder:ident, $format:ident, $nullable:pat) => {
        match $format.version {
            $nullable => $crate::wire::Field::write($value, $encoder, $format),
            _ => {
                let empty = Default::default();
                $crate::wire::Field::write($value.as_ref().unwrap_or(&empty), $encoder, $format)
            }
        }
    };

    ($($(#[$attribute:meta])* $visibility:vis struct $name:ident $fields:tt)*) => {
        $crate::wire::structs! {
            flexible from i16::MAX;
            $($(#[$attribute])* $visibility struct $name $fields)*
        }
    };
}

/// Declares an API: its request, its response, and the structs inside them.
macro_rules! api {
    (
        $key:ident: $request:ident => $response:ident;
        versions $versions:expr, flexible from $flexible:literal;
        $($structs:tt)*
    ) => {
        impl $crate::wire::Request for $request {
            const KEY: $crate::wire::ApiKey = $crate::wire::ApiKey::$key;
            const VERSIONS: std::ops::RangeInclusive<i16> = $versions;
            const FLEXIBLE_FROM: i16 = $flexible;
            type Response = $response;
        }

        $crate::wire::structs! { flexible from $flexible; $($structs)* }

        #[cfg(any(test, fuzzing))]
        $crate::wire::sample::samples! { $($structs)* }
    };
}

pub(super) use api;
pub(crate) use structs;
