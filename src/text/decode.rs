//! Turns the bytes of a user's file into text.

use std::borrow::Cow;

/// The message for a key or value that fails [`is_text`].
pub const NOT_TEXT: &str = "this line has bytes that are not UTF-8 text; save the file as UTF-8";

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("line {line} has bytes that are not UTF-8 text; save the file as UTF-8")]
pub struct NotText {
    /// From 1.
    pub line: usize,
}

/// Reads UTF-8, or the encoding that a byte order mark names.
///
/// Malformed bytes become U+FFFD, so that they do no harm in a comment. The caller checks the parts that it uses,
/// with [`is_text`] or [`check_text`].
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// False for decoded text that had malformed bytes, or NUL.
pub fn is_text(decoded: &str) -> bool {
    !decoded.contains([char::REPLACEMENT_CHARACTER, '\0'])
}

/// Finds the first line that fails [`is_text`].
pub fn check_text(decoded: &str) -> Result<(), NotText> {
    decoded.lines().position(|line| !is_text(line)).map_or(Ok(()), |index| Err(NotText { line: index + 1 }))
}
