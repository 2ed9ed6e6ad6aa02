//! Profiles, and where passwords come from and never go.

use rig::newest_broker;
use serde_json::json;

use crate::user::{User, fill, list};

#[test]
fn a_profile_is_tested_saved_without_its_password_and_outranks_the_environment() {
    newest_broker(|vhost| {
        fill(vhost, "q", &[], 2);
        let (url, mut user) = (vhost.user("management", [".*"; 3]), User::at("amqp://127.0.0.1:1"));
        user.configure("# mine\nshow_top = 7\n");
        user.run(&format!("profile add prod --url {}", url.replace("s3cret", "wrong")))
            .exits(1)
            .says("Nothing was saved");
        user.run(&format!("profile add prod --url {url} --read-only --colour Red"))
            .exits(0)
            .says("management API works")
            .says("not saved");
        user.run(&format!("profile add prod --url {url}")).exits(3).says("--force");
        assert!(
            user.everything_on_disk().starts_with("# mine")
                && !user.everything_on_disk().contains("s3cret")
        );
        user.run("peek q --profile prod").exits(1).says("has no password");
        assert_eq!(
            user.tui("peek q --profile prod")
                .see("Password for")
                .press("s3cret-pw\r")
                .see("Read 2 of 2")
                .exit_code(),
            0
        );
        let mut interrupted = user.tui("peek q --profile prod");
        assert!(
            interrupted.see("Password for").press("\x03").exit_code() != 0
                && interrupted.is_restored()
        );
        let mut terminated = user.tui("peek q --profile prod");
        terminated
            .see("Password for")
            .wait_until("echo is off", |terminal| !terminal.is_restored());
        let pid = terminated.pid().to_string();
        assert!(
            std::process::Command::new("sh")
                .args(["-c", "kill $0", &pid])
                .status()
                .unwrap()
                .success()
        );
        assert!(terminated.exit_code() == 143 && terminated.is_restored());
        user.variables.push(("QX_PASSWORD", "s3cret-pw".into()));
        user.variables.push(("QX_MANAGEMENT_URL", "http://127.0.0.1:1".into()));
        assert_eq!(user.peek("q --profile prod").says("consumed").numbers(), list(0..2));
        user.peek(&format!("q --url {url}")).says("consumed");
        user.run("purge q --profile prod --yes").exits(3).says("read-only");
        user.run(&format!("copy q --to q --to-profile prod --yes --no-management --url {url}"))
            .exits(1)
            .says("has no password");
        user.run("peek q --profile nope").exits(2).says("there are prod");
        user.run("profile default prod").exits(0);
        user.run("peek q").exits(1).says("connection refused");
        (user.url, user.variables) = (
            String::new(),
            vec![
                ("QX_PASSWORD", "s3cret-pw".into()),
                ("QX_MANAGEMENT_URL", "http://127.0.0.1:1".into()),
            ],
        );
        user.peek("q").says("consumed");
        let settings = user.run("config -o jsonl").exits(0).rows();
        assert!(
            [("profile", "prod"), ("read_only", "true"), ("colour", "red"), ("show_top", "7")]
                .iter()
                .all(|(setting, value)| settings
                    .contains(&json!({"setting": setting, "value": value})))
        );
        user.run("profile test prod").exits(0);
        user.run("profile remove prod").exits(0);
        user.run("profile").exits(0).says("no profiles");
    });
}

#[test]
fn the_connect_form_makes_a_profile_and_switching_changes_colour_and_rights() {
    newest_broker(|vhost| {
        let (other, user) = (vhost.broker.new_vhost(), User::of(vhost));
        fill(vhost, "here", &[], 1);
        fill(&other, "there", &[], 1);
        let url = other.user("management", [".*"; 3]).replace(":s3cret-pw", "");
        let mut terminal = user.tui("");
        terminal
            .see("here")
            .press(&format!("C\x15{url}\t\t\ts3cret-pw{} \tred\tprod\r", "\t".repeat(7)))
            .see("there")
            .see("read-only")
            .see("Saved to");
        let header = terminal.screen().cell(0, 60).unwrap();
        assert!(header.inverse() && format!("{:?}", header.fgcolor()) == "Idx(1)");
        terminal.press("X").see("read-only mode");
        assert!(!user.everything_on_disk().contains("s3cret"));

        let saved = std::fs::read_to_string(user.path("config.toml")).unwrap();
        user.configure(&format!(
            "{saved}\n[profiles.dev]\nurl = '{}'\npassword_command = 'echo guest'",
            vhost.url().replace(":guest", "")
        ));
        let mut terminal = user.tui("--profile prod");
        terminal
            .see("has no password")
            .press("s3cret-pw\r")
            .see("there")
            .press("Cdev\r")
            .see("▸here")
            .see_no("read-only")
            .press("X")
            .see("Purge here");
        user.run("copy here --to there --to-profile prod --yes").exits(1).says("has no password");
        user.configure(&format!("{saved}password_command = 'echo s3cret-pw'"));
        user.run("copy here --to there --to-profile prod --yes").exits(3).says("read-only");
    });
}

