//! Changes and undos in the corners where a message could go missing.

use rig::{Draft, Value, each_broker, newest_broker};

use crate::user::{
    User, dead_letters_to, drain, each_kind, fill, list, numbered, padded, quorum, wait_until_back,
};

#[test]
fn the_command_after_a_scattered_removal_sees_the_whole_queue() {
    each_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "q", &[], 12_000), User::of(vhost));
        user.change("delete q --where .body.n%2==0").says("Deleted 6,000");
        assert_eq!(client.counts("q").0, 6000);
        assert!(user.peek("q -n all").numbers() == Vec::from_iter((1..12_000).step_by(2)));
        user.change("delete q --where (.body.n%3001==0)or(.body.n>11900) --no-management")
            .says("Deleted 52");
        let kept = (1..11_900).step_by(2).filter(|n| n % 3001 != 0);
        assert!(user.peek("q -n all").numbers() == Vec::from_iter(kept));
    });
}

#[test]
fn an_edit_that_would_overflow_a_byte_limit_is_refused() {
    each_kind(|vhost, kind| {
        let mut client =
            fill(vhost, "q", &[kind, &[("x-max-length-bytes", 40.into())]].concat(), 4);
        User::of(vhost)
            .run(r#"edit q --where .body.n==3 --jq .body.x="aaaaaaaaaaaaaaaaaaa" --yes"#)
            .exits(3)
            .says("max-length-bytes");
        assert_eq!(drain(&mut client, "q"), list(0..4));
    });
}

#[test]
fn a_message_routed_by_cc_dead_letters_again_after_a_replay() {
    each_broker(|vhost| {
        let mut client = fill(vhost, "dead", &[], 0);
        client.declare_exchange("dlx", "direct");
        client.declare("work", &dead_letters_to("dlx", None));
        client.bind("work", "amq.direct", "cc");
        client.bind("dead", "dlx", "cc");
        client.publish([Draft::new("main", "{}")
            .via("amq.direct")
            .header("CC", Value::Array(vec!["cc".into()]))]);
        for _ in 0..2 {
            client.get("work", false).unwrap();
            client.nack_all(false);
            wait_until_back(&mut client, "dead", 1);
            User::of(vhost).change("replay dead").says("Replayed 1");
        }
    });
}

#[test]
fn an_undo_that_could_double_or_remove_the_wrong_messages_is_refused_first() {
    newest_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "a", &[], 3), User::of(vhost));
        client.declare("b", &[]);
        let copy =
            user.run("copy a --to b --yes -o jsonl").rows()[0]["id"].as_str().unwrap().to_owned();
        drain(&mut client, "b");
        user.change("move a --to b");
        user.run(&format!("undo {copy} --yes")).exits(3).says("can't tell them apart");
        user.run("undo --grep 1 --yes").exits(2).says("as a whole");
        assert_eq!(client.counts("a").0, 0);

        user.change("purge b --no-undo");
        user.run("undo --yes").exits(1).says("saved nothing");
    });
}

#[test]
fn an_undo_evicts_nothing_from_a_queue_that_has_filled_up_again() {
    newest_broker(|vhost| {
        let (mut client, user) =
            (fill(vhost, "q", &[("x-max-length", 4.into())], 4), User::of(vhost));
        user.change("delete q -n 2");
        client.publish((4..6).map(|n| numbered("q", n)));
        user.run("undo --yes --no-management").exits(3).says("can't tell whether 'q' would drop");
        user.run("undo --yes").exits(3).says("'q' is full");
        assert_eq!(drain(&mut client, "q"), list(2..6));
        user.change("undo --no-management").says("Restored 2");
    });
}

