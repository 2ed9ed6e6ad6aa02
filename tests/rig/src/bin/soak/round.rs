//! One operation on fresh queues, one fault in the middle of it, and the audit.

use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rig::{Broker, Client, Dice, Draft, Load, Relay, Value, Vhost};

use crate::fault::{Fault, Scene};
use crate::ledger::{Ledger, PADDING, admitted_duplicates, message, number};

/// Longer than any of qx's own timeouts.
const HANGS_AFTER: Duration = Duration::from_secs(100);
/// Low, so that looks have to renew.
const DELIVERY_LIMIT: u64 = 4;
/// Less than `LOW_MEMORY_COUNT` unacked messages would take.
const LOW_MEMORY_HEADROOM_MIB: u64 = 100;
const LOW_MEMORY_COUNT: u64 = 30_000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operation {
    Peek,
    Move,
    Replay,
    Edit,
    Delete,
    Import,
    Undo,
}

#[derive(Debug)]
pub struct Round {
    seed: u64,
    pub fault: Fault,
    operation: Operation,
    is_quorum: bool,
    count: u64,
    is_near: bool,
    is_filtered: bool,
    has_applications: bool,
    is_throttled: bool,
    /// Whether the messages start with a delivery count at which a requeue drops them.
    is_exhausted: bool,
}

pub struct Outcome {
    /// Whether the fault came while qx was running.
    pub was_hit: bool,
    /// Whether the queue kept messages unacked until it had a new leader.
    pub is_stranded: bool,
    pub messages: u64,
    pub duplicates: u64,
}

struct Operator<'a> {
    qx: &'a str,
    vhost: &'a Vhost,
    ports: [u16; 2],
    home: tempfile::TempDir,
    /// All that qx has told them.
    said: String,
}

impl Operator<'_> {
    /// `blocks` is how large any file may get, which stands in for a disk that fills up.
    fn start(&self, line: &str, blocks: Option<u64>) -> Child {
        let mut command = Command::new("sh");
        let limit =
            blocks.map(|blocks| format!("trap '' XFSZ; ulimit -f {blocks};")).unwrap_or_default();
        command
            .args(["-c", &format!("{limit} exec \"$@\""), "sh", self.qx])
            .args(line.split_whitespace());
        command
            .env("QX_URL", self.vhost.url_for("guest:guest", self.ports[0]))
            .env("QX_MANAGEMENT_URL", format!("http://127.0.0.1:{}", self.ports[1]));
        command
            .env_remove("QX_PROFILE")
            .env("QX_CONFIG", self.home.path().join("config.toml"))
            .env("XDG_STATE_HOME", self.home.path());
        let output = if line.starts_with("history") { Stdio::piped() } else { Stdio::null() };
        command.stdin(Stdio::null()).stdout(output).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// Gives its exit code and output.
    fn finish(&mut self, mut child: Child) -> Result<(Option<i32>, String), String> {
        let deadline = Instant::now() + HANGS_AFTER;
        while child.try_wait().unwrap().is_none() {
            if Instant::now() > deadline {
                _ = child.kill();
                return Err(format!("qx hangs, after:\n{}", self.said));
            }
            sleep(Duration::from_millis(5));
        }
        let output = child.wait_with_output().unwrap();
        self.said += &format!("{}[{}]\n", String::from_utf8_lossy(&output.stderr), output.status);
        if self.said.contains("panicked") {
            Err(self.said.clone())
        } else {
            Ok((output.status.code(), String::from_utf8_lossy(&output.stdout).into()))
        }
    }

    fn run(&mut self, line: &str) -> Result<(Option<i32>, String), String> {
        self.finish(self.start(line, None))
    }

    /// The journal's own word for how to get messages back.
    fn undo_everything(&mut self) -> Result<(), String> {
        for entry in self
            .run("history -o jsonl")?
            .1
            .lines()
            .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap())
        {
            if ["move", "replay", "delete"].iter().any(|operation| entry["operation"] == *operation)
            {
                self.run(&format!(
                    "undo {} --yes --shared --renew --restore-consumed",
                    entry["id"].as_str().unwrap()
                ))?;
            }
        }
        Ok(())
    }
}

