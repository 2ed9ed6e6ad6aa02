//! No output has a password, wherever and however it was typed.

use rig::{Terminal, newest_broker};

use crate::tui::ESC;
use crate::user::{User, fill};

/// None of these parses as a broker URL, so qx connects to none of them.
const INPUTS: [&str; 4] = [
    "host=127.0.0.1;username=u;password=s3cret",
    "Host=127.0.0.1;PassWord=a b@s3cret",
    "amqp://u:s3cret",
    "amqp://u:a b/s3cret@127.0.0.1",
];

#[test]
fn no_argument_variable_config_error_or_log_line_echoes_a_password() {
    newest_broker(|vhost| {
        let user = User::of(vhost);
        let log_path = user.path("log");
        for input in INPUTS {
            let mut commands = Vec::new();
            for line in [
                "",
                "peek",
                "queues show",
                "queues --url",
                "queues --management-url",
                "queues --profile",
                "config --vhost",
                "config --ssh",
                "peek q -n",
                "queues extra",
                "search",
                "import",
            ] {
                let mut command = user.command(line);
                command.arg(input).arg("--log-file").arg(&log_path);
                commands.push(command);
            }
            for (line, name) in [
                ("config", "QX_URL"),
                ("config", "QX_MANAGEMENT_URL"),
                ("config", "QX_PROFILE"),
                ("--help", "QX_CONFIG"),
            ] {
                let mut command = user.command(line);
                command.env(name, input);
                commands.push(command);
            }
            let mut output = String::new();
            for mut command in commands {
                output += &format!("{:?}\n", command.output().unwrap());
            }
            for template in ["{}", "views = '{}'", "show_top = '{}'", "[profiles.p]\nurl = '{}'"] {
                let other_user = User::of(vhost);
                other_user.configure(&template.replace("{}", input));
                output += &format!("{:?}\n", other_user.command("profile list").output().unwrap());
            }
            output += &std::fs::read_to_string(&log_path).unwrap();
            let leaks: Vec<_> = output.lines().filter(|line| line.contains("s3cret")).collect();
            assert!(leaks.is_empty(), "{leaks:#?}");
        }
    });
}

#[test]
fn no_tui_field_or_notice_echoes_a_password() {
    newest_broker(|vhost| {
        let user = User::of(vhost);
        fill(vhost, "q", &[], 1);
        let assert_hidden = |terminal: &mut Terminal| {
            assert!(!terminal.text().contains("s3cret"), "{}", terminal.text());
        };
        for input in INPUTS {
            let mut terminal = user.tui("browse q");
            terminal.see("read 1").press(&format!("m{input}")).see("••••••");
            assert_hidden(&mut terminal);
            terminal.press(ESC).see_no("Move to").press(&format!("o{input}")).see("••••••");
            assert_hidden(terminal.press("\r").see("no queue"));
            terminal.press("C").see("Management");
            assert_hidden(terminal.press(input).see("••••••"));
        }
    });
}
