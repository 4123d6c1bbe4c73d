//! From a client's certificate to its name: the subject as Java writes it, then `ssl.principal.mapping.rules`. Kafka's
//! counterpart is `SslPrincipalMapper` (KIP-371).

use std::fmt::Write;

use regex_lite::{Captures, Regex};
use x509_parser::asn1_rs::{Any, FromDer, Tag, ToDer};
use x509_parser::x509::AttributeTypeAndValue;

/// The attributes that RFC 2253 has words for. Any other is its number, and its value in hex.
const KEYWORDS: [(&str, &str); 9] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];
const FORM: &str =
    "use DEFAULT or RULE:pattern/replacement/ with L or U after it if wanted, and commas between";

pub fn subject(certificate: &[u8]) -> Option<String> {
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
    // x509-parser stops silently at an attribute that it cannot read, and the shortened subject could be that of
    // another user.
    if count_attributes(certificate.subject().as_raw())? != certificate.subject().iter_attributes().count() {
        return None;
    }
    let mut parts = Vec::new();
    for part in certificate.subject().iter() {
        parts.push(part.iter().map(attribute).collect::<Option<Vec<_>>>()?.join("+"));
    }
    parts.reverse();
    Some(parts.join(","))
}

/// A name is a sequence of sets of attributes.
fn count_attributes(name: &[u8]) -> Option<usize> {
    let sets = contents(contents(name)?.first()?)?;
    sets.into_iter().map(|set| Some(contents(set)?.len())).sum()
}

/// What each of a run of DER values holds.
fn contents(mut der: &[u8]) -> Option<Vec<&[u8]>> {
    let mut contents = Vec::new();
    while !der.is_empty() {
        let (rest, value) = Any::from_der(der).ok()?;
        contents.push(value.data);
        der = rest;
    }
    Some(contents)
}

fn attribute(attribute: &AttributeTypeAndValue<'_>) -> Option<String> {
    let number = attribute.attr_type().to_id_string();
    let value = attribute.attr_value();
    let keyword = KEYWORDS.iter().find(|(known, _)| *known == number).map(|&(_, keyword)| keyword);
    let text = match value.tag() {
        Tag::BmpString => {
            let units = value.data.as_chunks().0.iter().copied().map(u16::from_be_bytes);
            char::decode_utf16(units).collect::<Result<String, _>>().ok()
        }
        Tag::TeletexString => Some(value.data.iter().copied().map(char::from).collect()),
        _ => attribute.as_str().ok().map(String::from),
    };
    if let Some((keyword, text)) = keyword.zip(text) {
        return Some(format!("{keyword}={}", escape(&text)));
    }
    let mut written = format!("{}=#", keyword.unwrap_or(&number));
    value.to_der_vec().ok()?.iter().try_for_each(|byte| write!(written, "{byte:02x}")).ok()?;
    Some(written)
}

fn escape(text: &str) -> String {
    let is_blank = |c| c == ' ' || c == '\r';
    let inner = text.len() - text.trim_start_matches(is_blank).len()..text.trim_end_matches(is_blank).len();
    let mut escaped = String::new();
    for (at, c) in text.char_indices() {
        match c {
            '\0' => escaped.push_str("\\00"),
            _ if ",=+<>#;\"\\".contains(c) || !inner.contains(&at) => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

pub struct PrincipalMapper(Vec<MappingRule>);

enum MappingRule {
    Default,
    Replace { pattern: Regex, replacement: String, case: fn(&str) -> String },
}

impl PrincipalMapper {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut rules = Vec::new();
        let mut rest = text.trim();
        while !rest.is_empty() {
            let (rule, after) = MappingRule::parse(rest)?;
            rules.push(rule);
            let after = after.trim_start();
            rest = if after.is_empty() { after } else { after.strip_prefix(',').ok_or(FORM)?.trim_start() };
        }
        Ok(Self(rules))
    }

    /// By the first rule that matches the whole subject.
    pub fn apply(&self, subject: &str) -> Option<String> {
        self.0.iter().find_map(|rule| match rule {
            MappingRule::Default => Some(subject.into()),
            MappingRule::Replace { pattern, replacement, case } => {
                Some(case(&expand(replacement, &pattern.captures(subject)?)))
            }
        })
    }
}

impl MappingRule {
    fn parse(text: &str) -> Result<(Self, &str), String> {
        if let Some(rest) = text.strip_prefix("DEFAULT") {
            return Ok((Self::Default, rest));
        }
        let (pattern, rest) = text.strip_prefix("RULE:").and_then(up_to_slash).ok_or(FORM)?;
        let (replacement, rest) = up_to_slash(rest).ok_or(FORM)?;
        let (case, rest): (fn(&str) -> String, _) = match rest.split_at_checked(1) {
            Some(("L", rest)) => (str::to_lowercase, rest),
            Some(("U", rest)) => (str::to_uppercase, rest),
            _ => (str::to_owned, rest),
        };
        // The pattern is compiled alone first, so that a stray parenthesis cannot pair with those added around it.
        let whole = Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
        let pattern = whole.map_err(|error| format!("{pattern:?} is not a usable pattern: {error}"))?;
        Ok((Self::Replace { pattern, replacement: replacement.into(), case }, rest))
    }
}

/// Splits at the first slash that has no backslash before it.
fn up_to_slash(text: &str) -> Option<(&str, &str)> {
    let mut is_escaped = false;
    text.split_once(|c| {
        let ends = c == '/' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        ends
    })
}

/// As Java does: `$1` takes as many digits as still name a group, and one that names none stays as it is.
fn expand(replacement: &str, groups: &Captures<'_>) -> String {
    let mut name = String::new();
    let mut chars = replacement.chars().peekable();
    while let Some(c) = chars.next() {
        let mut group = None;
        while c == '$'
            && let Some(digit) = chars.peek().and_then(|next| next.to_digit(10))
            && let longer = 10 * group.unwrap_or(0) + digit as usize
            && longer < groups.len()
        {
            group = Some(longer);
            chars.next();
        }
        match (c, group) {
            (_, Some(group)) => name.push_str(groups.get(group).map_or("", |found| found.as_str())),
            ('\\', _) => name.extend(chars.next()),
            _ => name.push(c),
        }
    }
    name
}
