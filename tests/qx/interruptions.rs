//! However a look is ended, its messages go back and the terminal is restored.

use std::io::Read;
use std::process::Command;
use std::time::Duration;

use rig::{Client, Relay, Terminal, Value, Vhost, each_broker, eventually, newest_broker};

use crate::user::{Ran, User, fill, list, padded, quorum, signal, sorted, wait_until_back};

const COUNT: u64 = 600;

/// A queue that takes seconds to read, so that a look can be caught holding it.
struct SlowQueue<'a> {
    vhost: &'a Vhost,
    name: &'a str,
    client: Client,
    link: Relay,
    user: User,
}

impl<'a> SlowQueue<'a> {
    fn new(vhost: &'a Vhost, name: &'a str, settings: &[(&str, Value)]) -> Self {
        let mut client = fill(vhost, name, settings, 0);
        client.publish(padded(name, COUNT, 4000));
        let link = Relay::to(vhost.broker.port, Duration::ZERO);
        let user = User::at(vhost.url_for("guest:guest", link.port));
        Self { vhost, name, client, link, user }
    }

    fn command(&self, verb: &str) -> Command {
        self.link.limit_bandwidth(1_000_000);
        let api = self.vhost.broker.management_port();
        self.user.command(&format!(
            "{verb} {} -n all --renew --management-url http://127.0.0.1:{api}",
            self.name
        ))
    }

    fn browse(&self, command: &Command) -> Terminal {
        let mut terminal = Terminal::run(command, (80, 24));
        terminal.see("reading…");
        terminal
    }

    fn wait_until_held(&mut self) {
        eventually("qx holds messages", || (self.client.counts(self.name).0 < COUNT).then_some(()));
    }

    fn assert_whole(&mut self) {
        wait_until_back(&mut self.client, self.name, COUNT);
    }
}