#[test]
fn the_password_is_in_no_output_no_file_and_no_childs_environment() {
    newest_broker(|vhost| {
        let (mut user, other) =
            (User::at(vhost.user("administrator", [".*"; 3])), vhost.broker.new_vhost());
        let there = other.user("management", [".*"; 3]);
        ["a", "b"]
            .into_iter()
            .for_each(|queue| _ = [vhost, &other].map(|vhost| fill(vhost, queue, &[], 3)));
        user.variables.extend([
            ("QX_PASSWORD", "s3cret-pw".into()),
            ("QX_TO_URL", there.clone()),
            ("VISUAL", "env >~/editor.env; true".into()),
        ]);
        let (home, management) = (
            user.path("").display().to_string(),
            format!("http://guest:s3cret-pw@127.0.0.1:{}", vhost.broker.management_port()),
        );
        let lines = [
            "config".into(),
            "queues".into(),
            "connections -o json".into(),
            "doctor --quick".into(),
            "edit a -n 1 --yes".into(),
            "move a --to b --to-url env --yes".into(),
            "undo --to-url env --yes".into(),
            "history".into(),
            format!(
                "move a --to b --shovel --yes --to-url {}",
                there.replace("127.0.0.1", "localhost")
            ),
            format!("definitions export {home}/definitions.json"),
            format!("export b {home}/b.jsonl"),
            format!("profile add p --url {there} --management-url {management}"),
            "profile list".into(),
            "config --profile p".into(),
            format!("queues --management-url {management}"),
            format!("peek a --url {there}-missing"),
            format!("peek a {there}"),
            "peek a --url amqp://me@127.0.0.1:1 --password-command echo${IFS}s3cret-pw;false"
                .into(),
            "config --password-command s3cret-pw".into(),
        ];
        let mut said: String = lines
            .iter()
            .map(|line| user.run(&format!("{line} --log-file {home}/log")))
            .map(|ran| ran.out + &ran.err)
            .collect();
        let mut terminal = user.tui(&format!("browse b --log-file {home}/log"));
        terminal
            .see("read 3")
            .press("C")
            .see("change this")
            .press("change\r")
            .see("Password")
            .press("\r")
            .see("Queues 2");
        said += &String::from_utf8_lossy(&terminal.output);
        let on_disk = user.everything_on_disk();
        assert!(
            ["Moved 3", "Restored 3", "shovel moved 3"]
                .iter()
                .all(|done| said.contains(done) && on_disk.contains(done))
                && on_disk.contains("XDG_STATE_HOME"),
            "{said}"
        );
        user.configure("[profiles.p]\npassword = s3cret-pw");
        said += &user.run("config").exits(2).says("line 2").err;
        assert_eq!(said.lines().chain(on_disk.lines()).find(|line| line.contains("s3cret")), None);
    });
}

#[test]
fn a_config_saved_on_windows_reads_as_a_clean_one_does() {
    let (user, clean) = (
        User::at(""),
        "default_profile = 'p'\nshow_top = 5\n[profiles.p]\nurl = 'amqps://me@h/v'\nhosts = ['i']\nread_only = true\ncolour = 'red'\n[keys]\nzoom = 'F2'\n",
    );
    let read = |text: &str| {
        user.configure(text);
        user.run("config").exits(0).out
    };
    let untidy = format!(
        "\u{feff}\r\n{}",
        clean
            .replace('\n', "\r\n\r\n")
            .replace("read_only", "Read-Only")
            .replace("colour = 'red'", "COLOR = \"Red\"")
    );
    assert!(read(clean).contains("amqps://me@h:5671, amqps://me@i:5671"));
    assert_eq!(read(&untidy), read(clean));
}

#[test]
fn the_apis_own_password_is_asked_for_too_and_a_saved_one_makes_the_file_private() {
    use std::os::unix::fs::PermissionsExt;
    newest_broker(|vhost| {
        let (url, mut user) = (vhost.user("management", [".*"; 3]), User::at(""));
        let login = url["amqp://".len()..].split('@').next().unwrap();
        let add = format!(
            "profile add p --force --url {} --management-url http://{login}@127.0.0.1:{}",
            vhost.url(),
            vhost.broker.management_port()
        );
        user.run(&add).exits(0).says("management API works");
        user.variables.push(("QX_PASSWORD", "guest".into()));
        user.run("queues --profile p").exits(1).says("set QX_MANAGEMENT_PASSWORD");
        assert_eq!(
            user.tui("queues --profile p").see("Password for").press("s3cret-pw\r").exit_code(),
            0
        );
        user.variables.push(("QX_MANAGEMENT_PASSWORD", "s3cret-pw".into()));
        user.run("queues --profile p").exits(0);
        assert!(!user.everything_on_disk().contains("s3cret"));

        let file = user.path("config.toml");
        std::fs::set_permissions(&file, PermissionsExt::from_mode(0o644)).unwrap();
        user.run(&format!("{add} --save-password")).exits(0);
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    });
}
