//! Turns a file into text and back, so that no byte changes that was not edited.

use anyhow::{Context, Result};

const BOM: char = '\u{feff}';

#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Utf8 {
        has_bom: bool,
    },
    Utf16 {
        is_big_endian: bool,
        has_bom: bool,
    },
    /// Any other superset of ASCII, as one character for each byte. Only ASCII is ever added to it.
    Bytes,
}

pub(super) fn decode(bytes: &[u8]) -> Result<(String, Encoding)> {
    let without_bom = |text: &str| {
        (
            text.strip_prefix(BOM).unwrap_or(text).to_owned(),
            text.starts_with(BOM),
        )
    };
    let is_big_endian = matches!(bytes, [0xfe, 0xff, ..] | [0, b'<', ..]);
    if is_big_endian || matches!(bytes, [0xff, 0xfe, ..] | [b'<', 0, ..]) {
        let unit = if is_big_endian {
            u16::from_be_bytes
        } else {
            u16::from_le_bytes
        };
        let (pairs, rest) = bytes.as_chunks();
        let text = String::from_utf16(&Vec::from_iter(pairs.iter().copied().map(unit))).ok();
        let (text, has_bom) = without_bom(
            &text
                .filter(|_| rest.is_empty())
                .context("it is not valid UTF-16")?,
        );
        return Ok((
            text,
            Encoding::Utf16 {
                is_big_endian,
                has_bom,
            },
        ));
    }
    Ok(match str::from_utf8(bytes).map(without_bom) {
        Ok((text, has_bom)) => (text, Encoding::Utf8 { has_bom }),
        Err(_) => (bytes.iter().copied().map(char::from).collect(), Encoding::Bytes),
    })
}

impl Encoding {
    pub fn encode(self, text: &str) -> Vec<u8> {
        let marked = |has_bom: bool| String::from_iter(has_bom.then_some(BOM)) + text;
        match self {
            Self::Utf8 { has_bom } => marked(has_bom).into_bytes(),
            Self::Utf16 {
                is_big_endian,
                has_bom,
            } => {
                let bytes = if is_big_endian {
                    u16::to_be_bytes
                } else {
                    u16::to_le_bytes
                };
                marked(has_bom).encode_utf16().flat_map(bytes).collect()
            }
            Self::Bytes => text.chars().map(|character| character as u8).collect(),
        }
    }
}

/// As the first line has it.
pub(super) fn line_end(text: &str) -> &'static str {
    match text.find(['\r', '\n']).map(|at| &text[at..]) {
        Some(rest) if rest.starts_with("\r\n") => "\r\n",
        Some(rest) if rest.starts_with('\r') => "\r",
        _ => "\n",
    }
}

/// What stands before `at` on its line, if that is only white space.
pub(super) fn indent_at(text: &str, at: usize) -> Option<&str> {
    let line = text[..at].rsplit(['\r', '\n']).next()?;
    line.trim_start_matches([' ', '\t']).is_empty().then_some(line)
}

pub(super) fn splice(text: &str, range: std::ops::Range<usize>, new: &str) -> String {
    [&text[..range.start], new, &text[range.end..]].concat()
}
