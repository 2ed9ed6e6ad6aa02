//! The brokers that `scripts/with-brokers` started, and a fresh vhost for each test.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{PoisonError, RwLock};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::Client;

/// Tests share the brokers, but for those that disturb a whole node.
static SHARING: RwLock<()> = RwLock::new(());

#[derive(Clone, Debug)]
pub struct Broker {
    pub port: u16,
    folder: PathBuf,
}

pub struct Vhost {
    pub broker: Broker,
    pub name: String,
}

fn script() -> Command {
    Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts/broker"))
}

fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

pub fn brokers() -> Vec<Broker> {
    let folders = std::env::var("QX_BROKERS").expect("no brokers: run this through scripts/test");
    folders.split(':').map(|folder| Broker::at(folder.into())).collect()
}

fn on_each(brokers: &[Broker], test: impl Fn(&Vhost) + Sync) {
    for broker in brokers {
        println!("--- on RabbitMQ {}", broker.version());
        test(&broker.new_vhost());
    }
}

pub fn each_broker(test: impl Fn(&Vhost) + Sync) {
    let _shared = SHARING.read().unwrap_or_else(PoisonError::into_inner);
    on_each(&brokers(), test);
}

pub fn each_broker_alone(test: impl Fn(&Vhost) + Sync) {
    let _alone = SHARING.write().unwrap_or_else(PoisonError::into_inner);
    on_each(&brokers(), test);
}

/// For what doesn't depend on the broker's version.
pub fn newest_broker(test: impl Fn(&Vhost) + Sync) {
    let _shared = SHARING.read().unwrap_or_else(PoisonError::into_inner);
    on_each(&[brokers().pop().unwrap()], test);
}

impl Broker {
    fn at(folder: PathBuf) -> Self {
        Self {
            port: std::fs::read_to_string(folder.join("port")).unwrap().trim().parse().unwrap(),
            folder,
        }
    }

    /// Runs `test` on a node of its own, of this one's version, with more lines in its `rabbitmq.conf`.
    pub fn with_sibling(&self, conf: &str, test: impl FnOnce(&Broker)) {
        self.with_new("start", &[("BROKER_CONF", conf)], |folder| test(&Self::at(folder.into())));
    }

    pub fn with_plugins(&self, plugins: &str, conf: &str, test: impl FnOnce(&Broker)) {
        self.with_new("start", &[("BROKER_PLUGINS", plugins), ("BROKER_CONF", conf)], |folder| {
            test(&Self::at(folder.into()))
        });
    }

    pub fn with_cluster(&self, test: impl FnOnce([Broker; 3])) {
        self.with_new("cluster", &[], |folder| {
            test(["1", "2", "3"].map(|node| Self::at(folder.join(node))))
        });
    }