impl Round {
    pub fn draw(seed: u64, is_cluster: bool) -> Self {
        use Operation::*;
        let mut dice = Dice(seed);
        let (fault, operation) = (
            Fault::draw(&mut dice, is_cluster),
            dice.pick(&[Peek, Move, Move, Replay, Edit, Delete, Import, Undo]),
        );
        let is_exhausted = fault.allows_requeue() && dice.below(5) == 0;
        let operation = if is_exhausted { Peek } else { operation };
        let is_quorum = dice.below(2) == 0
            || is_exhausted
            || matches!(fault, Fault::LeaderLost | Fault::FailingApplication);
        // The largest are shipped while they are read, in rounds, or on several channels.
        let count = dice.pick(&[60, 60, 300, 300, 300, 900, 900, 4500, 13_000]);
        // A change acks while it reads only if it takes a long queue's head, alone and over a fast link.
        let flows = matches!(operation, Move | Replay | Delete) && dice.below(4) == 0;
        let is_alone =
            flows || is_exhausted || matches!(fault, Fault::FailingApplication | Fault::LowMemory);
        Self {
            seed,
            fault,
            operation,
            is_quorum,
            count: match fault {
                Fault::LowMemory => LOW_MEMORY_COUNT,
                _ if flows => 9000,
                _ => count,
            },
            is_near: flows,
            is_filtered: !flows && dice.below(2) == 0,
            has_applications: !is_alone && dice.below(2) == 0,
            is_throttled: match fault {
                Fault::LowMemory | Fault::FailingApplication => false,
                Fault::Partition => dice.below(3) == 0,
                // Raising an alarm or killing a node takes a while, and qx must still be at work by then.
                _ => fault.hits_everyone() || dice.below(8) == 0,
            },
            is_exhausted,
        }
    }

    fn line(&self, file: &str) -> String {
        let filter = if self.is_filtered { "--where .body.n%3!=0" } else { "" };
        let pace =
            if self.is_throttled { format!("--rate {}", self.count / 5) } else { String::new() };
        match self.operation {
            Operation::Peek => format!("peek a -n all -o jsonl {filter}"),
            Operation::Move => format!("move a --to b --yes {filter} {pace}"),
            Operation::Replay => format!("replay a --yes {filter} {pace}"),
            Operation::Edit => format!("edit a --jq .body.edited=true --yes {filter}"),
            Operation::Delete => format!("delete a --yes {filter}"),
            Operation::Import => format!("import {file} --to b --yes {pace}"),
            Operation::Undo => "undo --yes".into(),
        }
    }

    pub fn play(&self, qx: &str, nodes: &[Broker]) -> Result<Outcome, String> {
        let (mut dice, ledger) = (Dice(!self.seed), Ledger::default());
        let (vhost, home) = (dice.pick(nodes).new_vhost(), dice.pick(nodes));
        let links = [vhost.broker.port, vhost.broker.management_port()]
            .map(|port| Relay::to(port, Duration::from_millis(if self.is_near { 0 } else { 6 })));
        let mut operator = Operator {
            qx,
            vhost: &vhost,
            ports: [links[0].port, links[1].port],
            home: tempfile::tempdir().unwrap(),
            said: String::new(),
        };
        let file = operator.home.path().join("a.jsonl").display().to_string();
        self.prepare(&mut operator, &home, &ledger, &file, &mut dice)?;

        let sends =
            matches!(self.operation, Operation::Move | Operation::Replay | Operation::Import);
        let scene = Scene {
            vhost: &vhost,
            nodes,
            home: &home,
            links: &links,
            doomed_queue: if sends { "b" } else { "a" },
        };
        let applications = self.has_applications.then(|| self.start_applications(&vhost, &ledger));
        let mode = if self.has_applications || self.fault == Fault::SecondQx {
            "--shared"
        } else {
            "--exclusive"
        };
        let renewal = if self.is_exhausted || self.fault == Fault::FailingApplication {
            ""
        } else {
            "--renew"
        };
        let line = format!("{} {mode} {renewal}", self.line(&file));
        let bytes = self.count * (PADDING as u64 + 100);
        let alarm_count = (self.fault == Fault::LowMemory).then(|| {
            home.limit_memory_headroom(LOW_MEMORY_HEADROOM_MIB);
            home.count_memory_alarms()
        });
        let before = links[0].carried();
        let mut child =
            operator.start(&line, (self.fault == Fault::FullDisk).then(|| dice.below(bytes / 400)));
        let second = (self.fault == Fault::SecondQx).then(|| {
            operator.start(
                &if dice.below(2) == 0 {
                    line.clone()
                } else {
                    "move a --to b --yes --shared".into()
                },
                None,
            )
        });
        let trigger = before
            + 2000
            + dice.below(
                bytes
                    * if matches!(
                        self.operation,
                        Operation::Peek | Operation::Delete | Operation::Import
                    ) {
                        1
                    } else {
                        3
                    },
            );
        while links[0].carried() < trigger && child.try_wait().unwrap().is_none() {
            sleep(Duration::from_millis(1));
        }
        sleep(Duration::from_millis(dice.below(25)));
        let is_running = child.try_wait().unwrap().is_none();
        let mut was_hit = is_running || second.is_some();
        if is_running {
            self.fault.inject(&mut child, &scene, &mut dice);
            was_hit &= !self.fault.hits_everyone()
                || child.try_wait().unwrap().is_none()
                || self.fault.is_a_crash();
        }
        let finished = operator.finish(child).and_then(|first| {
            second.map(|second| operator.finish(second)).transpose().map(|_| first)
        });
        drop(applications);
        if is_running {
            self.fault.heal(&scene);
        }
        if let Some(alarm_count) = alarm_count {
            let has_raised_alarm = home.count_memory_alarms() > alarm_count;
            home.restore_memory_headroom();
            // The copies that the other operations publish take memory of their own.
            if has_raised_alarm && matches!(self.operation, Operation::Peek | Operation::Delete) {
                return Err(format!("qx raised a memory alarm, after:\n{}", operator.said));
            }
            was_hit = true;
        }
        if self.fault == Fault::FailingApplication {
            self.run_failing_application(&mut operator)?;
            was_hit = true;
        }
        if self.fault == Fault::FullDisk {
            was_hit = operator.said.contains("too large");
        }
        self.audit(&mut operator, &ledger, &scene, is_running, finished?.0 == Some(0))
            .map(|outcome| Outcome { was_hit, ..outcome })
    }

