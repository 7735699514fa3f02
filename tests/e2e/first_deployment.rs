//! From a new user's credentials to the commands that `check` prints.

use std::fs;
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cli::{Run, command};
use crate::support::account::{Account, Fault, Group};
use crate::support::http::{Response, serve};
use crate::support::servers::moto;
use crate::support::{read, sealed};

const CONFIG: &str = "
defaults: {cluster: prod, max_tasks: 9, min_tasks: 1}
services:
- {service: orders, queue: orders, owner: shop}
- {service: refunds, queue: refunds, owner: payments}
";

/// A home folder with `headroom.yaml`, and with the profile `work` in a region of its own.
struct User {
    account: Account,
    home: TempDir,
}

impl User {
    fn new() -> Self {
        let user = Self {
            account: Account::new(),
            home: tempfile::tempdir().unwrap(),
        };
        user.account.add_worker("orders", 1, 0);
        user.account.add_worker("refunds", 1, 0);
        user.write("headroom.yaml", CONFIG);
        user.write(
            "aws-config",
            "[profile work]\nregion = ap-south-1\naws_access_key_id = test\naws_secret_access_key = test\n",
        );
        user
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.home.path().join(name), text).unwrap();
    }

    fn at_home(&self, mut command: Command) -> Command {
        command
            .current_dir(&self.home)
            .env("HOME", self.home.path())
            .env("AWS_CONFIG_FILE", self.home.path().join("aws-config"));
        command
    }

    fn check(&self, flags: &str) -> Command {
        let words = format!("check --config headroom.yaml {flags}");
        self.at_home(command(&self.account, words.trim_end()))
    }
}

#[test]
fn both_commands_name_the_region_and_the_profile_that_were_checked() {
    let user = User::new();
    let names = |check: &mut Command, flags: &str| {
        Run::of(check)
            .says(&format!("aws ssm put-parameter {flags} --name"))
            .says(&format!("sam deploy {flags} --stack-name headroom "));
    };
    names(&mut user.check(""), "--region us-east-1");
    names(&mut user.check("--region eu-west-1"), "--region eu-west-1");
    let of_profile = "--region ap-south-1 --profile work";
    names(
        user.check("--profile work").env_remove("AWS_REGION"),
        of_profile,
    );
    let mut check = user.check("");
    check.env("AWS_PROFILE", "work").env_remove("AWS_REGION");
    // Keys in the environment win over that variable, but would lose to the flag.
    names(&mut check, "--region ap-south-1");
    names(check.env_remove("AWS_ACCESS_KEY_ID"), of_profile);
}

#[test]
fn the_commands_follow_the_deployments_names_and_say_how_to_get_alarms() {
    let user = User::new();
    let mut check = user.check("--log-group /aws/lambda/staging-scaler");
    Run::of(check.env("HEADROOM_CONFIG_PATH", "staging/"))
        .says("--name /staging/headroom ")
        .says("--stack-name staging ")
        .says("ConfigPath=/staging ")
        .says("AlarmTopicArn=");
}

#[test]
fn a_file_gets_a_parameter_that_can_hold_it() {
    let user = User::new();
    let padded_by = |bytes| {
        user.write("headroom.yaml", &format!("{CONFIG}#{}", "x".repeat(bytes)));
        Run::of(&mut user.check(""))
    };
    assert!(!padded_by(0).out.contains("--tier"));
    padded_by(5000).says("--tier Advanced");
    padded_by(9000).says("will not fit into an SSM parameter");
}

#[test]
fn a_part_of_the_configuration_is_never_deployed_as_the_whole() {
    let user = User::new();
    let of_team = Run::of(&mut user.check("--owner shop"));
    assert!(!of_team.says("without --owner").out.contains("sam deploy"));

    let store = |name: &str| {
        let mut state = user.account.state();
        state.parameters.insert(name.into(), "services: []".into());
    };
    store("/headroom/headroom");
    Run::of(&mut user.check("")).says("sam deploy");
    store("/headroom/billing");
    let beside_others = Run::of(&mut user.check(""));
    beside_others
        .says("aws ssm put-parameter")
        .says("headroom check --region us-east-1 --config-path /headroom\n");
    assert!(!beside_others.out.contains("sam deploy"));
}

