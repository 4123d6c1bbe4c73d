//! The types of settings, and their parsed values. Kafka's counterparts are `ConfigDef.Type` and its validators.

use std::fmt;

/// A type, with the values that are allowed. Bounds are inclusive.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ValueType {
    Boolean,
    Short(i16, i16),
    Int(i32, i32),
    Long(i64, i64),
    Double(f64, f64),
    Text,
    /// Text that is never shown.
    Password,
    OneOf(&'static [&'static str]),
    List,
    ListOf(&'static [&'static str]),
}

impl ValueType {
    /// Reads `text`, or says what is allowed instead.
    pub(super) fn parse(self, text: &str) -> Result<Value<'_>, String> {
        let text = text.trim();
        let whole = |min, max| text.parse().ok().filter(|n| (min..=max).contains(n)).map(Value::Whole);
        let value = match self {
            Self::Boolean => text.to_ascii_lowercase().parse().ok().map(Value::Boolean),
            Self::Short(min, max) => whole(i64::from(min), i64::from(max)),
            Self::Int(min, max) => whole(min.into(), max.into()),
            Self::Long(min, max) => whole(min, max),
            Self::Double(min, max) => text.parse().ok().filter(|n| (min..=max).contains(n)).map(Value::Real),
            Self::Text | Self::Password => Some(Value::Text(text)),
            Self::OneOf(choices) => choices.contains(&text).then_some(Value::Text(text)),
            Self::List => items(text).all(|item| !item.is_empty()).then_some(Value::List(text)),
            Self::ListOf(choices) => {
                items(text).all(|item| choices.contains(&item)).then_some(Value::List(text))
            }
        };
        value.ok_or_else(|| format!("{} is not allowed; use {self}", quote(text)))
    }

    pub(super) const fn whole_bounds(self) -> Option<(i64, i64)> {
        match self {
            Self::Short(min, max) => Some((min as i64, max as i64)),
            Self::Int(min, max) => Some((min as i64, max as i64)),
            Self::Long(min, max) => Some((min, max)),
            _ => None,
        }
    }

    pub(super) fn is_list(self) -> bool {
        matches!(self, Self::List | Self::ListOf(_))
    }
}

impl fmt::Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Boolean => f.write_str("true or false"),
            Self::Short(min, max) => write!(f, "a whole number from {min} to {max}"),
            Self::Int(min, max) => write!(f, "a whole number from {min} to {max}"),
            Self::Long(i64::MIN, i64::MAX) => f.write_str("a whole number"),
            Self::Long(min, i64::MAX) => write!(f, "a whole number, {min} or more"),
            Self::Long(min, max) => write!(f, "a whole number from {min} to {max}"),
            Self::Double(min, f64::MAX) => write!(f, "a number, {min} or more"),
            Self::Double(min, max) => write!(f, "a number from {min} to {max}"),
            Self::Text => f.write_str("text"),
            Self::Password => f.write_str("secret text"),
            Self::OneOf([choices @ .., ""]) => write!(f, "one of {}, or empty", choices.join(", ")),
            Self::OneOf(choices) => write!(f, "one of {}", choices.join(", ")),
            Self::List => f.write_str("a comma-separated list with no empty item"),
            Self::ListOf(choices) => write!(f, "a comma-separated list of {}", choices.join(", ")),
        }
    }
}

/// Users' text for a message: escaped, and cut short.
pub fn quote(text: &str) -> String {
    match text.char_indices().nth(100) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The items of a comma-separated list. An empty text has none.
pub(super) fn items(text: &str) -> impl Iterator<Item = &str> {
    Some(text.trim())
        .filter(|text| !text.is_empty())
        .into_iter()
        .flat_map(|text| text.split(','))
        .map(str::trim)
}

/// A value that its setting allows.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Value<'a> {
    Unset,
    Boolean(bool),
    Whole(i64),
    Real(f64),
    Text(&'a str),
    List(&'a str),
}

impl Value<'_> {
    /// The form that DescribeConfigs reports.
    pub fn canonical(self) -> Option<String> {
        Some(match self {
            Self::Unset => return None,
            Self::Boolean(value) => value.to_string(),
            Self::Whole(value) => value.to_string(),
            Self::Real(value) => format!("{value:?}").replace('e', "E"),
            Self::Text(text) => text.to_owned(),
            Self::List(text) => items(text).collect::<Vec<_>>().join(","),
        })
    }
}
