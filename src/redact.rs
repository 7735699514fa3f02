//! Decides which of a user's text may be repeated in a log, a record or a command's output.
//!
//! A password can be put under any key, so nothing here goes by a key's name. Text is repeated only where its form
//! shows that it is what was asked for.

/// What is printed in place of text that may hold a secret.
pub const WITHHELD: &str = "(not shown)";

const MAX_WORD_LENGTH: usize = 255;
const MAX_QUANTITY_DIGITS: usize = 7;
const MAX_UNIT_LENGTH: usize = 8;

/// Returns true if the text has the form of a name, and not that of an address, a login or a setting. The test is
/// lenient, since a queue may be called almost anything.
pub fn is_name(text: &str) -> bool {
    let has_login = text
        .split_once(':')
        .is_some_and(|(_, rest)| rest.contains('@'));
    !(has_login || text.contains("://") || text.contains('='))
}

/// Returns true if the text is one word of the characters that AWS allows in most names.
pub fn is_word(text: &str) -> bool {
    (1..=MAX_WORD_LENGTH).contains(&text.len())
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

/// Returns true if the text is a short number, perhaps with a short unit: `-5`, `0.1%` or `30 sek`.
pub fn is_quantity(text: &str) -> bool {
    let unit = text.trim_start_matches(|character: char| {
        character.is_ascii_digit() || "-.,".contains(character)
    });
    let digits = text.len() - unit.len();
    (1..=MAX_QUANTITY_DIGITS).contains(&digits)
        && unit.len() <= MAX_UNIT_LENGTH
        && unit
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'%' | b' '))
}

/// Returns the text if it is one word, and [`WITHHELD`] otherwise.
pub fn name(text: &str) -> &str {
    if is_word(text) { text } else { WITHHELD }
}
