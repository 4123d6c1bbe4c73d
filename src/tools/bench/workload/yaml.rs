//! Reads the top-level fields of a YAML file as text, each with its line.

use std::fmt;

use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde_saphyr::{Error, MessageFormatter, Spanned, UserMessageFormatter};

use crate::config::quote;
use crate::text::NOT_TEXT;

pub struct YamlField {
    pub name: String,
    pub line: u64,
    /// `None` if it is null, or was not wanted.
    pub value: Option<String>,
}

pub struct YamlError {
    pub line: u64,
    pub problem: String,
}

/// A wanted field must hold a scalar. The others may hold anything.
pub fn read_fields(text: &str, is_wanted: fn(&str) -> bool) -> Result<Vec<YamlField>, YamlError> {
    let mut fields = Vec::new();
    let visitor = FieldVisitor { fields: &mut fields, is_wanted };
    let Err(error) = serde_saphyr::with_deserializer_from_str(text, |yaml| yaml.deserialize_map(visitor))
    else {
        return Ok(fields);
    };
    let line = error.location().map_or(1, |location| location.line());
    let (line, problem) = match (error.without_snippet(), fields.last()) {
        // UTF-16 with no byte order mark ends here, at its first NUL.
        _ if text.lines().nth(line.saturating_sub(1) as usize).is_some_and(|line| line.contains('\0')) => {
            (line, NOT_TEXT.into())
        }
        (Error::DuplicateMappingKey { key: Some(key), .. }, _) => {
            (line, format!("{} is set twice", quote(key)))
        }
        (Error::Unexpected { .. }, Some(field)) if is_wanted(&field.name) && field.value.is_none() => {
            (field.line, format!("{}: it takes one plain value", field.name))
        }
        (Error::Unexpected { .. }, _) => (line, "a workload is lines of the form `field: value`".into()),
        (error, _) => (line, UserMessageFormatter.format_message(error).into_owned()),
    };
    Err(YamlError { line, problem })
}

/// Adds each field before it reads the value, so that an error there can name the field.
struct FieldVisitor<'a> {
    fields: &'a mut Vec<YamlField>,
    is_wanted: fn(&str) -> bool,
}

impl<'de> Visitor<'de> for FieldVisitor<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("lines of the form `field: value`")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<Spanned<String>>()? {
            let field =
                self.fields.push_mut(YamlField { line: key.referenced.line(), name: key.value, value: None });
            if (self.is_wanted)(&field.name) {
                field.value = map.next_value()?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}
