//! Export, import and open.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rig::newest_broker;

use crate::user::{User, drain, fill, list};

#[test]
fn an_export_overwrites_nothing_and_any_of_its_lines_import() {
    newest_broker(|vhost| {
        let (user, mut client) = (User::of(vhost), fill(vhost, "q", &[], 200));
        client.declare("b", &[]);
        let (path, file) = (user.path("q.jsonl"), user.path("q.jsonl").display().to_string());
        fs::write(&path, "mine").unwrap();
        user.run(&format!("export q {file}")).exits(3).says("exists already");
        user.run(&format!("export missing {file} --force")).exits(1);
        assert_eq!(fs::read_to_string(&path).unwrap(), "mine");
        user.run(&format!("export q {file} --force")).exits(0);
        assert_eq!(
            (client.counts("q").0, path.metadata().unwrap().permissions().mode() & 0o777),
            (200, 0o600)
        );

        let text = fs::read_to_string(&path).unwrap();
        let lines: Vec<_> = text.lines().collect();
        user.run_with_input(
            "import - --to b --yes",
            format!("{}\n{}\n", lines[150], lines[7]).as_bytes(),
        )
        .exits(0);
        user.run_with_input(
            "import - --to b --yes",
            format!("{text}{}\n", &lines[0][..40]).as_bytes(),
        )
        .exits(1)
        .says("line 201");
        user.change(&format!("import {file} --to b --where .body.n>197"));
        assert_eq!(drain(&mut client, "b"), [vec![150, 7], list(198..200)].concat());

        let mut terminal = User::at("amqp://127.0.0.1:1").tui(&format!("open {file}"));
        terminal
            .see("read all 200")
            .see("no broker")
            .press("/199\r")
            .see("1 match")
            .press("d")
            .see("can be copied");
        assert_eq!(terminal.press("q").exit_code(), 0);
    });
}
