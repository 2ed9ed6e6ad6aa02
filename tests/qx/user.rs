//! Someone with a home folder of their own, who runs qx.

use std::ops::Range;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use rig::{Client, Draft, Received, Terminal, Value, Vhost};
use serde_json::Value as Json;

pub struct User {
    home: tempfile::TempDir,
    pub url: String,
    /// More of their environment.
    pub variables: Vec<(&'static str, String)>,
}

pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl User {
    pub fn of(vhost: &Vhost) -> Self {
        Self::at(vhost.url())
    }

    pub fn at(url: impl Into<String>) -> Self {
        Self { home: tempfile::tempdir().unwrap(), url: url.into(), variables: Vec::new() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn configure(&self, toml: &str) {
        std::fs::write(self.path("config.toml"), toml).unwrap();
    }

    /// All that is in their home folder, as one text.
    pub fn everything_on_disk(&self) -> String {
        fn read(path: PathBuf) -> String {
            match path.read_dir() {
                Ok(entries) => entries.map(|entry| read(entry.unwrap().path())).collect(),
                Err(_) => String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into(),
            }
        }
        read(self.home.path().into())
    }

    /// `line` is split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_qx"));
        command
            .args(line.split_whitespace())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
            .env("HOME", self.home.path())
            .env("XDG_STATE_HOME", self.path("state"))
            .env("TZ", "UTC");
        command.env("QX_URL", &self.url).env("QX_CONFIG", self.path("config.toml"));
        ["QX_MANAGEMENT_URL", "QX_PROFILE", "QX_PASSWORD", "NO_COLOR"]
            .iter()
            .for_each(|name| _ = command.env_remove(name));
        command.env("LC_ALL", "C.UTF-8").envs(self.variables.iter().cloned());
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        self.command(line).output().unwrap().into()
    }

    /// `qx peek LINE -o jsonl`, which must succeed.
    #[track_caller]
    pub fn peek(&self, line: &str) -> Ran {
        self.run(&format!("peek {line} -o jsonl")).exits(0)
    }

    /// `qx LINE --yes`, which must succeed.
    #[track_caller]
    pub fn change(&self, line: &str) -> Ran {
        self.run(&format!("{line} --yes")).exits(0)
    }

    /// The rows of `qx LINE -o jsonl`, once the broker's statistics have made `holds` true of them.
    #[track_caller]
    pub fn rows_when(&self, line: &str, holds: impl Fn(&[Json]) -> bool) -> Vec<Json> {
        rig::eventually(line, || {
            let rows = self.run(&format!("{line} -o jsonl")).exits(0).rows();

            holds(&rows).then_some(rows).or_else(|| {
                std::thread::sleep(std::time::Duration::from_millis(500));
                None
            })
        })
    }

    pub fn run_with_input(&self, line: &str, input: &[u8]) -> Ran {
        let mut child = self.command(line).stdin(Stdio::piped()).spawn().unwrap();
        std::io::Write::write_all(&mut child.stdin.take().unwrap(), input).unwrap();
        child.wait_with_output().unwrap().into()
    }

    pub fn tui(&self, line: &str) -> Terminal {
        Terminal::run(&self.command(line), (80, 24))
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap_or(-1),
            out: text(output.stdout),
            err: text(output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}", self.err);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.err.contains(text), "expected {text:?} in:\n{}", self.err);
        self
    }

    pub fn rows(&self) -> Vec<Json> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// What each row has at a JSON pointer.
    pub fn column(&self, pointer: &str) -> Json {
        self.rows().iter().map(|row| row.pointer(pointer).cloned()).collect()
    }

    pub fn numbers(&self) -> Vec<u64> {
        self.rows().iter().map(|row| row["body"]["n"].as_u64().unwrap()).collect()
    }
}

pub fn numbered(key: &str, n: u64) -> Draft {
    Draft::new(key, format!(r#"{{"n":{n}}}"#))
}

/// About `size` bytes each.
pub fn padded(queue: &str, count: u64, size: usize) -> impl Iterator<Item = Draft> {
    (0..count)
        .map(move |n| Draft::new(queue, format!(r#"{{"n":{n},"pad":"{}"}}"#, "x".repeat(size))))
}

pub fn list(range: Range<u64>) -> Vec<u64> {
    range.collect()
}

pub fn sorted(mut numbers: Vec<u64>) -> Vec<u64> {
    numbers.sort_unstable();
    numbers
}

pub fn quorum(limit: Option<i64>) -> Vec<(&'static str, Value)> {
    [("x-queue-type", "quorum".into())]
        .into_iter()
        .chain(limit.map(|limit| ("x-delivery-limit", limit.into())))
        .collect()
}

/// Runs `test` on each broker with the settings of a classic queue, and of a quorum queue.
pub fn each_kind(test: impl Fn(&Vhost, &[(&str, Value)]) + Sync) {
    rig::each_broker(|vhost| {
        test(vhost, &[]);
        println!("--- quorum");
        test(&vhost.broker.new_vhost(), &quorum(Some(20)));
    });
}

/// Declares `queue`, and fills it with messages numbered from 0.
pub fn fill(vhost: &Vhost, queue: &str, settings: &[(&str, Value)], count: u64) -> Client {
    let mut client = vhost.client();
    client.declare(queue, settings);
    client.publish((0..count).map(|n| numbered(queue, n)));
    client
}

/// As Spring AMQP leaves it: an even `n` timed out, and an odd one was out of stock.
pub fn failed(queue: &str, n: u64) -> Draft {
    let error = if n.is_multiple_of(2) {
        format!("timed out after {n} ms")
    } else {
        format!("item {n} is out of stock")
    };
    numbered(queue, n)
        .timestamp(1_700_000_000 + n)
        .header("x-exception-message", error.as_str())
        .header("x-exception-stacktrace", "at shop.Billing")
        .header("x-original-exchange", "")
        .header("x-original-routingKey", "billing")
}

/// Empties the queue, and gives its messages' numbers in order.
pub fn drain(client: &mut Client, queue: &str) -> Vec<u64> {
    client.drain(queue).iter().map(number).collect()
}

pub fn number(message: &Received) -> u64 {
    serde_json::from_slice::<Json>(&message.body).unwrap()["n"].as_u64().unwrap()
}

#[track_caller]
pub fn wait_until_back(client: &mut Client, queue: &str, count: u64) {
    rig::eventually("every message is back", || (client.counts(queue) == (count, 0)).then_some(()));
}

pub fn signal(name: &str, pid: u32) {
    assert!(
        Command::new("kill")
            .args([&format!("-{name}"), &pid.to_string()])
            .status()
            .unwrap()
            .success()
    );
}

pub fn dead_letters_to(exchange: &str, key: Option<&str>) -> Vec<(&'static str, Value)> {
    [("x-dead-letter-exchange", exchange.into())]
        .into_iter()
        .chain(key.map(|key| ("x-dead-letter-routing-key", key.into())))
        .collect()
}

/// One that has exited, and that nobody has waited for, is not.
pub fn is_running(pid: u32) -> bool {
    !matches!(state_of(pid), None | Some('Z'))
}

pub fn state_of(pid: u32) -> Option<char> {
    #[cfg(target_os = "linux")]
    let state =
        std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?.rsplit_once(") ")?.1.to_owned();
    #[cfg(not(target_os = "linux"))]
    let state = Ran::from(
        Command::new("ps").args(["-o", "stat=", "-p", &pid.to_string()]).output().unwrap(),
    )
    .out;
    state.trim().chars().next()
}

/// A user whose AMQP connection goes through a proxy on `port`, and who reaches the API directly.
pub fn create_proxied_user(vhost: &Vhost, port: u16) -> User {
    let mut user = User::at(vhost.url_for("guest:guest", port));
    user.variables.push((
        "QX_MANAGEMENT_URL",
        format!("http://127.0.0.1:{}", vhost.broker.management_port()),
    ));
    user
}

/// Empties the queue, and returns the highest delivery count among its messages.
pub fn drain_highest_delivery_count(client: &mut Client, queue: &str) -> u64 {
    let count = client.counts(queue).0;
    client.consume_without_acks(queue);
    (0..count).map(|_| client.receive().get_delivery_count()).max().unwrap()
}

/// Runs `test` on each broker on which qx's requeue spends a delivery.
pub fn each_broker_before_4_3(test: impl Fn(&Vhost) + Sync) {
    rig::each_broker(|vhost| {
        if !vhost.broker.is_at_least((4, 3)) {
            test(vhost);
        }
    });
}

pub fn each_broker_from_4_3(test: impl Fn(&Vhost) + Sync) {
    rig::each_broker(|vhost| {
        if vhost.broker.is_at_least((4, 3)) {
            test(vhost);
        }
    });
}
