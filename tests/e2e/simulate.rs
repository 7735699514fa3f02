//! `simulate` and `size`, which need no account.

use crate::cli::{Run, command, headroom, with_file};
use crate::support::account::Account;
use crate::support::{NOWHERE, sealed};

/// Two hours at 30 messages a minute, from 10:00.
fn trace() -> String {
    let rows = (0..120).map(|minute| {
        format!(
            "2026-03-04T{}:{:02}:00Z,30\n",
            10 + minute / 60,
            minute % 60
        )
    });
    format!("timestamp,arrivals\n{}", rows.collect::<String>())
}

#[test]
fn simulate_needs_no_account_file_or_flag() {
    let account = Account::new();
    let run = Run::of(command(&account, "simulate").env_clear());
    run.says("arrivals a minute")
        .says("was kept")
        .says("task-hours")
        .says("launches");
    assert!(run.succeeded && account.actions().is_empty());
}

#[test]
fn size_answers_the_textbook_case() {
    let account = Account::new();
    let words = "size --rate 200/h --service-time 3m --max-wait 20s --percentile 80";
    headroom(&account, words)
        .says("14 tasks")
        .says("utilisation");
    assert_eq!(
        headroom(&account, &format!("{words} --json")).json()["tasks"],
        14
    );
    assert_eq!(
        headroom(&account, &format!("{words} --concurrency 4 --json")).json()["tasks"],
        4
    );
}

#[test]
fn a_trace_gives_the_same_json_however_it_was_saved_and_another_seed_does_not() {
    let account = Account::new();
    let json = |words, content: Vec<u8>| with_file(&account, words, content).json();
    let clean = json("simulate --json --trace", trace().into());
    assert_eq!(
        (clean["messages"].as_u64(), clean["promise_kept"].as_bool()),
        (Some(3600), Some(true))
    );
    let windows = format!(
        "\u{feff}{}",
        trace().replace(',', ";").replace('\n', "\r\n")
    );
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(
        [
            json("simulate --json --trace", windows.into()),
            json("simulate --json --trace", utf16)
        ],
        [clean.clone(), clean.clone()]
    );
    assert_ne!(
        json("simulate --json --seed 2 --trace", trace().into())["task_hours"],
        clean["task_hours"]
    );
}

#[test]
fn jobs_that_are_cut_off_stand_beside_each_cost_and_a_costly_guard_has_its_remedies_priced() {
    let falling = trace()
        .lines()
        .take(61)
        .map(|row| format!("{row}\n"))
        .collect::<String>()
        + &(0..60)
            .map(|minute| format!("2026-03-04T11:{minute:02}:00Z,5\n"))
            .collect::<String>();
    let run = |flags| {
        with_file(
            &Account::new(),
            &format!("simulate --json --service-time 2m --compare {flags}--trace"),
            &falling,
        )
        .json()
    };
    let (guarded, free) = (
        run(""),
        run("--scale-in-guard in_flight --stop-timeout 10s "),
    );
    assert!(
        guarded["interrupted"] == 0 && free["interrupted"].as_u64() > Some(5),
        "{free}"
    );
    assert!(free["peers"][2]["interrupted"].as_u64() > Some(5) && free["remedies"][0].is_null());
    let agent = &guarded["remedies"][0];
    assert!(
        agent["remedy"]["kind"] == "agent"
            && agent["task_hours"].as_f64() < guarded["task_hours"].as_f64(),
        "{agent}"
    );
}

#[test]
fn a_report_never_replaces_its_trace() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.csv"), trace()).unwrap();
    Run::of(
        command(&Account::new(), "simulate --trace a.csv --report ./a.csv").current_dir(&folder),
    )
    .fails_in_one_sentence("overwritten");
    assert_eq!(
        std::fs::read_to_string(folder.path().join("a.csv")).unwrap(),
        trace()
    );
}

#[test]
fn a_bad_row_is_named_by_its_line() {
    with_file(
        &Account::new(),
        "simulate --trace",
        trace().replace("10:03:00Z,30", "10:03:00Z,lots"),
    )
    .fails_in_one_sentence("line 5");
}

#[test]
fn a_configured_service_is_simulated_with_its_policy_and_schedules() {
    let config = "
        defaults: {cluster: prod, max_tasks: 50, policy: backlog, backlog_per_task: 5, scale_in_guard: in_flight}
        services:
        - {service: plain, queue: a}
        - {service: booked, queue: b, schedules: [{cron: '0 11 * * *', duration: 1h, min_tasks: 50}]}";
    let (account, file) = (Account::new(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, trace()).unwrap();
    let run = |choice| {
        with_file(
            &account,
            &format!(
                "simulate --json --trace {} {choice}--config",
                file.path().display()
            ),
            config,
        )
    };
    let hours = |choice| run(choice).json()["task_hours"].as_f64().unwrap();
    assert!(hours("--service plain ") < 25.0 && hours("--service booked ") > 50.0);
    run("").fails_in_one_sentence("prod/plain, prod/booked");
}

#[test]
fn the_report_is_self_contained_and_a_name_stays_text_in_it() {
    let folder = tempfile::tempdir().unwrap();
    let name = "<img src=x onerror=alert(1)>.csv";
    std::fs::write(folder.path().join(name), trace()).unwrap();
    let run = Run::of(
        command(&Account::new(), "simulate --report page.html --trace")
            .arg(name)
            .current_dir(&folder),
    );
    run.says("KEDA (model)")
        .says("target tracking (model)")
        .says("fixed count (model)");
    let page = std::fs::read_to_string(folder.path().join("page.html")).unwrap();
    assert!(
        page.contains("&lt;img") && page.matches("<svg").count() == 3,
        "{page}"
    );
    assert!(
        ["<img", "<script", "<link", "http"]
            .iter()
            .all(|text| !page.contains(text))
    );
}

/// Runs with 512 MB of address space.
fn in_little_memory(words: &str) -> Run {
    let mut shell = sealed("/bin/sh", NOWHERE);
    shell.args([
        "-c",
        r#"ulimit -v 524288 && exec "$@""#,
        "sh",
        env!("CARGO_BIN_EXE_headroom"),
    ]);
    Run::of(shell.args(words.split(' ')))
}

#[test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "only Linux limits the address space"
)]
fn the_largest_settings_are_answered_or_refused_in_512_mb() {
    let refusal = "at most 1000000 workers, which is 100 tasks";
    in_little_memory("simulate --concurrency 10000 --min-tasks 5000")
        .fails_in_one_sentence(refusal);
    in_little_memory("size --rate 200/s --service-time 12h --concurrency 10000").says("865 tasks");

    let file = tempfile::NamedTempFile::new().unwrap();
    let simulate = |count: u32, flags: &str| {
        std::fs::write(&file, format!("time,count\n1773532800,{count}\n")).unwrap();
        let trace = file.path().display();
        in_little_memory(&format!(
            "simulate --concurrency 10000 --trace {trace} {flags}"
        ))
    };
    simulate(100_000, "--service-time 12h").fails_in_one_sentence(refusal);
    simulate(30, "--min-tasks 100 --max-tasks 100").says("was kept");
    simulate(30, "--compare").says("KEDA");
}
