//! Turns a file, as an editor may have saved it, into plain UTF-8.

use std::borrow::Cow;

use encoding_rs::UTF_8;

/// Bytes that are neither UTF-8, nor UTF-16 with a byte order mark.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause} at line {line}, column {column}; save the file as UTF-8")]
pub struct DecodeError {
    pub cause: &'static str,
    pub line: usize,
    pub column: usize,
}

impl DecodeError {
    fn at_first(found: char, text: &str, cause: &'static str) -> Self {
        let valid = text.split(found).next().unwrap_or_default();
        let last_line = valid.rsplit('\n').next().unwrap_or_default();
        Self {
            cause,
            line: 1 + valid.matches('\n').count(),
            column: 1 + last_line.chars().count(),
        }
    }
}

/// Reads UTF-8, or what a byte order mark names, and drops the mark. Plain UTF-8 is borrowed unchanged.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, DecodeError> {
    let (text, encoding, is_malformed) = UTF_8.decode(bytes);
    if text.contains('\0') {
        let cause = "a zero byte, as in UTF-16 without a byte order mark,";
        return Err(DecodeError::at_first('\0', &text, cause));
    }
    if is_malformed {
        let cause = if encoding == UTF_8 {
            "not valid UTF-8"
        } else {
            "not valid UTF-16"
        };
        return Err(DecodeError::at_first(char::REPLACEMENT_CHARACTER, &text, cause));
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
