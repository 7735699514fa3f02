//! A count of messages, however its digits are grouped.

/// `None` for what is not a whole number under this decimal mark.
pub fn parse(text: &str, decimal_mark: char) -> Option<f64> {
    let text: String = text
        .chars()
        .filter(|&letter| !letter.is_whitespace() && !"'’_".contains(letter))
        .collect();
    let group_mark = if decimal_mark == '.' { ',' } else { '.' };
    let (whole, fraction) = text.split_once(decimal_mark).unwrap_or((&text, "0"));
    let grouped_well = whole
        .split(group_mark)
        .skip(1)
        .all(|digits| digits.len() == 3)
        && !whole.starts_with(&format!("0{group_mark}"));
    let number = if whole.contains(['e', 'E']) {
        whole.parse()
    } else {
        format!("{}.{fraction}", whole.replace(group_mark, "")).parse()
    };
    number
        .ok()
        .filter(|&count| grouped_well && !whole.is_empty() && is_count(count))
}

/// Under whichever mark makes it one, `preferred` first.
pub fn parse_either(text: &str, preferred: char) -> Option<f64> {
    parse(text, preferred).or_else(|| parse(text, if preferred == '.' { ',' } else { '.' }))
}

/// As in `1,250` under a decimal comma: it may be a fraction, or have its thousands grouped.
pub fn is_ambiguous(text: &str, decimal_mark: char) -> bool {
    let are_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    text.split_once(decimal_mark)
        .is_some_and(|(whole, fraction)| {
            (1..=3).contains(&whole.len())
                && !whole.starts_with('0')
                && fraction.len() == 3
                && are_digits(whole)
                && are_digits(fraction)
        })
}

/// How dashboards mark a minute without data.
pub fn is_gap(text: &str) -> bool {
    ["", "null", "none", "n/a", "-"]
        .iter()
        .any(|mark| text.eq_ignore_ascii_case(mark))
}

pub fn is_count(number: f64) -> bool {
    number >= 0.0 && number.fract() == 0.0
}
