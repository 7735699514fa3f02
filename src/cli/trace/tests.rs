use super::times::DateOrder;
use super::*;

const CLEAN: &str = "timestamp,arrivals\n2026-03-14T23:58:00Z,2\n2026-03-14T23:59:00Z,0\n2026-03-15T00:00:00Z,1\n2026-03-15T00:01:00Z,3\n";

fn traffic(text: &str) -> anyhow::Result<Traffic> {
    traffic_with(text, Options::default())
}

fn traffic_with(text: &str, options: Options) -> anyhow::Result<Traffic> {
    parse(text.as_bytes(), &options).map(|trace| trace.traffic)
}

fn error(text: &str) -> String {
    format!("{:#}", traffic(text).unwrap_err())
}

/// Returns the rows of `CLEAN`, with each time in this format.
fn rows(format: &str, separator: &str) -> String {
    let row = |row: &str| {
        let (time, count) = row.split_once(',').unwrap();
        format!(
            "{}{separator}{count}\n",
            time.parse::<jiff::Timestamp>().unwrap().strftime(format)
        )
    };
    CLEAN.lines().skip(1).map(row).collect()
}

/// Returns the rows of `CLEAN`, each written as `pattern` with its `{time}` and `{count}`.
fn rows_by_pattern(pattern: &str, between: &str) -> String {
    let rows = CLEAN.lines().skip(1).filter_map(|row| row.split_once(','));
    rows.map(|(time, count)| pattern.replace("{time}", time).replace("{count}", count))
        .collect::<Vec<_>>()
        .join(between)
}

#[test]
fn it_says_how_it_read_the_file() {
    let how = parse(CLEAN.as_bytes(), &Options::default()).unwrap().note;
    assert_eq!(
        how,
        r#"Read 6 messages in steps of 1m, from the times in column "timestamp" and the counts in column "arrivals"."#
    );
}

#[test]
fn a_number_that_could_be_two_is_never_guessed() {
    let semicolons = "time;count\n1773532800;999\n1773532860;1,000\n1773532920;1,250\n";
    assert!(error(semicolons).contains("line 3") && error(semicolons).contains("--decimal-mark"));
    assert_eq!(
        traffic_with(
            semicolons,
            Options {
                decimal_mark: Some('.'),
                ..Options::default()
            }
        )
        .unwrap()
        .messages(),
        3249
    );
    assert!(error("time,count\n1773532800,1.042\n").contains("--decimal-mark"));
    assert!(error("time,count\n1773532800,1,234\n").contains("a cell too many"));
    assert!(error("1773532800,9\n1773532860,1,234\n").contains("a cell too many"));
    for (text, messages) in [
        ("time,count\n1773532800,\"1,234\"\n", 1234),
        ("time;count\n1773532800;1.234\n", 1234),
        ("time,count\n1773532800,7.000\n", 7),
    ] {
        assert_eq!(traffic(text).unwrap().messages(), messages);
    }
}

#[test]
fn a_column_of_other_numbers_is_not_summed() {
    let rows: String = (0..18)
        .map(|row| format!("{},{}\n", 1_773_532_800 + row * row * 3, 1000 + row))
        .collect();
    for heading in ["id", "bytes"] {
        let text = format!("created_at,{heading}\n{rows}");
        assert!(
            error(&text).contains(&format!("column \"{heading}\" may not be a count")),
            "{}",
            error(&text)
        );
        assert_eq!(
            traffic_with(
                &text,
                Options {
                    row_per_message: true,
                    ..Options::default()
                }
            )
            .unwrap()
            .messages(),
            18
        );
    }
    assert_eq!(
        traffic(&CLEAN.replace("arrivals", "orders"))
            .unwrap()
            .messages(),
        6
    );
}

#[test]
fn one_late_row_does_not_change_the_step() {
    let rows = |late: i64| {
        (0..12)
            .map(|row| {
                format!(
                    "{},300\n",
                    1_773_532_800 + row * 300 + late * i64::from(row == 4)
                )
            })
            .collect::<String>()
    };
    assert_eq!(traffic(&rows(60)).unwrap(), traffic(&rows(0)).unwrap());
}

