use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use rig::{Broker, Client, Draft, Relay, Value, Vhost, eventually};

pub const ROUND_TRIP: Duration = Duration::from_millis(50);

pub struct Bench {
    pub vhost: Vhost,
    pub home: tempfile::TempDir,
}

/// Both of the broker's ports, 50 ms away.
pub struct SlowLink {
    pub amqp: Relay,
    management: Relay,
}

impl Bench {
    pub fn on(broker: &Broker) -> Self {
        Self { vhost: broker.new_vhost(), home: tempfile::tempdir().unwrap() }
    }

    /// Declares a queue of JSON orders of about `size` bytes.
    pub fn fill(&self, queue: &str, kind: &str, count: u64, size: usize) {
        let mut settings = vec![("x-queue-type", Value::from(kind))];
        // Watched like any limited queue, but never due for renewal.
        settings.extend((kind == "quorum").then(|| ("x-delivery-limit", 100_000.into())));
        let mut client = self.vhost.client();
        client.declare(queue, &settings);
        client.publish((0..count).map(|n| order(queue, n, size)));
    }

    /// `line` is split at spaces.
    pub fn qx(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_qx"));
        command
            .args(line.split_whitespace())
            .env_remove("QX_MANAGEMENT_URL")
            .env("QX_URL", self.vhost.url());
        command
            .env("QX_CONFIG", self.home.path().join("config.toml"))
            .env("XDG_STATE_HOME", self.home.path());
        command
    }

    pub fn slow_link(&self) -> SlowLink {
        let broker = &self.vhost.broker;
        SlowLink {
            amqp: Relay::to(broker.port, ROUND_TRIP),
            management: Relay::to(broker.management_port(), ROUND_TRIP),
        }
    }

    pub fn qx_over(&self, link: &SlowLink, line: &str) -> Command {
        let mut command = self.qx(line);
        command.env("QX_URL", self.vhost.url_for("guest:guest", link.amqp.port));
        command.env("QX_MANAGEMENT_URL", format!("http://127.0.0.1:{}", link.management.port));
        command
    }

    /// From the start of `look` until the queue has all that it had.
    pub fn until_back(&self, queue: &str, look: impl FnOnce()) -> Duration {
        let mut observer = self.vhost.client();
        let before = observer.counts(queue);
        timed(|| {
            look();
            eventually("all are back", || (observer.counts(queue) == before).then_some(()));
        })
    }

    /// As most scripts and tools read a queue.
    pub fn one_by_one(&self, port: u16, queue: &str, count: u64) -> Duration {
        self.until_back(queue, || {
            let mut client = Client::connect(port, &self.vhost.name, "get");
            (0..count).for_each(|_| _ = client.get(queue, false));
            client.close();
        })
    }

    pub fn delete(&self, queue: &str) {
        self.vhost.broker.api(
            "DELETE",
            &["queues", &self.vhost.name, queue],
            &serde_json::Value::Null,
        );
    }

    /// The limit of any AMQP client that moves: it parses nothing, saves nothing, has its `copies`
    /// ready, and acks each window once that is confirmed.
    pub fn moving_floor(&self, queue: &str, copies: Vec<Draft>) {
        const WINDOW: u64 = 1000;
        let (mut source, mut destination) = (self.vhost.client(), self.vhost.client());
        let (windows, mut copies) = (copies.len() as u64 / WINDOW, copies.into_iter());
        let ((read, to_send), (confirmed, to_ack)) = (mpsc::channel(), mpsc::channel());
        std::thread::scope(|scope| {
            scope.spawn(move || {
                for tag in to_send {
                    destination.publish(copies.by_ref().take(WINDOW as usize));
                    confirmed.send(tag).unwrap();
                }
            });
            source.consume(queue, 3 * WINDOW as u16, true);
            for window in 1..=windows {
                if window > 3 {
                    source.ack_through(to_ack.recv().unwrap());
                }
                source.skip(WINDOW);
                read.send(window * WINDOW).unwrap();
            }
            drop(read);
            to_ack.iter().for_each(|tag| source.ack_through(tag));
        });
        source.close();
    }

