//! How a record is printed. Kafka's counterpart is `DefaultMessageFormatter`.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::cli::connect::boolean;
use crate::cli::output::to_json;
use crate::client::TopicPartition;
use crate::config::quote;
use crate::text::printable;
use crate::wire::batch::Record;

/// In the order in which Kafka's consumer prints them.
const FIELDS: [&str; 6] = ["timestamp", "partition", "offset", "headers", "key", "value"];

pub struct RecordFormat {
    is_json: bool,
    /// A terminal gets control characters escaped. Any other output gets the bytes as they are.
    is_terminal: bool,
    shown: [bool; FIELDS.len()],
    separator: String,
}

impl RecordFormat {
    pub fn new(is_json: bool, properties: &[(String, String)]) -> Result<Self, String> {
        let shown = FIELDS.map(|field| field == "value");
        let mut format =
            Self { is_json, is_terminal: io::stdout().is_terminal(), shown, separator: "\t".into() };
        for (key, value) in properties {
            match FIELDS.iter().position(|&field| key.strip_prefix("print.") == Some(field)) {
                Some(field) => format.shown[field] = boolean(key, value)?,
                None if key == "key.separator" => format.separator.clone_from(value),
                None => {
                    return Err(format!(
                        "{} is not allowed; use key.separator or print.{}",
                        quote(key),
                        FIELDS.join(", print.")
                    ));
                }
            }
        }
        Ok(format)
    }

    pub fn print(
        &self,
        out: &mut impl Write,
        topic_partition: &TopicPartition,
        record: &Record<'_>,
    ) -> io::Result<()> {
        if self.is_json {
            return writeln!(out, "{}", to_json(&object(topic_partition, record)));
        }
        let shown = FIELDS.iter().zip(self.shown).filter(|&(_, is_shown)| is_shown);
        for (index, (&name, _)) in shown.enumerate() {
            out.write_all(if index == 0 { b"" } else { self.separator.as_bytes() })?;
            let field = field(name, topic_partition, record);
            match self.is_terminal {
                true => out.write_all(printable(&String::from_utf8_lossy(&field)).as_bytes())?,
                false => out.write_all(&field)?,
            }
        }
        out.write_all(b"\n")
    }
}

fn field<'a>(name: &str, topic_partition: &TopicPartition, record: &Record<'a>) -> Cow<'a, [u8]> {
    let or_null = |bytes: Option<&'a [u8]>| bytes.unwrap_or(b"null");
    match name {
        "timestamp" => format!("Timestamp:{}", record.timestamp).into_bytes().into(),
        "partition" => format!("Partition:{}", topic_partition.index).into_bytes().into(),
        "offset" => format!("Offset:{}", record.offset).into_bytes().into(),
        "headers" if record.headers().next().is_none() => b"NO_HEADERS".into(),
        "headers" => {
            let parts = record.headers().flat_map(|header| [b",", header.key, b":", or_null(header.value)]);
            parts.skip(1).flatten().copied().collect()
        }
        "key" => or_null(record.key).into(),
        _ => or_null(record.value).into(),
    }
}

fn object(topic_partition: &TopicPartition, record: &Record<'_>) -> Value {
    let text = |bytes: &[u8]| {
        str::from_utf8(bytes).map_or_else(|_| json!({ "base64": BASE64_STANDARD.encode(bytes) }), Value::from)
    };
    let headers: Vec<_> = record
        .headers()
        .map(|header| json!({ "key": text(header.key), "value": header.value.map(text) }))
        .collect();
    json!({
        "topic": *topic_partition.topic,
        "partition": topic_partition.index,
        "offset": record.offset,
        "timestamp": record.timestamp,
        "key": record.key.map(text),
        "value": record.value.map(text),
        "headers": headers,
    })
}
