//! Cuts the text of a document type into pieces.

const QUOTES: [char; 2] = ['"', '\''];

/// What follows the comment or processing instruction at the start of `text`.
pub(super) fn skip_comment(text: &str) -> Option<&str> {
    let skip = |(open, close)| Some(text.strip_prefix(open)?.split_once(close)?.1);
    [("<!--", "-->"), ("<?", "?>")].into_iter().find_map(skip)
}

/// The name in the `%name;` or `&name;` at the start of `text`, and what follows it.
pub(super) fn reference(sign: char, text: &str) -> Option<(&str, &str)> {
    let text = text.strip_prefix(sign)?;
    let end = text
        .find(|c: char| !c.is_alphanumeric() && !"._-:".contains(c))
        .filter(|end| *end > 0)?;
    Some((&text[..end], text[end..].strip_prefix(';')?))
}

/// Splits before the first of `ends` that is outside quotes.
pub(super) fn split_unquoted<'t>(text: &'t str, ends: &[char]) -> Result<(&'t str, &'t str), &'static str> {
    let mut quote = None;
    for (at, c) in text.char_indices() {
        match quote {
            None if ends.contains(&c) => return Ok(text.split_at(at)),
            None if QUOTES.contains(&c) => quote = Some(c),
            Some(open) if c == open => quote = None,
            _ => {}
        }
    }
    Err("a declaration is not closed")
}

/// Splits at white space outside quotes.
pub(super) fn words(text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    let mut rest = text.trim_ascii();
    while !rest.is_empty() {
        let (word, after) = split_unquoted(rest, &[' ', '\t', '\n']).unwrap_or((rest, ""));
        words.push(word);
        rest = after.trim_ascii_start();
    }
    words
}

pub(super) fn unquote(word: &str) -> Option<&str> {
    QUOTES
        .into_iter()
        .find_map(|quote| word.strip_prefix(quote)?.strip_suffix(quote))
}

/// Replaces `&#65;` and `&#x41;`. What is malformed stays, for the XML parser to report.
pub(super) fn replace_character_references(text: &str) -> String {
    fn character(piece: &str) -> Option<(char, &str)> {
        let (number, rest) = piece.split_once(';')?;
        let (digits, radix) = number
            .strip_prefix('x')
            .map_or((number, 10), |digits| (digits, 16));
        Some((char::from_u32(u32::from_str_radix(digits, radix).ok()?)?, rest))
    }
    let mut pieces = text.split("&#");
    let mut replaced = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        replaced += &character(piece).map_or_else(|| format!("&#{piece}"), |(c, rest)| format!("{c}{rest}"));
    }
    replaced
}
