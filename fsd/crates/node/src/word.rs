//! Which of users' names may stand in a view's files.

/// Whether a name is safe both as a file name and as one field of a line.
pub fn is_word(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_graphic() && byte != b'/' && byte != b'#';
    let is_safe = |c: char| match u8::try_from(c) {
        Ok(byte) if byte.is_ascii() => is_plain(byte),
        _ => !c.is_whitespace() && !c.is_control(),
    };
    name.len() <= 255
        && name != "."
        && !name.as_bytes().windows(2).any(|pair| pair == b"..")
        && (name.bytes().all(is_plain) || name.chars().all(is_safe))
}