#[test]
fn an_undo_after_a_crash_takes_no_twin_for_an_original() {
    newest_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "b", &[], 0), User::of(vhost));
        fill(vhost, "q", &[], 0).publish(vec![numbered("q", 7); 2]);
        let journal_of = |change: &str| {
            let report = user.change(&format!("{change} -o jsonl")).rows();
            user.path(&format!("state/qx/journal/{}.jsonl", report[0]["id"].as_str().unwrap()))
        };
        let crash_before = |path: &std::path::Path, step: &str| {
            let journal = std::fs::read_to_string(path).unwrap();
            let end = journal.rfind(&format!(r#"{{"step":{{"{step}""#)).unwrap();
            std::fs::write(path, &journal[..end]).unwrap();
        };
        let path = journal_of("move q --to b -n 1");
        crash_before(&path, "settled");
        user.change("undo").says("may now exist twice");
        assert_eq!([client.counts("q").0, client.counts("b").0], [2, 0]);

        // The original that was being restored never arrived.
        let path = journal_of("delete q -n 1");
        user.change("undo");
        crash_before(&path, "restored");
        client.get("q", true).unwrap();
        user.run("undo --yes");
        assert_eq!(drain(&mut client, "q"), [7, 7]);

        // Nor did the last of several windows, behind twins that the same undo had put there.
        client.publish(vec![numbered("q", 7); 5000]);
        let path = journal_of("delete q");
        user.change("undo");
        let journal = std::fs::read_to_string(&path).unwrap();
        let last: serde_json::Value = serde_json::from_str(
            journal.lines().rfind(|line| line.contains(r#""restoring""#)).unwrap(),
        )
        .unwrap();
        let arrived = last["step"]["restoring"][0][0].as_u64().unwrap();
        crash_before(&path, "restored");
        (arrived..5000).for_each(|_| _ = client.get("q", true));
        user.change("undo");
        assert!(client.counts("q").0 >= 5000);
    });
}

#[test]
fn an_undo_after_a_crash_restores_to_a_queue_that_is_unsafe_to_read() {
    newest_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "q", &quorum(Some(0)), 3), User::of(vhost));
        let report = user.change("delete q --accept-risk -o jsonl").rows();
        let path =
            user.path(&format!("state/qx/journal/{}.jsonl", report[0]["id"].as_str().unwrap()));
        let journal = std::fs::read_to_string(&path).unwrap();
        std::fs::write(&path, &journal[..journal.rfind(r#"{"step":{"settled""#).unwrap()]).unwrap();
        user.change("undo").says("Restored 3");
        assert_eq!(drain(&mut client, "q"), list(0..3));
    });
}

#[test]
fn a_move_that_was_never_surveyed_still_reports_what_had_to_change() {
    newest_broker(|vhost| {
        fill(vhost, "b", &[], 0);
        fill(vhost, "a", &[], 0)
            .publish([numbered("a", 0).header("CC", Value::Array(vec!["none".into()]))]);
        User::of(vhost).change("move a --to b").says("x-qx-cc");
    });
}

#[test]
fn many_removed_from_among_many_leave_the_rest_in_order() {
    const COUNT: u64 = 7000;
    each_broker(|vhost| {
        let single_active = [("x-single-active-consumer", Value::Bool(true))];
        for (queue, settings) in
            [("got", single_active.into()), ("quorum", quorum(None)), ("limited", quorum(Some(9)))]
        {
            let (mut client, user) = (fill(vhost, queue, &settings, COUNT), User::of(vhost));
            user.change(&format!("delete {queue} --where .body.n%2==0")).says("Deleted 3,500");
            assert_eq!(client.counts(queue), (COUNT / 2, 0), "{queue}");
            assert!(
                user.peek(&format!("{queue} -n all")).numbers()
                    == Vec::from_iter((1..COUNT).step_by(2)),
                "{queue}"
            );
        }
    });
}

#[test]
fn those_that_stay_among_many_removed_are_renewed_on_whichever_channel_holds_them() {
    each_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "q", &quorum(Some(1)), 5000), User::of(vhost));
        client.declare("b", &[]);
        let moved = user.change("move q --to b --where .body.n%2==0 --renew").says("Moved 2,500");
        // From 4.3 a nack spends no delivery.
        assert_eq!(
            moved.err.contains("Renewed 2,500"),
            vhost.broker.version().as_str() < "4.3",
            "{}",
            moved.err
        );
        assert!(drain(&mut client, "b") == Vec::from_iter((0..5000).step_by(2)));
        assert!(user.peek("q -n all --renew").numbers() == Vec::from_iter((1..5000).step_by(2)));
    });
}

#[test]
fn a_login_with_few_channels_can_remove_many_from_among_many() {
    newest_broker(|vhost| {
        let mut client = fill(vhost, "q", &quorum(None), 13_000);
        let url = vhost.user("management", [".*"; 3]);
        let name = url["amqp://".len()..].split(':').next().unwrap();
        vhost.broker.api(
            "PUT",
            &["user-limits", name, "max-channels"],
            &serde_json::json!({"value": 5}),
        );
        User::at(&url).change("delete q --where .body.n%10==0").says("Deleted 1,300");
        wait_until_back(&mut client, "q", 11_700);
    });
}

#[test]
fn a_blind_change_stops_where_it_outgrows_the_journal() {
    newest_broker(|vhost| {
        let (mut client, user) = (fill(vhost, "q", &[], 3000), User::of(vhost));
        client.publish(padded("q", 300, 10_000));
        client.declare("b", &[]);
        user.configure("journal_mib = 2");
        user.run("move q --to b --yes").exits(4).says("journal's limit");
        let moved = client.counts("b").0;
        assert!((3000..3300).contains(&moved), "{moved}");
        wait_until_back(&mut client, "q", 3300 - moved);
        let id = user.run("history -o jsonl").rows()[0]["id"].as_str().unwrap().to_owned();
        assert_eq!(user.run(&format!("history {id} -n 2 -o jsonl")).numbers(), [0, 1]);
    });
}
