//! Which of a user's text may be repeated in a log, a record or a command's output.
//!
//! A password can be put under any key, so nothing here goes by a key's name. Text is repeated only where its form
//! shows that it is what was asked for.

pub const WITHHELD: &str = "(not shown)";

/// Whether it has the form of a name, and not that of an address, a login or a setting. It is wide, since a queue may
/// be called almost anything.
pub fn is_name(text: &str) -> bool {
    let has_login = text
        .split_once(':')
        .is_some_and(|(_, rest)| rest.contains('@'));
    !(has_login || text.contains("://") || text.contains('='))
}

/// One word, as AWS allows them in most names.
pub fn is_word(text: &str) -> bool {
    (1..=255).contains(&text.len())
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

/// A short number, perhaps with a short unit: `-5`, `0.1%` or `30 sek`.
pub fn is_quantity(text: &str) -> bool {
    let unit = text.trim_start_matches(|character: char| {
        character.is_ascii_digit() || "-.,".contains(character)
    });
    let digits = text.len() - unit.len();
    (1..=7).contains(&digits)
        && unit.len() <= 8
        && unit
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'%' | b' '))
}

/// The name, if it is one.
pub fn name(text: &str) -> &str {
    if is_word(text) { text } else { WITHHELD }
}
