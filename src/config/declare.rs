//! The `settings!` macro, and the vocabulary that a declaration is written in. Kafka's counterpart is
//! `ConfigDef.define`.
//!
//! A field's type is checked against its setting at compile time: it must hold every allowed value, and must be an
//! `Option` if it is a number or a boolean with no default. Reading a setting therefore cannot fail.

use std::convert::identity;
use std::time::Duration;

use super::secret::Secret;
use super::setting::{Check, Setting};
use super::value::{Value, ValueType, items};

/// Units for [`Declaration::unit_ms`].
pub const SECOND: i64 = 1000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;

/// `i64::MAX`, which is Kafka's default wherever a long has no limit.
pub const NO_LIMIT: &str = "9223372036854775807";

/// Declares a struct of settings. A setting's doc comment is the text that users see.
///
/// ```text
/// settings! {
///     pub struct FetcherConfig {
///         /// The longest pause after a failed fetch.
///         pub backoff: Duration = int("replica.fetch.backoff.ms", 0).default("1000").dynamic();
///     }
///     inputs { ... }           // Settings that only `derived` reads. They have no field.
///     unread { ... }           // Settings that have no effect, or only stand in for others.
///     derived(values) { ... }  // Fields that are computed from the above, and from `values: impl Values`.
/// }
/// ```
///
/// Besides the struct, this defines `FetcherConfig::read(values)`, the rows as `FetcherConfig::TABLE`, and each row
/// as a constant with its field's name, such as `FetcherConfig::backoff`.
macro_rules! settings {
    (
        $(#[$attribute:meta])*
        $struct_vis:vis struct $name:ident {
            $($(#[doc = $text:literal])+ $vis:vis $field:ident: $type:ty = $declaration:expr;)*
        }
        $(inputs {
            $($(#[doc = $input_text:literal])+ $input:ident: $input_type:ty = $input_declaration:expr;)+
        })?
        $(unread {
            $($(#[doc = $unread_text:literal])+ $unread:ident: $unread_type:ty = $unread_declaration:expr;)+
        })?
        $(derived($values:pat) {
            $($(#[$derived_doc:meta])* $derived_vis:vis $derived:ident: $derived_type:ty = $expression:expr;)+
        })?
    ) => {
        $(#[$attribute])*
        $struct_vis struct $name {
            $($(#[doc = $text])+ $vis $field: $type,)*
            $($($(#[$derived_doc])* $derived_vis $derived: $derived_type,)+)?
        }

        #[allow(non_upper_case_globals)]
        impl $name {
            $(settings!(@row $field: $type = $declaration, $($text)+);)*
            $($(settings!(@row $input: $input_type = $input_declaration, $($input_text)+);)+)?
            $($(settings!(@row $unread: $unread_type = $unread_declaration, $($unread_text)+);)+)?

            pub(in crate::config) const TABLE: $crate::config::setting::SettingList =
                &[$(Self::$field,)* $($(Self::$input,)+)? $($(Self::$unread,)+)?];

            pub(in crate::config) fn read<'a>(values: impl $crate::config::layers::Values<'a>) -> Self {
                $(let $field: $type = const { $declaration }.read(values.value(Self::$field));)*
                $($(let $input: $input_type = const { $input_declaration }.read(values.value(Self::$input));)+)?
                $(
                    let $values = values;
                    $(let $derived: $derived_type = $expression;)+
                )?
                Self { $($field,)* $($($derived,)+)? }
            }
        }
    };
    (@row $field:ident: $type:ty = $declaration:expr, $($text:literal)+) => {
        pub(in crate::config) const $field: &'static $crate::config::setting::Setting =
            &$crate::config::declare::Declaration::<_, $type>::row($declaration, concat!($($text),+));
    };
}

pub(super) use settings;

/// A setting, and how to read its value: first as a `P`, which is then converted to the field's type `T`.
pub struct Declaration<P, T = P> {
    setting: Setting,
    parse: fn(Value<'_>) -> P,
    convert: fn(P) -> T,
    /// The least and greatest number that `P` holds, if the setting is a whole number.
    holds: Option<(i128, i128)>,
    /// Whether `P` has no way to say that the setting is unset.
    needs_default: bool,
}

pub const fn boolean(name: &'static str) -> Declaration<bool> {
    let parse = |value: Value<'_>| matches!(value, Value::Boolean(true));
    Declaration { needs_default: true, ..Declaration::new(name, ValueType::Boolean, parse) }
}

pub const fn short<T: FromWhole>(name: &'static str, min: i16) -> Declaration<T> {
    whole(name, ValueType::Short(min, i16::MAX))
}

pub const fn int<T: FromWhole>(name: &'static str, min: i32) -> Declaration<T> {
    int_between(name, min, i32::MAX)
}

pub const fn int_between<T: FromWhole>(name: &'static str, min: i32, max: i32) -> Declaration<T> {
    whole(name, ValueType::Int(min, max))
}

pub const fn long<T: FromWhole>(name: &'static str, min: i64) -> Declaration<T> {
    whole(name, ValueType::Long(min, i64::MAX))
}

const fn whole<T: FromWhole>(name: &'static str, kind: ValueType) -> Declaration<T> {
    let declaration = Declaration::new(name, kind, |value| match value {
        Value::Whole(number) => T::from_whole(Some(number)),
        _ => T::from_whole(None),
    });
    Declaration { holds: Some((T::MIN, T::MAX)), needs_default: !T::IS_OPTIONAL, ..declaration }
}

pub const fn double(name: &'static str, min: f64, max: f64) -> Declaration<f64> {
    let parse = |value: Value<'_>| if let Value::Real(number) = value { number } else { 0.0 };
    Declaration { needs_default: true, ..Declaration::new(name, ValueType::Double(min, max), parse) }
}

/// Empty if it is unset.
pub const fn text(name: &'static str) -> Declaration<String> {
    Declaration::new(name, ValueType::Text, |value| text_of(value).into())
}

/// `None` if it is unset or empty.
pub const fn optional_text(name: &'static str) -> Declaration<Option<String>> {
    Declaration::new(name, ValueType::Text, non_empty)
}

/// `None` if it is unset or empty.
pub const fn password(name: &'static str) -> Declaration<Option<Secret>> {
    Declaration::new(name, ValueType::Password, non_empty).sensitive()
}

/// Empty if it is unset.
pub const fn one_of(name: &'static str, choices: &'static [&'static str]) -> Declaration<String> {
    Declaration::new(name, ValueType::OneOf(choices), |value| text_of(value).into())
}

/// Empty if it is unset.
pub const fn list(name: &'static str) -> Declaration<Vec<String>> {
    Declaration::new(name, ValueType::List, items_of)
}

/// Empty if it is unset.
pub const fn list_of(name: &'static str, choices: &'static [&'static str]) -> Declaration<Vec<String>> {
    Declaration::new(name, ValueType::ListOf(choices), items_of)
}

fn text_of(value: Value<'_>) -> &str {
    if let Value::Text(text) | Value::List(text) = value { text } else { "" }
}

fn non_empty<T: for<'a> From<&'a str>>(value: Value<'_>) -> Option<T> {
    Some(text_of(value)).filter(|text| !text.is_empty()).map(T::from)
}

fn items_of(value: Value<'_>) -> Vec<String> {
    items(text_of(value)).map(String::from).collect()
}

impl<P> Declaration<P> {
    const fn new(name: &'static str, kind: ValueType, parse: fn(Value<'_>) -> P) -> Self {
        let setting = Setting::new(name, kind, "");
        Self { setting, parse, convert: identity, holds: None, needs_default: false }
    }

    /// Converts the value to the field's type.
    pub const fn map<T>(self, convert: fn(P) -> T) -> Declaration<P, T> {
        let Self { setting, parse, holds, needs_default, .. } = self;
        Declaration { setting, parse, convert, holds, needs_default }
    }
}

impl<P, T> Declaration<P, T> {
    /// As a user would write it.
    pub const fn default(mut self, default: &'static str) -> Self {
        self.setting.default = Some(default);
        self
    }

    /// The broker settings that stand in for this one when it is not set, best first.
    pub const fn or(mut self, synonyms: &'static [&'static Setting]) -> Self {
        self.setting.synonyms = synonyms;
        self
    }

    /// The setting is written in this unit, and read in milliseconds.
    pub const fn unit_ms(mut self, unit_ms: i64) -> Self {
        self.setting.unit_ms = unit_ms;
        self
    }

    /// A rule that the type and its bounds cannot state.
    pub const fn check(mut self, check: Check) -> Self {
        self.setting.check = Some(check);
        self
    }

    /// A broker setting that can be changed at run time. Its struct must be read from the current `Layers`, and not
    /// kept in `BrokerConfig`.
    pub const fn dynamic(mut self) -> Self {
        self.setting.dynamic = true;
        self
    }

    /// Left out of DescribeConfigs unless it is set.
    pub const fn internal(mut self) -> Self {
        self.setting.internal = true;
        self
    }

    /// DescribeConfigs shows no value.
    pub const fn sensitive(mut self) -> Self {
        self.setting.sensitive = true;
        self
    }

    /// The row for the table. It is evaluated at compile time, so a failed assertion is a compile error.
    pub const fn row(self, doc: &'static str) -> Setting {
        assert!(self.holds_every_value_of(&self.setting), "the field cannot hold every allowed value");
        let mut has_default = self.setting.default.is_some();
        let mut synonyms = self.setting.synonyms;
        while let [synonym, rest @ ..] = synonyms {
            assert!(self.holds_every_value_of(synonym), "the field cannot hold every value of a synonym");
            has_default |= synonym.default.is_some();
            synonyms = rest;
        }
        assert!(
            has_default || !self.needs_default,
            "give the setting a default, or make its field an Option"
        );
        Setting { doc: doc.trim_ascii(), ..self.setting }
    }

    const fn holds_every_value_of(&self, setting: &Setting) -> bool {
        match (self.holds, setting.kind.whole_bounds()) {
            (Some((least, greatest)), Some((min, max))) => {
                least <= min as i128 && max.saturating_mul(setting.unit_ms) as i128 <= greatest
            }
            (None, None) => true,
            _ => false,
        }
    }

    pub fn read(self, value: Value<'_>) -> T {
        (self.convert)((self.parse)(value))
    }
}

/// A type that a whole number can be read as.
pub trait FromWhole {
    const MIN: i128;
    const MAX: i128;
    const IS_OPTIONAL: bool = false;

    /// [`Declaration::row`] ensures that `number` is in range, and is `None` only for an optional type.
    fn from_whole(number: Option<i64>) -> Self;
}

macro_rules! integers_from_whole {
    ($($integer:ty),+) => {$(
        impl FromWhole for $integer {
            const MIN: i128 = <$integer>::MIN as i128;
            const MAX: i128 = <$integer>::MAX as i128;

            fn from_whole(number: Option<i64>) -> Self {
                let converted = number.and_then(|number| Self::try_from(number).ok());
                debug_assert!(converted.is_some(), "{number:?} does not fit its field");
                converted.unwrap_or_default()
            }
        }
    )+};
}

integers_from_whole!(i16, i32, i64, u32, u64, usize);

/// In milliseconds.
impl FromWhole for Duration {
    const MIN: i128 = 0;
    const MAX: i128 = u64::MAX as i128;

    fn from_whole(number: Option<i64>) -> Self {
        Self::from_millis(u64::from_whole(number))
    }
}

/// `None` if the setting is unset, or below `T`'s range. With an unsigned `T`, that is Kafka's -1 for "no limit".
impl<T: FromWhole> FromWhole for Option<T> {
    const MIN: i128 = i128::MIN;
    const MAX: i128 = T::MAX;
    const IS_OPTIONAL: bool = true;

    fn from_whole(number: Option<i64>) -> Self {
        number.filter(|&number| i128::from(number) >= T::MIN).map(|number| T::from_whole(Some(number)))
    }
}
