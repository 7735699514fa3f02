//! Parses a count of messages, however its digits are grouped. A count that was computed may have a fraction.

/// The two decimal marks. Whichever is not a number's decimal mark may group its thousands.
pub const MARKS: [char; 2] = ['.', ','];

/// Returns the count, or `None` if the text is not one under this decimal mark.
pub fn parse(text: &str, decimal_mark: char) -> Option<f64> {
    let text: String = text
        .chars()
        .filter(|&letter| !letter.is_whitespace() && !"'’_".contains(letter))
        .collect();
    let group_mark = if decimal_mark == '.' { ',' } else { '.' };
    let whole = text.split(decimal_mark).next().unwrap_or_default();
    let is_grouped_well = whole.split_once(group_mark).is_none_or(|(first, others)| {
        (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && others.split(group_mark).all(|digits| digits.len() == 3)
    });
    let rest = text[whole.len()..].replace(decimal_mark, ".");
    let number = format!("{}{rest}", whole.replace(group_mark, "")).parse();
    number
        .ok()
        .filter(|&count| is_grouped_well && is_count(count))
}

/// Returns true if the text is a count under either mark.
pub fn can_parse(text: &str) -> bool {
    MARKS.iter().any(|&mark| parse(text, mark).is_some())
}

/// Returns true if the text is one of the ways in which dashboards mark a minute without data.
pub fn is_gap(text: &str) -> bool {
    ["", "null", "none", "n/a", "-"]
        .iter()
        .any(|mark| text.eq_ignore_ascii_case(mark))
}

pub fn is_count(number: f64) -> bool {
    number >= 0.0 && number.is_finite()
}
