use std::cell::Cell;
use std::process::Stdio;
use std::time::Duration;

use rig::eventually;
use serde_json::json;

use crate::bench::{
    Bench, compare, median, order, peak_megabytes, report, report_memory, run, timed,
};

const COUNT: u64 = 20_000;

pub fn against_the_shovel(bench: &Bench) {
    let (vhost, broker) = (&bench.vhost, &bench.vhost.broker);
    for kind in ["classic", "quorum"] {
        // Each run finds fresh queues, as the first one did.
        let moved_by = |mover: &dyn Fn()| {
            bench.fill("a", kind, COUNT, 1 << 10);
            bench.fill("b", kind, 0, 0);
            let mut observer = vhost.client();
            let time = timed(|| {
                mover();
                eventually("all have moved", || (observer.counts("b").0 == COUNT).then_some(()));
            });
            ["a", "b"].into_iter().for_each(|queue| bench.delete(queue));
            time
        };
        let uri = format!("amqp:///{}", vhost.name);
        let definition = json!({"value": {"src-uri": uri, "src-queue": "a", "dest-uri": uri, "dest-queue": "b", "ack-mode": "on-confirm", "src-delete-after": "queue-length"}});
        let shovel = || {
            moved_by(&|| {
                drop(broker.api(
                    "PUT",
                    &[
                        "parameters",
                        "shovel",
                        &vhost.name,
                        &jiff::Timestamp::now().as_nanosecond().to_string(),
                    ],
                    &definition,
                ))
            })
        };
        let floor = || {
            let copies = Cell::new((0..COUNT).map(|n| order("b", n, 1 << 10)).collect());
            moved_by(&|| bench.moving_floor("a", copies.take()))
        };
        let qx = || moved_by(&|| run(bench.qx("move a --to b --yes")));
        let runs: Vec<_> = (0..=21).map(|_| [qx(), shovel(), floor()]).skip(1).collect();
        let [qx, shovel, floor] =
            [0, 1, 2].map(|mover| median(runs.iter().map(|run| run[mover]).collect()));
        for (name, baseline) in [("shovel", shovel), ("moving floor", floor)] {
            report(&format!("`move`, {kind}, {COUNT} x 1024 B"), qx, name, baseline);
        }
    }
    bench.fill("q", "classic", COUNT, 1 << 10);
    let export = format!("export q {} --force", bench.home.path().join("q.jsonl").display());
    compare(
        &format!("`export`, {COUNT} x 1024 B"),
        "floor",
        11,
        || bench.until_back("q", || run(bench.qx(&export))),
        || bench.floor(broker.port, "q", COUNT),
    );

    let (link, mut client) = (bench.slow_link(), vhost.client());
    ["dlq", "w0", "w1", "w2", "w3"].into_iter().for_each(|queue| client.declare(queue, &[]));
    let mut replay = || {
        client.publish((0..2000).map(|n| {
            order("dlq", n, 1 << 10).header("NServiceBus.FailedQ", format!("w{}", n % 4).as_str())
        }));
        timed(|| run(bench.qx_over(&link, "replay dlq --yes")))
    };
    report(
        "50 ms link: `replay`, 2000 x 1024 B to 4 queues",
        median((0..3).map(|_| replay()).collect()),
        "goal",
        Duration::from_secs(3),
    );
}

/// The plan and the run each have to read the queue.
pub fn scattered(bench: &Bench) {
    for (kind, flags) in [("classic", ""), ("quorum", ""), ("classic", " --no-management")] {
        for count in [6000, 60_000, 240_000] {
            bench.fill(kind, kind, count, 1 << 10);
            let floor =
                median((0..3).map(|_| bench.floor(bench.vhost.broker.port, kind, count)).collect());
            let time = timed(|| {
                run(bench.qx(&format!("delete {kind} --yes --where .body.orderId%2==0{flags} --accept-risk=broker-memory")))
            });
            report(
                &format!("`delete{flags}` of every other, {kind}, {count} x 1024 B"),
                time,
                "2 x floor",
                2 * floor,
            );
            bench.delete(kind);
        }
    }
}

/// Each once at three sizes. The floor reads the queue, and publishes as many with confirms.
pub fn every_command(bench: &Bench) {
    let (file, link) = (bench.home.path().join("a.jsonl").display().to_string(), bench.slow_link());
    let commands = [
        format!("export a {file} --force"),
        "search a --grep 77".into(),
        "copy a --to b --yes".into(),
        "undo --yes".into(),
        format!("import {file} --to b --yes"),
        "purge b --yes".into(),
        "edit a --jq .body.total=0 --yes".into(),
        "move a --to b --yes".into(),
    ];
    let sizes = [
        (100, 1 << 10, false),
        (10_000, 1 << 10, false),
        (100_000, 1 << 10, false),
        (10_000, 100, false),
        (100, 1 << 20, false),
        (10_000, 1 << 10, true),
    ];
    println!(
        "\n| Messages | Read floor | Publish floor | export | search | copy | undo of it | import | purge | edit | move |\n|---|{}",
        "--:|".repeat(10)
    );
    for (count, size, is_far) in sizes {
        let port = if is_far { link.amqp.port } else { bench.vhost.broker.port };
        ["a", "b"].into_iter().for_each(|queue| bench.fill(queue, "classic", 0, 0));
        let drafts: Vec<_> = (0..count).map(|n| order("a", n, size)).collect();
        let publishing =
            timed(|| rig::Client::connect(port, &bench.vhost.name, "floor").publish(drafts));
        let floors = [median((0..3).map(|_| bench.floor(port, "a", count)).collect()), publishing];
        let times = commands.iter().map(|line| {
            timed(|| run(if is_far { bench.qx_over(&link, line) } else { bench.qx(line) }))
        });
        let cells: Vec<_> =
            floors.into_iter().chain(times).map(|time| time.as_millis().to_string()).collect();
        println!(
            "| {count} x {size} B{} | {} |",
            if is_far { ", 50 ms link" } else { "" },
            cells.join(" | ")
        );
        ["a", "b"].into_iter().for_each(|queue| bench.delete(queue));
    }
    println!();
}

pub fn a_million(bench: &Bench) {
    bench.fill("a", "classic", 1_000_000, 1 << 10);
    bench.fill("b", "classic", 0, 0);
    let file = bench.home.path().join("b.jsonl.zst").display().to_string();
    for (what, line) in [
        ("move", "move a --to b --yes".to_owned()),
        ("peek --grep", "peek b -n all --grep Id\":987654".into()),
        ("export", format!("export b {file}")),
        ("import", format!("import {file} --to a --yes")),
    ] {
        let line = format!("{line} --accept-risk=broker-memory");
        let (mut child, mut peak) =
            (bench.qx(&line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(), 0.0);
        let time = timed(|| {
            while child.try_wait().unwrap().is_none() {
                peak = peak_megabytes(child.id()).unwrap_or(peak);
                std::thread::sleep(Duration::from_millis(20));
            }
        });
        assert!(child.wait().unwrap().success(), "{line}");
        report_memory(
            &format!("`{what}`, 1000000 x 1024 B in {:.0} s: peak memory", time.as_secs_f64()),
            peak,
            "goal",
            150.0,
        );
    }
}
