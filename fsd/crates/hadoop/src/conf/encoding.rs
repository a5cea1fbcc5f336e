//! Turns an XML file's bytes into text, in the encoding that its declaration names.

use encoding_rs::{Encoding, UTF_8};
use quick_xml::Reader;
use quick_xml::encoding::{DetectedEncoding, detect_encoding};
use quick_xml::events::{BytesDecl, Event};

pub(super) struct Decoded {
    /// With line feeds for line endings, and without the declaration. Line numbers are kept.
    pub text: String,
    /// The first line with bytes that mean nothing in the declared encoding, or in one that is not known.
    /// Java, too, reads on after such bytes, except in UTF-8.
    pub unreadable_line: Option<u32>,
}

/// An error is the line and the cause.
pub(super) fn decode(bytes: &[u8]) -> Result<Decoded, (u32, String)> {
    let declared = declared_encoding(bytes);
    let detected = detect_encoding(bytes).as_ref().map(DetectedEncoding::encoding);
    let (text, used, is_malformed) = declared.or(detected).unwrap_or(UTF_8).decode(bytes);
    if text.contains('\0') {
        let cause = "this is not text, or it is UTF-32, or UTF-16 with no byte order mark; save it as UTF-8";
        return Err((1, cause.into()));
    }
    let text = without_declaration(&text.replace("\r\n", "\n").replace('\r', "\n"));
    let unreadable = text.find(char::REPLACEMENT_CHARACTER).filter(|_| is_malformed);
    let unreadable_line = unreadable.map(|at| line_at(&text, at));
    if let (Some(line), None) = (unreadable_line, declared) {
        let name = used.name();
        let cause = format!("this is not {name} text; save it as UTF-8, or declare its encoding");
        return Err((line, cause));
    }
    Ok(Decoded {
        text,
        unreadable_line,
    })
}

/// `None` for the UTFs, which the first bytes tell apart. A claim of UTF-16 that can be read as ASCII is
/// left over from a conversion.
fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(1024)]);
    let (declaration, _) = declaration(&head)?;
    let label = declaration.encoding()?.ok()?;
    if label.to_ascii_uppercase().starts_with("UTF") {
        return None;
    }
    // An encoding that the library lacks still has readable ASCII.
    let known = Encoding::for_label_no_replacement(label.as_bytes());
    Some(known.map_or(UTF_8, Encoding::output_encoding))
}

pub(super) fn line_at(text: &str, offset: usize) -> u32 {
    1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count() as u32
}

/// The line feeds of `text`, which keep line numbers true where it is taken out.
pub(super) fn line_feeds(text: &str) -> String {
    text.matches('\n').collect()
}

/// The declaration, and where it ends. XML allows nothing before it, but a pasted file often has a blank line.
fn declaration(text: &str) -> Option<(BytesDecl<'_>, usize)> {
    let trimmed = text.trim_start();
    let mut reader = Reader::from_str(trimmed);
    let Ok(Event::Decl(declaration)) = reader.read_event() else {
        return None;
    };
    let end = text.len() - reader.into_inner().len();
    Some((declaration, end))
}

fn without_declaration(text: &str) -> String {
    let end = declaration(text).map_or(0, |(_, end)| end);
    line_feeds(&text[..end]) + &text[end..]
}