#[test]
fn a_queues_length_is_not_played_as_its_arrivals() {
    let gauge = "ApproximateNumberOfMessagesVisible";
    for text in [
        CLEAN.replace("arrivals", gauge),
        format!("Full label,jobs {gauge}\nLabel,jobs\n{}", rows("%s", ",")),
        format!(
            r#"{{"MetricDataResults": [{{"Id": "a", "Label": "{gauge}", "Timestamps": [1773532680], "Values": [2]}}]}}"#
        ),
        format!(r#"{{"Label": "{gauge}", "Datapoints": [{{"Timestamp": 1773532680, "Sum": 2}}]}}"#),
    ] {
        assert!(
            error(&text).contains("export the Sum of NumberOfMessagesSent"),
            "{text}"
        );
    }
}

#[test]
fn the_limit_holds_for_what_has_no_size() {
    let endless = b"[[".chain(std::io::repeat(b' '));
    assert!(
        parse(endless, &Options::default())
            .unwrap_err()
            .to_string()
            .contains("the limit of 64 MiB")
    );
}

#[test]
fn every_ordinary_form_is_the_same_traffic() {
    let clean = traffic(CLEAN).unwrap();
    assert_eq!(
        (clean.start, &clean.minutes[..]),
        (1_773_532_680, &[2, 0, 1, 3][..])
    );
    let console = "Id,m1\nStatusCode,Complete\nMessages,\nFull label,jobs NumberOfMessagesSent\nLabel,NumberOfMessagesSent\n";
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
        format!("{CLEAN}Total,6\n"),
        format!("```csv\n{CLEAN}```\n"),
        format!("Queue report\nExported,2026-04-01 09:00\n\n{CLEAN}"),
        format!("{console}{}", rows("%Y/%m/%d %H:%M:%S", ",")),
        CLEAN
            .lines()
            .skip(1)
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
            .collect::<Vec<_>>()
            .join("\n"),
        CLEAN
            .lines()
            .map(|row| {
                row.split_once(',')
                    .map(|(time, count)| format!("{count},{time}\n"))
                    .unwrap()
            })
            .collect(),
        rows("%s", ","),
        rows("%s000", ","),
        rows("%Y-%m-%d %H:%M", ","),
        rows("%Y-%m-%dT%H:%M:%S", ","),
        rows("%d/%m/%Y %H:%M", ";"),
        rows("%-m/%-d/%y %-I:%M %p", ","),
        rows("%d.%m.%Y %H:%M:%S", ";"),
        json.into(),
        CLEAN.replace(",0\n", ",null\n"),
        CLEAN.replace(',', "   "),
        format!("date,time,count\n{}", rows("%Y-%m-%d,%H:%M", ",")),
        format!("time count\n{}", rows("%Y-%m-%d %H:%M:%S", " ")),
        format!(
            "NumberOfMessagesSent\n{}",
            rows_by_pattern("DATAPOINTS\t{count}.0\t{time}\tCount", "\n")
        ),
        rows_by_pattern("{count}.0\t{time}\tCount", "\n"),
        format!(
            "[\n{}]",
            rows_by_pattern(
                r#"{"Timestamp": "{time}", "Sum": {count}.0, "Unit": "Count"}"#,
                ","
            )
        ),
        format!(
            "[{}]",
            rows_by_pattern(r#"["{time}", {count}]"#, ",").replace(" 0]", " null]")
        ),
        "sent_at\n1773532681\n1773532739.5\n1773532800\n1773532860\n1773532860\n1773532919\n"
            .into(),
    ] {
        assert_eq!(
            traffic(&variant).unwrap_or_else(|error| panic!("{error:#}\n{variant}")),
            clean,
            "{variant}"
        );
    }
}

#[test]
fn wider_bins_are_spread_over_their_minutes() {
    let spread = traffic("1773532800,5000\n1773533100,0\n1773533700,7\n")
        .unwrap()
        .minutes;
    assert_eq!(
        (
            spread.len(),
            spread[..5].iter().sum::<u32>(),
            spread[15..].iter().sum::<u32>()
        ),
        (20, 5000, 7)
    );
    assert!(spread[..5].iter().all(|count| (900..1100).contains(count)));
}

#[test]
fn an_ambiguous_date_names_the_flag_that_settles_it() {
    let text = "timestamp,arrivals\n01/02/2026 10:00,5\n01/02/2026 10:01,6\n";
    assert!(error(text).contains("line 2") && error(text).contains("--date-order dmy"));
    let start = |order| {
        traffic_with(
            text,
            Options {
                date_order: Some(order),
                ..Options::default()
            },
        )
        .unwrap()
        .start
    };
    assert_eq!(start(DateOrder::Dmy) - start(DateOrder::Mdy), 30 * 86_400);
}

#[test]
fn several_counting_columns_name_the_flag_that_settles_it() {
    let text = "time,red,blue\n1773532800,1,2\n";
    assert!(error(text).contains("--column"));
    assert_eq!(
        traffic_with(
            text,
            Options {
                column: Some("Blue".into()),
                ..Options::default()
            }
        )
        .unwrap()
        .minutes,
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
        for (ending, line) in [
            ("\n", line),
            ("\r\n", line),
            ("\r", line),
            ("\n\n", 2 * line - 1),
        ] {
            let error = error(&CLEAN.replace(good, bad).replace('\n', ending));
            assert!(error.starts_with(&format!("line {line}: ")), "{error}");
        }
    }
}

/// Returns a table with a row a minute.
fn table(delimiter: char, counts: &[&str]) -> String {
    let rows = counts
        .iter()
        .zip(0..)
        .map(|(count, minute)| format!("{}{delimiter}{count}\n", 1_773_532_800 + 60 * minute));
    format!("time{delimiter}computed\n{}", rows.collect::<String>())
}

#[test]
fn digits_may_be_grouped_and_a_computed_count_may_have_a_fraction() {
    for (delimiter, counts, minutes) in [
        (',', &["\"1,263.2\"", "\"1,250\""][..], &[1263, 1250][..]),
        (',', &["1263.2000000000000000", "1.2E+03"], &[1263, 1200]),
        (',', &["1.250", "7", "12.5"], &[1, 7, 13]),
        (',', &["0.4", "0.4", "0.4", "0.4", "0.4"], &[0, 1, 0, 1, 0]),
        (';', &["1.263,2", "1 234,0", "1.000"], &[1263, 1234, 1000]),
        (';', &["1,250", "1,263.2"], &[1250, 1263]),
        ('\t', &["1,250", "12,5"], &[1, 13]),
    ] {
        let text = table(delimiter, counts);
        assert_eq!(traffic(&text).unwrap().minutes, minutes, "{text}");
    }
    let json =
        r#"[{"Timestamp": 1773532800, "Sum": 1263.2}, {"Timestamp": 1773532860, "Sum": 0.4}]"#;
    assert_eq!(traffic(json).unwrap().minutes, [1263, 1]);
}

#[test]
fn a_fraction_that_cannot_be_read_for_sure_is_refused() {
    for (delimiter, counts, fault) in [
        (
            ',',
            &["7", "1,263.2"][..],
            "line 3: the row has a cell too many",
        ),
        (',', &["7", "12,5"], "line 3: the row has a cell too many"),
        (
            ';',
            &["1,5", "1.5", "1.250"],
            "line 4: \"1.250\" is ambiguous",
        ),
        (';', &["7", "1,26.2"], "is not a count"),
        (';', &["7", "-0,5"], "is not a count"),
        (';', &["7", "1e999"], "is not a count"),
    ] {
        let error = error(&table(delimiter, counts));
        assert!(error.contains(fault), "{error}");
    }
}

#[test]
fn a_trace_that_is_empty_or_past_a_limit_is_refused() {
    assert!(error("timestamp,arrivals\n").contains("no row has a time"));
    assert!(error("timestamp,arrivals\n1773532800,\n1773532860,\n").contains("empty in every row"));
    assert!(error("1773532800,1\n1873532800,1\n").contains("the limit is 100"));
    assert!(error("1773532800,1e12\n").contains("the limit is a billion"));
}

#[test]
fn the_output_of_psql_reads_like_a_clean_file() {
    let rows = rows(" %Y-%m-%d %H:%M:%S+00", " |     ");
    let aligned = format!(
        "         minute         | count \n------------------------+-------\n{rows}(4 rows)\n\n"
    );
    let unaligned = format!("minute|count\n{}(4 rows)\n", rows.replace(" |     ", "|"));
    for text in [aligned, unaligned] {
        assert_eq!(
            traffic(&text).unwrap().minutes,
            traffic(CLEAN).unwrap().minutes,
            "{text}"
        );
    }
}

#[test]
fn several_series_are_never_merged() {
    let series = |label: &str, time: u32| {
        format!(r#"{{"Id": "q", "Label": "{label}", "Timestamps": [{time}], "Values": [5]}}"#)
    };
    let search = format!(
        r#"{{"MetricDataResults": [{}, {}]}}"#,
        series("orders", 1773532800),
        series("mail", 1773532860)
    );
    assert!(
        error(&search).contains("--column: mail, orders"),
        "{}",
        error(&search)
    );
    assert!(
        error("time,queue,count\n1773532800,orders,5\n1773532860,mail,5\n")
            .contains("several series")
    );
    assert!(
        error("[[1773532800, 5], [1773532860, 5], [1773532800, 7]]").contains("several series")
    );
}

#[test]
fn a_series_may_be_named_by_any_label_and_a_time_may_stand_in_any_column() {
    for text in [
        "minute|class|count\n{a}|mail|5\n{a}|orders|5\n",
        "time,queue_id,count\n{a},1,5\n{b},2,5\n",
        "{a},mail,5\n{b},orders,5\n",
        "created_on|queue\n{a}|mail\n{b}|orders\n",
    ] {
        let text = text
            .replace("{a}", "2026-03-14T23:58:00Z")
            .replace("{b}", "2026-03-14T23:59:00Z");
        assert!(error(&text).contains("several series"), "{text}");
    }
    let one_queue = format!(
        "queue|minute|count\n{}\n(4 rows)\nTime: 12.3 ms\n",
        rows_by_pattern("mail|{time}|{count}", "\n")
    );
    assert_eq!(
        traffic(&one_queue).unwrap().minutes,
        traffic(CLEAN).unwrap().minutes
    );
}
