//! Writes each entity's text in the place of its reference.
//!
//! The XML parser cannot be left to do it: it misreads a reference inside an entity that comes from another file.

use super::dtd::{Dtd, check_expansion};
use super::dtd_syntax::{reference, skip_comment};

const PREDEFINED: [&str; 5] = ["amp", "lt", "gt", "apos", "quot"];

pub(super) struct Expanded {
    pub text: String,
    /// For each line of `text`, its line in the file. An entity's lines all have that of its reference.
    pub file_lines: Vec<u32>,
    file_line: u32,
    expanded_bytes: usize,
}

/// A reference to an entity that has no text stays, for the parser to report. An error is the line and the cause.
pub(super) fn expand(text: &str, dtd: &Dtd) -> Result<Expanded, (u32, String)> {
    let mut expanded = Expanded {
        text: String::with_capacity(text.len()),
        file_lines: vec![1],
        file_line: 1,
        expanded_bytes: 0,
    };
    match expanded.write(text, dtd, 0) {
        Ok(()) => Ok(expanded),
        Err(cause) => Err((expanded.file_line, cause)),
    }
}

impl Expanded {
    fn write(&mut self, mut text: &str, dtd: &Dtd, depth: usize) -> Result<(), String> {
        while !text.is_empty() {
            if let Some((name, rest)) = reference('&', text).filter(|(name, _)| !PREDEFINED.contains(name))
                && let Some(Ok(entity)) = dtd.entities.get(name)
            {
                self.expanded_bytes += entity.len() + 1;
                check_expansion(self.expanded_bytes, depth)?;
                if entity.contains('<') {
                    self.write(entity, dtd, depth + 1)?;
                } else {
                    // Its quotes must not end an attribute.
                    let entity = entity.replace('\'', "&apos;").replace('"', "&quot;");
                    self.write(&entity, dtd, depth + 1)?;
                }
                text = rest;
                continue;
            }
            let (verbatim, rest) = text.split_at(verbatim_length(text));
            self.text += verbatim;
            for _ in verbatim.matches('\n') {
                self.file_line += u32::from(depth == 0);
                self.file_lines.push(self.file_line);
            }
            text = rest;
        }
        Ok(())
    }
}

/// How far it is to the next place where a reference or a comment can start. A comment and CDATA are passed whole.
fn verbatim_length(text: &str) -> usize {
    let rest = if let Some(data) = text.strip_prefix("<![CDATA[") {
        data.split_once("]]>").map(|(_, rest)| rest)
    } else if text.starts_with("<!--") || text.starts_with("<?") {
        skip_comment(text)
    } else {
        let next = text.match_indices(['&', '<']).find(|(at, _)| *at > 0);
        next.map(|(at, _)| &text[at..])
    };
    text.len() - rest.map_or(0, str::len)
}
