//! A rush that comes every hour, played by `headroom simulate` with the forecast and without.

use std::process::Command;

const HOURS: i64 = 72;

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let row = |minute: i64| {
        format!(
            "{},{}\n",
            1_772_582_400 + 60 * minute,
            if minute % 60 >= 50 { 400 } else { 20 }
        )
    };
    let rows: String = (0..HOURS * 60).map(row).collect();
    std::fs::write(
        folder.path().join("trace.csv"),
        format!("timestamp,arrivals\n{rows}"),
    )
    .unwrap();

    println!("forecast  on time  task-hours");
    for forecast in [true, false] {
        let keys = format!(
            "max_wait: 20s, percentile: 99, max_tasks: 200, scale_in_guard: in_flight, forecast: {forecast}"
        );
        let config = format!("services: [{{cluster: c, service: s, queue: q, {keys}}}]");
        std::fs::write(folder.path().join("config.yaml"), config).unwrap();
        let words =
            "simulate --json --trace trace.csv --config config.yaml --service-time 6s".split(' ');
        let output = Command::new(env!("CARGO_BIN_EXE_headroom"))
            .args(words)
            .current_dir(&folder)
            .output()
            .unwrap();
        let result: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        let number = |name: &str| result[name].as_f64().unwrap();
        println!(
            "{forecast:8} {:7.1}% {:11.0}",
            100.0 * number("on_time"),
            number("task_hours")
        );
    }
}
