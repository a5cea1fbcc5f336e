//! Turns an XML file's bytes into text, in the encoding that its declaration names.

use encoding_rs::{Encoding, UTF_8};

pub(super) struct Decoded {
    /// With line feeds for line endings, and without the declaration. Line numbers are kept.
    pub text: String,
    /// The first line with bytes that mean nothing in the declared encoding, or in one that is not known.
    /// Java, too, reads on after such bytes, except in UTF-8.
    pub unreadable_line: Option<u32>,
}

/// An error is the line and the cause.
pub(super) fn decode(bytes: &[u8]) -> Result<Decoded, (u32, String)> {
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(1024)]);
    // The declaration was readable as ASCII, so a claim of UTF-16 is left over from a conversion.
    let label = declared_label(&head).filter(|label| !label.to_ascii_uppercase().starts_with("UTF"));
    let (text, is_malformed) = match label {
        Some(label) => {
            // An encoding that the library lacks still has readable ASCII.
            let encoding =
                Encoding::for_label_no_replacement(label.as_bytes()).map_or(UTF_8, Encoding::output_encoding);
            let (text, _, is_malformed) = encoding.decode(bytes);
            (text, is_malformed)
        }
        None => {
            let cause = "this is not UTF-8 text; save it as UTF-8, or declare its encoding";
            (
                yarn_sysfs_client::text::decode(bytes).map_err(|error| (error.line as u32, cause.into()))?,
                false,
            )
        }
    };
    if text.contains('\0') {
        return Err((1, "this is not text, or it is UTF-32; save it as UTF-8".into()));
    }
    let text = without_declaration(&text.replace("\r\n", "\n").replace('\r', "\n"));
    let unreadable = text.find(char::REPLACEMENT_CHARACTER).filter(|_| is_malformed);
    Ok(Decoded {
        unreadable_line: unreadable.map(|at| line_at(&text, at)),
        text,
    })
}

pub(super) fn line_at(text: &str, offset: usize) -> u32 {
    1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count() as u32
}

/// The line feeds of `text`, which keep line numbers true where it is taken out.
pub(super) fn line_feeds(text: &str) -> String {
    text.matches('\n').collect()
}

/// XML allows nothing before its declaration, but a pasted file often has a blank line there.
fn declaration(text: &str) -> Option<&str> {
    let rest = text
        .trim_start()
        .strip_prefix("<?xml")
        .filter(|rest| rest.starts_with(char::is_whitespace))?;
    Some(&text[..text.len() - rest.len() + rest.find("?>")? + 2])
}

fn declared_label(text: &str) -> Option<&str> {
    declaration(text)?
        .split_once("encoding")?
        .1
        .split(['"', '\''])
        .nth(1)
}

fn without_declaration(text: &str) -> String {
    let declaration = declaration(text).unwrap_or_default();
    line_feeds(declaration) + &text[declaration.len()..]
}
