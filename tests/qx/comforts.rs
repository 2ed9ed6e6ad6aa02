//! Keys, themes, plain terminals, Ctrl-Z, completions and the man page.

use rig::{eventually, newest_broker};

use crate::user::{Ran, User, fill, signal, state_of};

#[test]
fn keys_colours_ascii_and_the_mouse_are_as_the_file_says() {
    newest_broker(|vhost| {
        fill(vhost, "q", &[], 2);
        let user = User::of(vhost);
        user.configure("ascii = true\nmouse = false\n[keys]\nread = ['ctrl+o']\n[theme]\nselection = 'black on 208'");
        let mut terminal = user.tui("");
        terminal
            .see("Ctrl-O read")
            .see(">q")
            .press("\r\x0f")
            .see("read 2 of 2")
            .press("4")
            .see("Nodes")
            .see("Queued");
        assert!(
            terminal.output.is_ascii()
                && String::from_utf8_lossy(&terminal.output).contains("48;5;208")
        );
        assert_eq!(format!("{:?}", terminal.screen().mouse_protocol_mode()), "None");
        user.configure("\n[keys]\nreplay = 'x'");
        ["config", "browse"].into_iter().for_each(|line| {
            _ = user.run(line).exits(2).says("line 3: x is bound to both replay and flip_mode")
        });
        user.configure("[theme]\naccent = 'loud'");
        user.run("config").exits(2).says("line 2: 'loud' is no style");
    });
}

#[test]
fn ctrl_z_gives_the_terminal_back_and_a_paste_is_never_keys() {
    newest_broker(|vhost| {
        fill(vhost, "q", &[], 2);
        let user = User::of(vhost);
        let mut terminal = user.tui("browse q");
        terminal
            .see("read 2 of 2")
            .press("\x1a")
            .wait_until("the terminal is back", |terminal| terminal.is_restored());
        eventually("it has stopped", || (state_of(terminal.pid()) == Some('T')).then_some(()));
        signal("CONT", terminal.pid());
        terminal
            .wait_until("it is back", |terminal| terminal.screen().bracketed_paste())
            .see("read 2 of 2");
        terminal.press("\x1b[200~dyq\x1b[201~/\x1b[200~:1\r\x1b[201~").see("1 match");
    });
}

#[test]
fn completions_know_the_profiles_and_the_man_page_every_command() {
    let user = User::at("not a URL");
    user.configure("[profiles.prod]\n[profiles.staging]");
    assert!(user.run("completions bash").exits(0).out.contains("complete "));
    let completed =
        |line: &str| Ran::from(user.command(line).env("QX_COMPLETE", "fish").output().unwrap()).out;
    assert_eq!(
        [completed("-- qx peek --profile st"), completed("-- qx profile test p")],
        ["staging\n", "prod\n"]
    );
    let page = user.run("man").exits(0).out;
    assert!(
        [".TH qx 1", "qx queues delete", "qx replay", "accept\\-risk", "Exit codes"]
            .iter()
            .all(|text| page.contains(text))
    );
    assert!(user.run("replay --help").exits(0).out.contains("qx replay orders.dlq"));
}

#[test]
fn random_keys_at_random_sizes_crash_nothing_and_lose_nothing() {
    // Without those that quit, suspend, write files, or could lead to another broker or vhost.
    let letters = ('!'..='~').filter(|key| !"qCVSO:".contains(*key)).map(String::from);
    let named = [
        "\r", "\r", "\r", "\t", " ", "\x7f", "\x1b[A", "\x1b[B", "\x1b[B", "\x1b[C", "\x1b[D",
        "\x1b[6~", "\x1b[Z", "1", "j",
    ];
    let keys: Vec<_> = letters
        .chain(named.repeat(3).into_iter().map(String::from))
        .chain(vec!["\x1b[27u".into(); 25])
        .collect();
    newest_broker(|vhost| {
        let (mut client, mut user, mut dice) =
            (fill(vhost, "classic", &[], 150), User::of(vhost), rig::Dice(7));
        fill(vhost, "quorum", &crate::user::quorum(Some(3)), 0)
            .publish((0..150).map(|n| crate::user::failed("quorum", n)));
        user.variables.extend([("PAGER", "true".into()), ("VISUAL", "true".into())]);
        let mut terminal = user.tui("--read-only");
        terminal.see("Queues 2");
        for _ in 0..2500 {
            match dice.below(40) {
                0 => terminal.resize((1 + dice.below(200) as u16, 1 + dice.below(60) as u16)),
                1 => {
                    _ = terminal.press(&format!(
                        "\x1b[<0;{};{}M",
                        1 + dice.below(80),
                        3 + dice.below(18)
                    ))
                }
                _ => _ = terminal.press(&dice.pick(&keys)),
            }
            terminal.read(std::time::Duration::from_millis(3));
        }
        signal("TERM", terminal.pid());
        assert!(terminal.exit_code() == 143 && terminal.is_restored(), "{}", terminal.text());
        for queue in ["classic", "quorum"] {
            crate::user::wait_until_back(&mut client, queue, 150);
            assert!(
                crate::user::sorted(crate::user::drain(&mut client, queue))
                    == crate::user::list(0..150)
            );
        }
    });
}
