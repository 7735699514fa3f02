use super::*;

const CLEAN: &str = "timestamp,arrivals\n2026-03-14T23:58:00Z,2\n2026-03-14T23:59:00Z,0\n2026-03-15T00:00:00Z,1\n2026-03-15T00:01:00Z,3\n";

fn traffic(text: &str) -> anyhow::Result<Traffic> {
    parse(text.as_bytes(), &Reading::default())
}

fn error(text: &str) -> String {
    format!("{:#}", traffic(text).unwrap_err())
}

/// The clean rows, with each time in this format.
fn rows(format: &str, separator: &str) -> String {
    let row = |row: &str| {
        let (time, count) = row.split_once(',').unwrap();
        format!("{}{separator}{count}\n", time.parse::<jiff::Timestamp>().unwrap().strftime(format))
    };
    CLEAN.lines().skip(1).map(row).collect()
}

#[test]
fn every_ordinary_form_is_the_same_traffic() {
    let clean = traffic(CLEAN).unwrap();
    assert_eq!((clean.start, &clean.minutes[..]), (1_773_532_680, &[2, 0, 1, 3][..]));
    let console =
        "Id,m1\nStatusCode,Complete\nMessages,\nFull label,jobs NumberOfMessagesSent\nLabel,NumberOfMessagesSent\n";
    let json = r#"{"MetricDataResults": [
        {"Id": "a", "Label": "NumberOfMessagesSent", "Timestamps": ["2026-03-15T01:01:00+01:00", "2026-03-15T00:00:00+00:00"], "Values": [3.0, 1.0]},
        {"Id": "b", "Label": "NumberOfMessagesDeleted", "Timestamps": [], "Values": []},
        {"Id": "a", "Label": "NumberOfMessagesSent", "Timestamps": [1773532680], "Values": [2.0]}], "Messages": []}"#;
    for variant in [
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace('\n', "\n\n,\n"),
        CLEAN.replace("2026-03-14T23:59:00Z,0\n", ""),
        CLEAN.replace(",0\n", ",\n"),
        CLEAN.replace(",3", ",3.0"),
        format!("Queue report\nExported,2026-04-01 09:00\n\n{CLEAN}"),
        format!("{console}{}", rows("%Y/%m/%d %H:%M:%S", ",")),
        CLEAN.lines().skip(1).collect::<Vec<_>>().into_iter().rev().collect::<Vec<_>>().join("\n"),
        CLEAN
            .lines()
            .map(|row| row.split_once(',').map(|(time, count)| format!("{count},{time}\n")).unwrap())
            .collect(),
        rows("%s", ","),
        rows("%s000", ","),
        rows("%Y-%m-%d %H:%M", ","),
        rows("%Y-%m-%dT%H:%M:%S", ","),
        rows("%d/%m/%Y %H:%M", ";"),
        rows("%-m/%-d/%y %-I:%M %p", ","),
        rows("%d.%m.%Y %H:%M:%S", ";"),
        json.into(),
        "sent_at\n1773532681\n1773532739.5\n1773532800\n1773532860\n1773532860\n1773532919\n".into(),
    ] {
        assert_eq!(traffic(&variant).unwrap_or_else(|error| panic!("{error:#}\n{variant}")), clean, "{variant}");
    }
}

#[test]
fn wider_bins_are_spread_over_their_minutes() {
    let spread = traffic("1773532800,5000\n1773533100,0\n1773533700,7\n").unwrap().minutes;
    assert_eq!((spread.len(), spread[..5].iter().sum::<u32>(), spread[15..].iter().sum::<u32>()), (20, 5000, 7));
    assert!(spread[..5].iter().all(|count| (900..1100).contains(count)));
}

#[test]
fn an_ambiguous_date_names_the_flag_that_settles_it() {
    let text = "timestamp,arrivals\n01/02/2026 10:00,5\n01/02/2026 10:01,6\n";
    assert!(error(text).contains("line 2") && error(text).contains("--date-order dmy"));
    let start = |order| parse(text.as_bytes(), &Reading { date_order: Some(order), column: None }).unwrap().start;
    assert_eq!(start(DateOrder::Dmy) - start(DateOrder::Mdy), 30 * 86_400);
}

#[test]
fn several_counting_columns_name_the_flag_that_settles_it() {
    let text = "time,red,blue\n1773532800,1,2\n";
    assert!(error(text).contains("--column"));
    assert_eq!(
        parse(text.as_bytes(), &Reading { date_order: None, column: Some("Blue".into()) }).unwrap().minutes,
        [2]
    );
}

#[test]
fn a_bad_row_is_named_by_its_line_even_if_it_is_the_first() {
    for (good, bad, line) in [
        (",1\n", ",many\n", 4),
        (",1\n", ",-1\n", 4),
        (",2\n", ",NaN\n", 2),
        ("2026-03-14T23:58:00Z", "noon", 2),
        ("03-15T00:01", "13-15T00:01", 5),
    ] {
        for (ending, line) in [("\n", line), ("\r\n", line), ("\r", line), ("\n\n", 2 * line - 1)] {
            let error = error(&CLEAN.replace(good, bad).replace('\n', ending));
            assert!(error.starts_with(&format!("line {line}: ")), "{error}");
        }
    }
}

#[test]
fn digits_may_be_grouped() {
    for (text, mark, expected) in [
        ("1,234", '.', 1234.0),
        ("1.234", '.', 1234.0),
        ("1 234,0", ',', 1234.0),
        ("1.000", ',', 1000.0),
        ("1.000", '.', 1.0),
        ("1.2E+03", '.', 1200.0),
    ] {
        assert_eq!(counts::parse(text, mark), Some(expected), "{text}");
    }
    assert_eq!((counts::parse("12.5", '.'), counts::parse("0.125", '.')), (None, None));
}

#[test]
fn a_trace_that_is_empty_or_past_a_limit_is_refused() {
    assert!(error("timestamp,arrivals\n").contains("no row has a time"));
    assert!(error("timestamp,arrivals\n1773532800,\n1773532860,\n").contains("empty in every row"));
    assert!(error("1773532800,1\n1873532800,1\n").contains("the limit is 100"));
    assert!(error("1773532800,1e12\n").contains("the limit is a billion"));
}
