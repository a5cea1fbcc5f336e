//! Turns a file, as an editor may have saved it, into plain UTF-8.

use std::borrow::Cow;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

/// Bytes that are neither UTF-8 nor UTF-16.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not valid {encoding} at line {line}, column {column}; save the file as UTF-8")]
pub struct DecodeError {
    pub encoding: &'static str,
    pub line: usize,
    pub column: usize,
}

impl DecodeError {
    /// The place of the first replacement character, which the decoder puts for bad bytes.
    fn in_text(decoded: &str, encoding: &'static str) -> Self {
        let valid = decoded
            .split(char::REPLACEMENT_CHARACTER)
            .next()
            .unwrap_or_default();
        let last_line = valid.rsplit('\n').next().unwrap_or_default();
        Self {
            encoding,
            line: 1 + valid.matches('\n').count(),
            column: 1 + last_line.chars().count(),
        }
    }
}

/// Drops a byte order mark and converts UTF-16. Plain UTF-8 is borrowed unchanged.
///
/// UTF-16 without a mark is known by the zero byte in its first character, which is ASCII in
/// every format read here.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, DecodeError> {
    let unmarked = match bytes {
        [1..=0x7F, 0, ..] => UTF_16LE,
        [0, 1..=0x7F, ..] => UTF_16BE,
        _ => UTF_8,
    };
    let (text, encoding, is_malformed) = unmarked.decode(bytes);
    if is_malformed {
        return Err(DecodeError::in_text(
            &text,
            if encoding == UTF_8 { "UTF-8" } else { "UTF-16" },
        ));
    }
    Ok(text)
}

/// The parser says what it expected. For the two commonest slips, this also says what it found.
pub fn explain_json_error(text: &str, error: &serde_json::Error) -> String {
    let line_start: usize = text
        .split_inclusive('\n')
        .take(error.line().saturating_sub(1))
        .map(str::len)
        .sum();
    let (before, rest) = text
        .split_at_checked(line_start + error.column().saturating_sub(1))
        .unwrap_or_default();
    let hint = match rest.chars().next().filter(|_| error.is_syntax()) {
        Some('/' | '#') => "; JSON has no comments",
        Some('}' | ']') if before.trim_end().ends_with(',') => "; remove the comma before that",
        _ => "",
    };
    format!("{error}{hint}")
}