    /// The broker's own limit: consume, parse nothing, cancel, nack, close.
    pub fn floor(&self, port: u16, queue: &str, count: u64) -> Duration {
        self.until_back(queue, || {
            let mut client = Client::connect(port, &self.vhost.name, "floor");
            let is_quorum = queue.starts_with("quorum");
            // A quorum queue takes no prefetch to mean 2,000.
            let most = if is_quorum { u16::MAX.into() } else { count };
            for batch in (0..count).step_by(most as usize).map(|read| most.min(count - read)) {
                client.consume(queue, batch.try_into().unwrap_or(0), true);
                client.skip(batch);
                client.cancel();
            }
            // A nack would shuffle a quorum queue, and takes it longer than a close.
            if !is_quorum {
                client.nack_all(true);
            }
            client.close();
        })
    }
}

pub fn order(key: &str, n: u64, size: usize) -> Draft {
    let mut body = format!(
        r#"{{"orderId":{n},"status":"{}","total":{}.50,"items":["#,
        ["new", "paid", "failed"][n as usize % 3],
        n % 997
    );
    for item in 0.. {
        body += &format!(
            r#"{{"sku":"SKU-{:06}","quantity":{item},"note":"gift wrap"}}"#,
            (n * 31 + item) % 100_000
        );
        if body.len() + 30 > size {
            break;
        }
        body.push(',');
    }
    Draft::new(key, body + "]}")
        .property("content_type", "application/json")
        .header("tenant", "north")
}

pub fn run(mut command: Command) {
    let output = command.stdout(Stdio::null()).output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

pub fn timed(work: impl FnOnce()) -> Duration {
    let started = Instant::now();
    work();
    started.elapsed()
}

pub fn median(mut times: Vec<Duration>) -> Duration {
    times.sort_unstable();
    times[times.len() / 2]
}

/// Alternates the two, after a warm-up, and prints their medians.
pub fn compare(
    what: &str,
    baseline_name: &str,
    runs: usize,
    mut qx: impl FnMut() -> Duration,
    mut baseline: impl FnMut() -> Duration,
) {
    let (ours, theirs) = (0..=runs).map(|_| (qx(), baseline())).skip(1).unzip();
    report(what, median(ours), baseline_name, median(theirs));
}

pub fn report(what: &str, qx: Duration, baseline_name: &str, baseline: Duration) {
    let [ours, theirs] = [qx, baseline].map(|time| time.as_secs_f64() * 1000.0);
    let shown = |ms: f64| format!("{ms:.*} ms", usize::from(ms < 20.0));
    println!(
        "| {what} | {} | {baseline_name} | {} | {:.2} |",
        shown(ours),
        shown(theirs),
        ours / theirs
    );
}

/// What the system says of a process. Only Linux is asked.
pub fn about_process(pid: u32, file: &str) -> Option<String> {
    cfg!(target_os = "linux")
        .then(|| std::fs::read_to_string(format!("/proc/{pid}/{file}")).ok())?
}

pub fn peak_megabytes(pid: u32) -> Option<f64> {
    let status = about_process(pid, "status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(peak.trim_end_matches("kB").trim().parse::<f64>().ok()? * 1024.0 / 1e6)
}

pub fn report_memory(what: &str, peak: f64, baseline_name: &str, goal: f64) {
    report_amount(what, peak, baseline_name, goal, "MB");
}

pub fn report_amount(what: &str, amount: f64, baseline_name: &str, goal: f64, unit: &str) {
    println!(
        "| {what} | {amount:.*} {unit} | {baseline_name} | {goal:.0} {unit} | {:.2} |",
        usize::from(goal < 10.0),
        amount / goal
    );
}