#[test]
fn the_deployers_file_is_stored_where_its_secret_may_go_to_its_server() {
    let user = User::new();
    user.write(
        "headroom.yaml",
        "brokers: [{broker: jobs, kind: sidekiq, url: 'redis://127.0.0.1:9', secret: /password}]\n\
         services: [{cluster: prod, service: orders, broker: jobs, queue: default, max_tasks: 9}]",
    );
    let with_stored = |name: &str| {
        user.account.state().parameters = [(name.into(), "services: []".into())].into();
        Run::of(&mut user.check(""))
    };
    let trusted = "put-parameter --region us-east-1 --name /headroom/brokers/headroom ";
    with_stored("/elsewhere").says(trusted).says("sam deploy");
    with_stored("/headroom/brokers/headroom")
        .says(trusted)
        .says("sam deploy");
    with_stored("/headroom/headroom")
        .says(trusted)
        .says("delete-parameter --region us-east-1 --name /headroom/headroom\n");
    with_stored("/headroom/billing").says("--name /headroom/headroom ");
}

#[test]
fn a_folder_of_a_deployment_is_never_deployed_as_the_whole() {
    let user = User::new();
    for path in ["/headroom/teams/payments", "/jobs/payments"] {
        user.account.state().parameters = [(format!("{path}/main"), CONFIG.into())].into();
        let run = Run::of(&mut command(
            &user.account,
            &format!("check --config-path {path}"),
        ));
        assert!(!run.says("one folder").out.contains("sam deploy"));
    }
    Run::of(user.check("").env("HEADROOM_CONFIG_PATH", "/prod/headroom")).says("sam deploy");
}

#[test]
fn a_path_that_cannot_be_read_is_not_taken_for_an_empty_one() {
    let user = User::new();
    let denial = ("ssm:GetParametersByPath", "", Fault::Denied);
    user.account.state().faults.push(denial);
    let run = Run::of(&mut user.check(""));
    assert!(!run.says("could not be read").out.contains("sam deploy"));
}

/// A dry run, since nothing answers at that address.
const WITH_PASSWORD: &str = "
brokers: [{broker: jobs, kind: sidekiq, url: 'redis://127.0.0.1:9', secret: /password}]
services: [{cluster: prod, service: orders, broker: jobs, queue: default, max_tasks: 9, dry_run: true}]";

#[test]
fn no_command_stores_a_broker_where_the_scaler_would_refuse_it() {
    let user = User::new();
    user.write("headroom.yaml", WITH_PASSWORD);
    user.account.state().parameters = [
        ("/password".into(), "hunter2".into()),
        ("/headroom/billing".into(), "services: []".into()),
    ]
    .into();
    let deep = Run::of(user.check("").env("HEADROOM_CONFIG_PATH", "/prod/headroom"));
    let beside_a_team = Run::of(&mut user.check("--config-path /headroom"));
    for (run, remedy) in [
        (deep, "a path of one level"),
        (beside_a_team, "store the broker under /headroom/brokers/"),
    ] {
        assert!(
            run.out.contains("error: headroom.yaml: ") && run.out.contains(remedy),
            "{run:?}"
        );
        assert!(!run.out.contains("put-parameter"), "{run:?}");
    }
}

#[test]
fn only_the_file_that_pairs_a_secret_moves_to_the_trusted_folder() {
    let user = User::new();
    let team = "services: [{cluster: prod, service: refunds, queue: refunds, max_tasks: 9}]";
    user.write("headroom.yaml", WITH_PASSWORD);
    user.write("payments.yaml", team);
    user.account.state().parameters = [("/headroom/payments".into(), team.into())].into();
    let run = Run::of(&mut user.check("payments.yaml"));
    run.says("--name /headroom/brokers/headroom ")
        .says("--name /headroom/payments ");
    assert!(!run.out.contains("delete-parameter"));
}

