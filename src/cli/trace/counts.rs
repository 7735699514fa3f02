//! A count of messages, however its digits are grouped.

/// A count is whole, so `1,234` and `1.234` are both 1234. Only `1,000` and `1.000` need to know the
/// file's decimal mark.
pub fn parse(text: &str, decimal_mark: char) -> Option<f64> {
    let text: String = text.chars().filter(|&letter| !letter.is_whitespace() && !"'’_".contains(letter)).collect();
    let other_mark = if decimal_mark == '.' { ',' } else { '.' };
    [(decimal_mark, other_mark), (other_mark, decimal_mark)].into_iter().find_map(|(decimal, group)| {
        let (whole, fraction) = text.split_once(decimal).unwrap_or((&text, ""));
        let grouped_well =
            whole.split(group).skip(1).all(|digits| digits.len() == 3) && !whole.starts_with(&['0', group][..]);
        let digits = if grouped_well { whole.replace(group, "") } else { whole.to_owned() };
        let plain = if fraction.is_empty() { digits } else { format!("{digits}.{fraction}") };
        plain.parse().ok().filter(|&count| is_count(count))
    })
}

pub fn is_count(number: f64) -> bool {
    number >= 0.0 && number.fract() == 0.0
}
