use serde_json::json;

use crate::bench::{Bench, compare, run};

pub fn on_loopback(bench: &Bench) {
    let port = bench.vhost.broker.port;
    for (kind, count, size, flags, runs) in [
        ("classic", 10_000, 1 << 10, "--exclusive", 21),
        ("classic", 10_000, 1 << 10, "--shared", 21),
        ("classic", 10_000, 1 << 10, "--no-management", 9),
        ("quorum", 10_000, 1 << 10, "--exclusive", 21),
        ("classic", 100, 1 << 10, "--exclusive", 21),
        ("classic", 100_000, 1 << 10, "--exclusive", 3),
        ("classic", 10_000, 100, "--exclusive", 21),
        ("classic", 100_000, 100, "--exclusive", 5),
        ("classic", 20, 1 << 20, "--exclusive", 11),
        ("classic", 200, 1 << 20, "--exclusive", 5),
    ] {
        let queue = format!("{kind}-{count}-{size}{flags}");
        bench.fill(&queue, kind, count, size);
        let qx = || {
            bench.until_back(&queue, || {
                run(bench.qx(&format!("peek {queue} -n {count} -o jsonl {flags}")))
            })
        };
        compare(&format!("`peek {flags}`, {kind}, {count} x {size} B"), "floor", runs, qx, || {
            bench.floor(port, &queue, count)
        });
    }

    bench.fill("few", "classic", 1000, 1 << 10);
    let few = || bench.until_back("few", || run(bench.qx("peek few -n 1000 -o jsonl")));
    compare("`peek`, classic, 1000 x 1024 B", "one get at a time", 5, few, || {
        bench.one_by_one(port, "few", 1000)
    });
    let get = json!({"count": 1000, "ackmode": "ack_requeue_true", "encoding": "auto"});
    compare("`peek`, classic, 1000 x 1024 B", "management API", 5, few, || {
        bench.until_back("few", || {
            drop(bench.vhost.broker.api("POST", &["queues", &bench.vhost.name, "few", "get"], &get))
        })
    });
}

pub fn over_a_slow_link(bench: &Bench) {
    let link = bench.slow_link();
    bench.fill("few", "classic", 100, 1 << 10);
    let few = || bench.until_back("few", || run(bench.qx_over(&link, "peek few -o jsonl")));
    compare("50 ms link: `peek`, 100 x 1024 B", "one get at a time", 1, few, || {
        bench.one_by_one(link.amqp.port, "few", 100)
    });
    for (kind, flags) in [("classic", ""), ("quorum", ""), ("classic", " --no-management")] {
        let queue = format!("{kind}{}", flags.len());
        bench.fill(&queue, kind, 5000, 1 << 10);
        let qx = || {
            bench.until_back(&queue, || {
                run(bench.qx_over(&link, &format!("peek {queue} -n 1000 -o jsonl{flags}")))
            })
        };
        let floor = || bench.floor(link.amqp.port, &queue, 1000);
        compare(
            &format!("50 ms link: `peek -n 1000{flags}`, {kind}, cold start"),
            "floor",
            3,
            qx,
            floor,
        );
    }
}