#[test]
#[ignore = "needs SAM, the AWS CLI and moto"]
fn sam_and_the_aws_cli_read_the_commands_as_they_were_meant() {
    let user = User::new();
    let groups = ["a,b\\", "it's $(here)", "render hosts", "say \"hi\""];
    for name in groups {
        let group = Group::new("drain", 3600.0, Default::default());
        user.account.state().groups.insert(name.into(), group);
    }
    let entries = groups.map(|name| json!({ "group": name, "hook": "drain", "grace": "1m" }));
    let config = format!("{CONFIG}groups: {}\n", json!(entries));
    user.write("headroom.yaml", &config);
    let check = Run::of(&mut user.check("--profile work --region eu-west-1"));
    let commands = check.out.split("\n\n").find(|part| part.starts_with("aws"));
    let commands = commands.unwrap_or_else(|| panic!("{check:#?}"));

    // As after `sam build`. No function runs here, so the folder itself will do for their code.
    user.write("template.yaml", &read("template.yaml"));
    // SAM asks the internet for a newer version unless it has done so this week.
    let now = jiff::Timestamp::now().as_second();
    user.write(
        "metadata.json",
        &json!({ "lastVersionCheck": now }).to_string(),
    );
    let server = moto();
    // moto finds the bucket in a template's URL only under this name.
    let url = server.url.replace("127.0.0.1", "localhost");
    let shell = |script: &str| {
        let script = format!("aws() {{ command aws --endpoint-url {url} \"$@\"; }}\n{script}");
        let mut shell = user.at_home(sealed("sh", &url));
        shell
            .args(["-ec", &script])
            .env("PATH", std::env::var("PATH").unwrap())
            .env("SAM_CLI_TELEMETRY", "0")
            .env("__SAM_CLI_APP_DIR", user.home.path());
        let run = Run::of(&mut shell);
        assert!(run.succeeded, "{script}\n{}{}", run.out, run.err);
        run
    };
    // moto can create neither SAM's own bucket nor a SAM function, so SAM is given a bucket and stops at the change set.
    shell("aws --region eu-west-1 s3 mb s3://code");
    shell(&commands.replace("--resolve-s3", "--s3-bucket code --no-execute-changeset"));

    let aws = |words: &str| shell(&format!("aws --region eu-west-1 --output json {words}")).json();
    let stored = aws("ssm get-parameter --name /headroom/headroom");
    assert_eq!(stored["Parameter"]["Value"], config);
    let changes = aws("cloudformation list-change-sets --stack-name headroom");
    let change = aws(&format!(
        "cloudformation describe-change-set --change-set-name {}",
        changes["Summaries"][0]["ChangeSetId"]
    ));
    let parameter = |name: &str| -> Value {
        let mut all = change["Parameters"].as_array().unwrap().iter();
        all.find(|one| one["ParameterKey"] == name).unwrap()["ParameterValue"].clone()
    };
    assert_eq!(parameter("ConfigPath"), "/headroom");
    assert_eq!(
        parameter("GroupNames"),
        "a?b?,it's $(here),render hosts,say \"hi\""
    );
}

/// Leaves what `aws login` does, with credentials that last until then.
fn log_in(user: &User, expires_at: &str) {
    const SESSION: &str = "arn:aws:iam::123456789012:user/Admin";
    const SESSION_SHA256: &str = "10cabd19777b6651ac57333b55c7c10a1242b1c2337f40e674926d7324698347";
    // The key that proves possession of the refresh token: the number 1 on the curve P-256.
    const KEY: &str = "MDECAQEEIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAABoAoGCCqGSM49\nAwEH";
    let settings = format!("login_session = {SESSION}\nregion = us-east-1\n");
    user.write(
        "aws-config",
        &format!("[default]\n{settings}[profile work]\n{settings}"),
    );
    let token = json!({
        "accessToken": {
            "accessKeyId": "test", "secretAccessKey": "test", "sessionToken": "test",
            "accountId": "123456789012", "expiresAt": expires_at,
        },
        "tokenType": "aws_sigv4",
        "refreshToken": "test",
        "clientId": "arn:aws:signin:::devtools/same-device",
        "dpopKey": format!("-----BEGIN EC PRIVATE KEY-----\n{KEY}\n-----END EC PRIVATE KEY-----\n"),
    });
    fs::create_dir_all(user.home.path().join(".aws/login/cache")).unwrap();
    user.write(
        &format!(".aws/login/cache/{SESSION_SHA256}.json"),
        &token.to_string(),
    );
}

#[test]
fn credentials_from_aws_login_are_taken_and_renewed() {
    let user = User::new();
    let renewals = Arc::new(Mutex::new(0));
    let counter = renewals.clone();
    let sign_in = serve(move |_| {
        *counter.lock().unwrap() += 1;
        let token = json!({
            "accessToken": { "accessKeyId": "test", "secretAccessKey": "test", "sessionToken": "test" },
            "tokenType": "aws_sigv4", "expiresIn": 900, "refreshToken": "test",
        });
        Some(Response {
            status: 200,
            headers: Vec::new(),
            body: token.to_string().into(),
        })
    });
    for flags in ["", "--profile work"] {
        for (expires_at, expected) in [("2999-01-01T00:00:00Z", 0), ("2020-01-01T00:00:00Z", 1)] {
            log_in(&user, expires_at);
            let run = Run::of(
                user.check(flags)
                    .env_remove("AWS_ACCESS_KEY_ID")
                    .env_remove("AWS_SECRET_ACCESS_KEY")
                    .env_remove("AWS_REGION")
                    .env("AWS_ENDPOINT_URL_SIGNIN", format!("http://{sign_in}")),
            );
            let renewed = std::mem::take(&mut *renewals.lock().unwrap());
            assert!(run.succeeded && renewed == expected, "{flags}: {run:#?}");
        }
    }
}