    fn prepare(
        &self,
        operator: &mut Operator<'_>,
        home: &Broker,
        ledger: &Ledger,
        file: &str,
        dice: &mut Dice,
    ) -> Result<(), String> {
        let mut client = Client::connect(home.port, &operator.vhost.name, "soak");
        ["a", "b"].into_iter().for_each(|queue| client.declare(queue, &self.settings()));
        // A broker that is killed just after a declaration has been seen to come back without that queue.
        if self.fault == Fault::Restart {
            home.ctl(&["eval", "catch mnesia:sync_log()."]);
        }
        if self.is_exhausted {
            self.publish_exhausted(operator.vhost, &mut client, ledger);
            return Ok(());
        }
        ledger.publish(&mut client, 0..self.count);
        let is_peeked = self.is_quorum
            && self.fault != Fault::LowMemory
            && (self.operation == Operation::Peek || dice.below(3) == 0);
        let looks = if is_peeked { dice.below(2 * DELIVERY_LIMIT) } else { 0 };
        let first = match self.operation {
            Operation::Import => Some(format!("export a {file} --renew")),
            Operation::Undo => Some("move a --to b --yes".into()),
            _ => None,
        };
        for line in std::iter::repeat_n("peek a -n all -o jsonl --renew".into(), looks as usize)
            .chain(first)
        {
            // The node's statistics can still show the watermark of an earlier round's alarm.
            if operator.run(&format!("{line} --accept-risk=broker-memory"))?.0 != Some(0) {
                return Err(format!("with no fault, `{line}` failed:\n{}", operator.said));
            }
        }
        operator.said.clear();
        Ok(())
    }

    /// From 4.3 only a count above the limit is dropped by a nack, and a dead letter arrives with one.
    fn publish_exhausted(&self, vhost: &Vhost, client: &mut Client, ledger: &Ledger) {
        if !vhost.broker.is_at_least((4, 3)) {
            ledger.publish(client, 0..self.count);
            return (0..DELIVERY_LIMIT).for_each(|_| vhost.fail_deliveries("a", self.count));
        }
        let route =
            [("x-dead-letter-exchange", "".into()), ("x-dead-letter-routing-key", "a".into())];
        client.declare("work", &[self.settings(), route.into()].concat());
        client.publish((0..self.count).map(|n| Draft::new("work", message(n).body)));
        ledger.confirmed.lock().unwrap().extend(0..self.count);
        (0..=DELIVERY_LIMIT).for_each(|_| vhost.fail_deliveries("work", self.count));
        rig::eventually("the dead letters arrive", || {
            (client.counts("a").0 == self.count).then_some(())
        });
    }

    /// The ledger then finds any message that qx had left too few retries.
    fn run_failing_application(&self, operator: &mut Operator<'_>) -> Result<(), String> {
        for line in [
            "peek a -n 1",
            "group a",
            "search a --grep pad",
            "delete a --grep nothing --yes",
            "peek a -n all",
        ] {
            operator.run(line)?;
        }
        let count = operator.vhost.client().counts("a").0;
        if count > 0 {
            (0..DELIVERY_LIMIT / 2).for_each(|_| operator.vhost.fail_deliveries("a", count));
        }
        Ok(())
    }

    fn settings(&self) -> Vec<(&'static str, Value)> {
        let quorum = [
            ("x-queue-type", "quorum".into()),
            ("x-delivery-limit", (DELIVERY_LIMIT as i64).into()),
        ];
        quorum.into_iter().filter(|_| self.is_quorum).collect()
    }