fn each_kind(vhost: &Vhost, test: impl Fn(&mut SlowQueue<'_>)) {
    // With a limit of 1, every look has to renew, and two careless ones would empty the queue.
    for (name, settings) in [("classic", vec![]), ("quorum", quorum(Some(1)))] {
        let mut queue = SlowQueue::new(vhost, name, &settings);
        test(&mut queue);
        assert_eq!(
            sorted(User::of(vhost).peek(&format!("{name} -n all --renew")).numbers()),
            list(0..COUNT)
        );
    }
}

#[test]
fn signals_end_a_peek_with_the_messages_back() {
    each_broker(|vhost| {
        each_kind(vhost, |queue| {
            for (name, code) in [("INT", 130), ("TERM", 143), ("HUP", 129)] {
                let look = queue.command("peek").spawn().unwrap();
                queue.wait_until_held();
                signal(name, look.id());
                Ran::from(look.wait_with_output().unwrap()).exits(code);
                queue.assert_whole();
            }
        });
    });
}

#[test]
fn a_closed_pipe_ends_a_peek_quietly() {
    each_broker(|vhost| {
        each_kind(vhost, |queue| {
            for _ in 0..2 {
                let mut look = queue.command("peek -o jsonl").spawn().unwrap();
                look.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
                Ran::from(look.wait_with_output().unwrap()).exits(0).says("no more were wanted");
                queue.assert_whole();
            }
        });
    });
}

#[test]
fn a_stalled_reader_of_stdout_does_not_prolong_the_hold() {
    newest_broker(|vhost| {
        let mut client = fill(vhost, "q", &[], 0);
        client.publish(padded("q", 1500, 100_000));
        let user = User::of(vhost);
        let mut look = user.command("peek q -n all -o jsonl").spawn().unwrap();
        let mut first = [0];
        look.stdout.as_mut().unwrap().read_exact(&mut first).unwrap();
        wait_until_back(&mut client, "q", 1500);

        #[cfg(target_os = "linux")]
        {
            let status = std::fs::read_to_string(format!("/proc/{}/status", look.id())).unwrap();
            let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
            assert!(
                peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() < 80_000,
                "150 MB took {peak}"
            );
        }
        let mut ran = Ran::from(look.wait_with_output().unwrap()).exits(0);
        ran.out.insert(0, first[0].into());
        assert!(ran.numbers() == list(0..1500));
    });
}

#[test]
fn a_killed_look_costs_nothing() {
    each_broker(|vhost| {
        let mut queue = SlowQueue::new(vhost, "q", &quorum(Some(2)));
        for _ in 0..2 {
            // After a kill, qx refuses a peek whose own abort could drop messages.
            queue.user.peek(&format!(
"q -n all --renew --accept-risk=delivery-limit --management-url http://127.0.0.1:{}",
                vhost.broker.management_port()
            ));
            let mut look = queue.command("peek").spawn().unwrap();
            queue.wait_until_held();
            look.kill().and_then(|()| look.wait()).unwrap();
            queue.link.cut();
            queue.link.limit_bandwidth(0);
            queue.assert_whole();
        }
    });
}

#[test]
fn a_cut_link_is_reported_and_a_frozen_one_does_not_keep_qx_alive() {
    newest_broker(|vhost| {
        let mut queue = SlowQueue::new(vhost, "q", &[]);
        let mut look = queue.command("peek -o jsonl").spawn().unwrap();
        look.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        queue.link.cut();
        Ran::from(look.wait_with_output().unwrap())
            .exits(4)
            .says("connection to the broker was lost");
        queue.assert_whole();

        let mut terminal = queue.browse(&queue.command("browse"));
        queue.link.freeze();
        terminal.press("?").see("Keys").hang_up();
        assert_eq!(terminal.exit_code(), 129);
    });
}

#[test]
fn a_look_that_esc_had_to_cut_off_is_no_lost_connection() {
    newest_broker(|vhost| {
        let mut queue = SlowQueue::new(vhost, "q", &[]);
        let command = queue.command("browse");
        queue.link.limit_bandwidth(100_000);
        let mut terminal = queue.browse(&command);
        queue.wait_until_held();
        terminal.press("\x1b").see("then cancelled");
        queue.assert_whole();
        queue.link.limit_bandwidth(100_000_000);
        terminal.press("r").see("to the end of the queue");
        assert!(!String::from_utf8_lossy(&terminal.output).contains("isconnected"));
    });
}

#[test]
fn a_link_cut_under_a_quorum_look_says_where_the_messages_may_be() {
    newest_broker(|vhost| {
        let mut queue = SlowQueue::new(vhost, "q", &quorum(None));
        let mut look = queue.command("peek -o jsonl").spawn().unwrap();
        look.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        queue.link.cut();
        Ran::from(look.wait_with_output().unwrap())
            .exits(4)
            .says("until its leader's node is restarted");
        queue.assert_whole();
    });
}

#[test]
fn every_way_out_of_the_tui_gives_back_and_restores() {
    const PANIC_KEY: &str = "\x1b[57387u";
    type Ending = fn(&mut Terminal);
    let endings: [(Ending, u32); 5] = [
        (|terminal| _ = terminal.press("q"), 0),
        (|terminal| _ = terminal.press("\x03"), 0),
        (|terminal| signal("TERM", terminal.pid()), 143),
        (|terminal| signal("HUP", terminal.pid()), 129),
        (|terminal| _ = terminal.press(PANIC_KEY), 1),
    ];
    each_broker(|vhost| {
        if !vhost.broker.is_at_least((4, 2)) {
            return;
        }
        each_kind(vhost, |queue| {
            for (end, code) in endings {
                let mut terminal = queue.browse(&queue.command("browse"));
                end(&mut terminal);
                assert_eq!(terminal.exit_code(), code, "{}", terminal.text());
                assert!(terminal.is_restored());
                assert_eq!(
                    terminal.text().contains("Renewed"),
                    queue.name == "quorum" && !vhost.broker.is_at_least((4, 3)),
                    "{}",
                    terminal.text()
                );
                queue.assert_whole();
            }
        });
    });
}

#[test]
fn a_closed_pty_ends_qx_even_if_no_signal_reaches_it() {
    newest_broker(|vhost| {
        each_kind(vhost, |queue| {
            // A session leader that ignores the hangup passes none on to qx.
            let qx = queue.command("browse");
            let mut shell = Command::new("sh");
            shell
                .args(["-c", r#"trap '' HUP; "$@"; exit $?"#, "sh"])
                .arg(qx.get_program())
                .args(qx.get_args());
            shell.envs(qx.get_envs().filter_map(|(key, value)| Some((key, value?))));
            for command in [&qx, &shell] {
                let mut terminal = queue.browse(command);
                terminal.hang_up();
                assert_eq!(terminal.exit_code(), 129);
                queue.assert_whole();
            }
        });
    });
}

#[test]
fn esc_stops_a_look_and_keeps_what_it_read() {
    newest_broker(|vhost| {
        each_kind(vhost, |queue| {
            let mut terminal = queue.browse(&queue.command("browse"));
            terminal.press("\x1b").see("cancelled").see("\"n\": ");
            queue.assert_whole();
            queue.link.limit_bandwidth(0);
            if queue.name == "classic" {
                terminal.press("r").see("read 600 of 600");
            }
        });
    });
}

#[test]
fn a_closed_pipe_keeps_a_quorum_queues_order() {
    each_broker(|vhost| {
        let queue = SlowQueue::new(vhost, "q", &quorum(Some(50)));
        User::of(vhost).peek("q -n all");
        let mut look = queue.command("peek -o jsonl").spawn().unwrap();
        look.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        Ran::from(look.wait_with_output().unwrap()).exits(0);
        assert!(User::of(vhost).peek("q -n all").numbers() == list(0..COUNT));
    });
}

#[test]
fn a_look_that_another_overlaps_says_what_it_missed() {
    newest_broker(|vhost| {
        let mut queue = SlowQueue::new(vhost, "q", &quorum(Some(50)));
        let look =
            queue.command("peek -o csv").stdout(std::process::Stdio::null()).spawn().unwrap();
        queue.wait_until_held();
        let mut other = vhost.client();
        other.consume("q", 10, false);
        other.skip(10);
        Ran::from(look.wait_with_output().unwrap())
            .says("Read 590 of 600")
            .says("another reader")
            .says("order may have changed");
    });
}

#[cfg(target_os = "linux")]
#[test]
fn ctrl_z_waits_until_nothing_is_held_and_a_stalled_stderr_does_not_outlast_a_signal() {
    use std::io::Write;
    newest_broker(|vhost| {
        let mut queue = SlowQueue::new(vhost, "q", &[]);
        let (_unread, full) = std::io::pipe().unwrap();
        (&full).write_all(&[0; 64 << 10]).unwrap();
        let mut look =
            queue.command("peek").stdout(std::process::Stdio::null()).stderr(full).spawn().unwrap();
        queue.wait_until_held();
        signal("TSTP", look.id());
        let state = || std::fs::read_to_string(format!("/proc/{}/status", look.id())).unwrap();
        eventually("qx is stopped", || state().contains("T (stopped)").then_some(()));
        queue.assert_whole();
        signal("CONT", look.id());
        signal("TERM", look.id());
        assert_eq!(look.wait().unwrap().code(), Some(143));
    });
}
