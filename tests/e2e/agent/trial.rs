//! `deploy/trial`, against moto and the loopback ECS. The scaler, the agent and the toy worker are the real programs.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::cluster::{Cluster, Release, Unknowns};
use super::container::Image;
use crate::support::lambda::{Function, SCALER};
use crate::support::servers::{Server, moto_for_the_trial};
use crate::support::{Running, project_file, sealed};

const TICK: Duration = Duration::from_secs(6);

fn python(moto: &Server, words: &[&str]) -> Command {
    let path = format!(
        "{}:{}",
        project_file("tests/trial/bin").display(),
        std::env::var("PATH").unwrap()
    );
    let mut command = sealed("python3", &moto.url);
    command
        .args(words)
        .current_dir(project_file(""))
        .env("PATH", path)
        .env("PYTHONPATH", project_file("deploy"));
    command.envs([
        ("AWS_DEFAULT_REGION", "us-east-1"),
        ("PYTHONDONTWRITEBYTECODE", "1"),
    ]);
    command
}

#[test]
#[ignore = "needs moto"]
fn however_the_trial_ends_it_leaves_nothing() {
    let moto = moto_for_the_trial();
    let output = python(&moto, &["tests/trial/test_endings.py"])
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

#[test]
#[ignore = "needs moto"]
fn the_trial_scales_out_and_in_rolls_out_and_cuts_no_job_off() {
    let moto = moto_for_the_trial();
    let folder = tempfile::tempdir().unwrap();
    let [settings, transcript] = ["settings", "transcript"].map(|name| folder.path().join(name));
    // The file `settings` stands in for the task definition's variables. A task reads it once, at its start.
    let script = format!(". {} && exec \"$@\" >>\"$JOBS\" 2>&1", settings.display());
    let worker = project_file("deploy/headroom_trial/worker.py")
        .display()
        .to_string();
    let mut image = Image::new(&["--", "python3", &worker]).behind(&["sh", "-c", &script, "sh"]);
    image.variables = vec![
        ("AWS_ENDPOINT_URL_SQS", moto.url.clone()),
        ("AWS_DEFAULT_REGION", "us-east-1".into()),
    ];
    let cluster = Cluster::new(0, image, Unknowns::all(false));
    let ecs = cluster.service().url.clone();

    let mut stage = python(&moto, &["tests/trial/stage.py"]);
    let mut stage = Running(
        stage
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let mut answers = BufReader::new(stage.0.stdout.take().unwrap()).lines();
    let mut trial = python(
        &moto,
        &["tests/trial/rehearsal.py", "--yes", "--pace", "0.25"],
    );
    let file = std::fs::File::create(&transcript).unwrap();
    let mut trial = Running(
        trial
            .env("AWS_ENDPOINT_URL_ECS", &ecs)
            .stderr(file.try_clone().unwrap())
            .stdout(file)
            .spawn()
            .unwrap(),
    );

    let mut revision = json!("0");
    let mut scaler = None;
    let mut ticked = Instant::now();
    // The log lines that the stage has yet to put into moto, each after the name of its log group.
    let mut unshipped: Vec<[String; 2]> = Vec::new();
    // How many lines of each task's log have been handed over.
    let mut shipped: Vec<usize> = Vec::new();
    while trial.0.try_wait().unwrap().is_none() {
        writeln!(
            stage.0.stdin.as_mut().unwrap(),
            "{}",
            json!(std::mem::take(&mut unshipped))
        )
        .unwrap();
        let state: Value = answers.next().unwrap().unwrap().parse().unwrap();
        if let Some(new) = state["Revision"].as_str().filter(|&new| revision != new) {
            let queue = state["QueueUrl"].as_str().unwrap();
            std::fs::write(
                &settings,
                format!("export REVISION={new} QUEUE_URL='{queue}'"),
            )
            .unwrap();
            if new == "1" {
                cluster.service().desired = 1
            } else {
                cluster.service().deploy(Release::Good)
            }
            revision = new.into();
        }
        if let Some(config) = state["Config"].as_str()
            && ticked.elapsed() > TICK
        {
            let start = || {
                Function::start(
                    SCALER,
                    &moto.url,
                    &[("HEADROOM_CONFIG", config), ("AWS_ENDPOINT_URL_ECS", &ecs)],
                )
            };
            let log = scaler.get_or_insert_with(start).scheduled().log;
            unshipped.extend(log.iter().map(|line| {
                [
                    "/aws/lambda/headroom-trial-scaler-scaler".into(),
                    line.to_string(),
                ]
            }));
            ticked = Instant::now();
        }
        let service = cluster.service();
        shipped.resize(service.tasks.len(), 0);
        for (task, shipped) in shipped.iter_mut().enumerate() {
            for line in service
                .jobs(task)
                .split_inclusive('\n')
                .skip(*shipped)
                .filter(|line| line.ends_with('\n'))
            {
                unshipped.push(["/headroom-trial/workers".into(), line.trim_end().into()]);
                *shipped += 1;
            }
        }
        drop(service);
        std::thread::sleep(Duration::from_millis(500));
    }
    let transcript = std::fs::read_to_string(transcript).unwrap();
    println!("{transcript}");
    for text in [
        "changed from 1 to",
        "| Jobs cut off | 0 |",
        "of 156 messages",
        "with an error | 0 |",
        "Nothing is left.",
    ] {
        assert!(transcript.contains(text), "{text}");
    }
    assert!(!transcript.contains("told to leave | 0 |"));
}