    fn start_applications(&self, vhost: &Vhost, ledger: &Ledger) -> Load {
        let (load, mut publisher, own, mut next) =
            (Load::default(), vhost.client(), ledger.clone(), self.count);
        load.repeat(10, move || {
            next += 1;
            own.publish(&mut publisher, next - 1..next);
        });
        // A consumer that a crash or a partition disconnects gets its last message again, without qx.
        if !self.fault.is_a_crash()
            && !matches!(self.fault, Fault::QueueDeleted | Fault::Partition)
            && self.operation != Operation::Import
        {
            let (mut consumer, consumed, mut turn) =
                (vhost.client(), ledger.consumed.clone(), ["a", "b"].into_iter().cycle());
            load.repeat(15, move || {
                let mut consumed = consumed.lock().unwrap();
                consumed.extend(consumer.get(turn.next().unwrap(), true).as_ref().map(number));
            });
        }
        load
    }

    fn audit(
        &self,
        operator: &mut Operator<'_>,
        ledger: &Ledger,
        scene: &Scene<'_>,
        was_injected: bool,
        has_succeeded: bool,
    ) -> Result<Outcome, String> {
        let (vhost, was_deleted) = (scene.vhost, was_injected && self.fault == Fault::QueueDeleted);
        if was_deleted {
            vhost.client().declare(scene.doomed_queue, &self.settings());
        }
        // See "A node that crashes" in docs/safety.md.
        let is_stranded = self.fault == Fault::LeaderLost && wait_until_unread(vhost, 8).is_err();
        if is_stranded {
            scene.nodes.iter().for_each(|node| {
                ["stop_app", "start_app"].iter().for_each(|step| node.ctl(&[step]))
            });
        }
        wait_until_unread(vhost, 60).map_err(|why| format!("{why}, after:\n{}", operator.said))?;
        operator.run("history")?;
        // A crash can lose a queue that was just declared, and qx then names the undo to run.
        let may_have_lost_staging =
            self.fault.is_a_crash() && operator.said.contains("qx.staging.");
        if self.operation == Operation::Delete
            || may_have_lost_staging
            || was_deleted && scene.doomed_queue == "b"
        {
            sleep(Duration::from_millis(200));
            operator.undo_everything()?;
        }
        let is_import = self.operation == Operation::Import;
        // What someone else deletes with its queue, and an import that says it fell short, are no loss of qx's.
        let is_excused =
            was_deleted && (scene.doomed_queue == "a" || is_import) || is_import && !has_succeeded;
        if is_import {
            ledger.confirmed.lock().unwrap().retain(|n| *n < self.count);
        }
        let mut staging_queues = vhost.list_queue_names();
        staging_queues.retain(|name| name.starts_with("qx.staging."));
        if !staging_queues.is_empty() && !operator.said.contains("qx undo") {
            return Err(format!("a staging queue is left unreported, after:\n{}", operator.said));
        }
        let mut queues = if is_import { vec!["b"] } else { vec!["a", "b"] };
        queues.extend(staging_queues.iter().map(String::as_str));
        let (missing, duplicates) = ledger.audit(vhost, &queues, !is_excused);
        // A broker that crashes just after qx is done may forget acks, such as those of the move that
        // is being undone. Two imports send all twice, as asked.
        let has_finished_one = has_succeeded || self.operation == Operation::Undo;
        let expects_duplicates = self.fault.is_a_crash() && has_finished_one
            || is_import && self.fault == Fault::SecondQx;
        if !missing.is_empty() && !is_excused {
            Err(format!(
                "LOST {}, such as {:?}, after:\n{}",
                missing.len(),
                &missing[..missing.len().min(5)],
                operator.said
            ))
        } else if duplicates > admitted_duplicates(&operator.said) && !expects_duplicates {
            Err(format!(
                "{duplicates} duplicates, but {} admitted, after:\n{}",
                admitted_duplicates(&operator.said),
                operator.said
            ))
        } else {
            Ok(Outcome {
                was_hit: true,
                is_stranded,
                messages: ledger.confirmed.lock().unwrap().len() as u64,
                duplicates: if expects_duplicates { 0 } else { duplicates },
            })
        }
    }
}

/// A node that has just come back refuses its clients for a moment.
fn wait_until_unread(vhost: &Vhost, seconds: u64) -> Result<(), String> {
    let (count, deadline) = (
        || ["a", "b"].map(|queue| vhost.client().counts(queue)),
        Instant::now() + Duration::from_secs(seconds),
    );
    loop {
        match std::thread::scope(|scope| scope.spawn(count).join()) {
            Ok([(_, 0), (_, 0)]) => return Ok(()),
            _ if Instant::now() < deadline => sleep(Duration::from_millis(200)),
            Ok(counts) => return Err(format!("the queues still have consumers: {counts:?}")),
            Err(panic) => {
                return Err(format!("the queues are not up: {:?}", panic.downcast_ref::<String>()));
            }
        }
    }
}