    fn with_new(&self, verb: &str, settings: &[(&str, &str)], test: impl FnOnce(&Path)) {
        struct Stop<'a>(&'a Path);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                _ = script().arg("stop").arg(self.0).status();
            }
        }
        let folder = tempfile::tempdir_in(self.folder.parent().unwrap()).unwrap();
        let _stop = Stop(folder.path());
        run(script()
            .arg(verb)
            .arg(folder.path())
            .arg(self.release())
            .envs(settings.iter().copied()));
        test(folder.path());
    }

    fn release(&self) -> String {
        std::fs::read_to_string(self.folder.join("version")).unwrap().trim().into()
    }

    /// As a power cut would.
    pub fn kill(&self) {
        run(script().arg("stop").arg(&self.folder));
    }

    pub fn revive(&self) {
        run(script().arg("start").arg(&self.folder).arg(self.release()));
    }

    /// `resource` is `memory` or `disk`.
    pub fn set_alarm(&self, resource: &str, is_on: bool) {
        self.ctl(&match (resource, is_on) {
            ("memory", true) => ["set_vm_memory_high_watermark", "0.0001"],
            ("memory", false) => ["set_vm_memory_high_watermark", "0.4"],
            (_, true) => ["set_disk_free_limit", "900000GB"],
            (_, false) => ["set_disk_free_limit", "50MB"],
        });
    }

    pub(crate) fn get_directory(&self) -> &Path {
        &self.folder
    }

    /// Whether its release series is `series` or a later one.
    pub fn is_at_least(&self, series: (u32, u32)) -> bool {
        let version = self.version();
        let mut numbers = version.split('.').map(|number| number.parse().unwrap());
        (numbers.next().unwrap(), numbers.next().unwrap()) >= series
    }

    pub fn management_port(&self) -> u16 {
        self.port + 10_000
    }

    pub fn version(&self) -> String {
        // With statistics, a 4.3 node that has just started answers HTTP 500.
        let overview = self.send_request("GET", "overview?disable_stats=true", &Value::Null);
        overview["rabbitmq_version"].as_str().unwrap().into()
    }

    pub fn ctl(&self, arguments: &[&str]) {
        run(script().arg("ctl").arg(&self.folder).args(arguments));
    }

    pub fn api(&self, method: &str, path: &[&str], body: &Value) -> Value {
        let path: Vec<_> = path
            .iter()
            .map(|part| {
                utf8_percent_encode(part, const { &NON_ALPHANUMERIC.remove(b'-') }).to_string()
            })
            .collect();
        self.send_request(method, &path.join("/"), body)
    }

    fn send_request(&self, method: &str, path: &str, body: &Value) -> Value {
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("http://127.0.0.1:{}/api/{path}", self.management_port()))
            .header("authorization", "Basic Z3Vlc3Q6Z3Vlc3Q=")
            .header("content-type", "application/json")
            .body(if body.is_null() { String::new() } else { body.to_string() });
        let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
        let mut response = agent
            .run(request.unwrap())
            .unwrap_or_else(|error| panic!("{method} {path:?}: {error}"));
        serde_json::from_str(&response.body_mut().read_to_string().unwrap()).unwrap_or_default()
    }

    pub fn new_vhost(&self) -> Vhost {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        self.vhost(&format!("t{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed)))
    }

    /// Creates it, until the value is dropped.
    pub fn vhost(&self, name: &str) -> Vhost {
        self.api("PUT", &["vhosts", name], &json!({}));
        self.api(
            "PUT",
            &["permissions", name, "guest"],
            &json!({"configure": ".*", "write": ".*", "read": ".*"}),
        );
        Vhost { broker: self.clone(), name: name.into() }
    }
}

impl Vhost {
    /// Delivers the first `count` messages and closes the connection, which every version counts as
    /// a failed delivery. Returns once the queue has dealt with them.
    pub fn fail_deliveries(&self, queue: &str, count: u64) {
        let mut client = self.client();
        client.consume(queue, count as u16, false);
        client.skip(count);
        client.cancel();
        client.close();
        let mut observer = self.client();
        crate::eventually("the consumer is gone", || (observer.counts(queue).1 == 0).then_some(()));
    }

    pub fn list_queue_names(&self) -> Vec<String> {
        let queues = self.broker.api("GET", &["queues", &self.name], &Value::Null);
        queues
            .as_array()
            .unwrap()
            .iter()
            .map(|queue| queue["name"].as_str().unwrap().into())
            .collect()
    }

    pub fn client(&self) -> Client {
        self.app("rig")
    }

    /// A client whose connection has this name.
    pub fn app(&self, name: &str) -> Client {
        Client::connect(self.broker.port, &self.name, name)
    }

    pub fn url(&self) -> String {
        self.url_for("guest:guest", self.broker.port)
    }

    pub fn url_for(&self, login: &str, port: u16) -> String {
        format!(
            "amqp://{login}@127.0.0.1:{port}/{}",
            utf8_percent_encode(&self.name, NON_ALPHANUMERIC)
        )
    }

    /// `kind` is `policies` or `operator-policies`.
    pub fn set_policy(&self, kind: &str, pattern: &str, definition: &Value) {
        let policy = json!({"pattern": pattern, "definition": definition, "apply-to": "queues"});
        self.broker.api("PUT", &[kind, &self.name, pattern], &policy);
    }

    /// A user whose permissions are these patterns. Returns its URL.
    pub fn user(&self, tags: &str, [configure, write, read]: [&str; 3]) -> String {
        let name = format!("{}-{tags}-{}{}{}", self.name, configure.len(), write.len(), read.len());
        self.broker.api("PUT", &["users", &name], &json!({"password": "s3cret-pw", "tags": tags}));
        let permissions = json!({"configure": configure, "write": write, "read": read});
        self.broker.api("PUT", &["permissions", &self.name, &name], &permissions);
        self.url_for(&format!("{name}:s3cret-pw"), self.broker.port)
    }
}

impl Drop for Vhost {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.broker.api("DELETE", &["vhosts", &self.name], &Value::Null);
        }
    }
}
