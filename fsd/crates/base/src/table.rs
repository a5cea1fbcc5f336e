//! Text in columns.

use yarn_sysfs_client::wire::health::{Check, Verdict};

/// Keeps a value on one line, and from steering the terminal.
pub fn plain(value: impl ToString) -> String {
    // Unicode's own line breaks, and the marks that reverse the text after them.
    let moves_text = |c| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    value
        .to_string()
        .replace(|c: char| c.is_control() || moves_text(c), " ")
}

/// The first few of a long list.
pub fn first_few(all: &[impl std::fmt::Display]) -> String {
    const MOST: usize = 5;
    let first: Vec<_> = all.iter().take(MOST).map(plain).collect();
    let rest = all
        .len()
        .checked_sub(MOST + 1)
        .map(|rest| format!(" and {} more", rest + 1));
    first.join(", ") + &rest.unwrap_or_default()
}

/// A value, or `-` for none.
pub fn cell(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), plain)
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows = rows.into_iter().map(|row| row.map(plain));
    let rows: Vec<_> = [header.map(String::from)].into_iter().chain(rows).collect();
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or_default()
    };
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        // Not `{:width$}`, which panics past 65,535.
        let padded =
            |(text, width): (&String, usize)| text.clone() + &" ".repeat(width - text.chars().count() + 2);
        format!(
            "{}\n",
            row.iter().zip(widths).map(padded).collect::<String>().trim_end()
        )
    };
    rows.iter().map(line).collect()
}

/// A finding of `doctor`.
pub fn describe_check(
    Check {
        name,
        verdict,
        finding,
        fix,
    }: &Check,
) -> String {
    let verdict = match verdict {
        Verdict::Ok => "ok",
        Verdict::Skipped => "skipped",
        Verdict::Warning => "WARNING",
        Verdict::Failed => "FAILED",
        Verdict::Unknown => "unknown",
    };
    let fix = fix
        .as_ref()
        .map(|fix| format!("{:22}fix: {}\n", "", plain(fix)))
        .unwrap_or_default();
    format!("{verdict:9}{:13}{}\n{fix}", plain(name), plain(finding))
}
