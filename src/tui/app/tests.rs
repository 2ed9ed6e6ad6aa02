//! The whole app on a test backend, with events fed by hand.

use crossterm::event::{KeyCode, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use proptest::prelude::*;
use ratatui::Terminal;
use ratatui::backend::TestBackend;

use super::*;
use crate::archive::Store;
use crate::broker::management::QueueSummary;
use crate::config::{ConfigFile, Endpoint};
use crate::message::Message;
use crate::ops::boards::{self, Board, Chart};
use crate::ops::peek::{PeekError, Refusal};
use crate::query::{Batch, Placed};
use crate::tui::actions::Changing;
use crate::tui::event::{BrokerInfo, LookError};

struct Harness {
    app: App,
    looks: Vec<Ticket>,
    polled: Vec<String>,
}

impl Harness {
    fn connected() -> Self {
        let (mut harness, connect) = Self::connecting();
        harness.answer(connect);
        harness
    }

    fn connecting() -> (Self, Vec<Effect>) {
        let setup = Setup {
            endpoint: Endpoint::parse("").unwrap(),
            config_file: ConfigFile::locate(Some("unused".into())).unwrap(),
            config: Config::default(),
            local: crate::ops::Local {
                store: Store::at(None),
                read_only: false,
                expects_to_publish: false,
                shutdown: Default::default(),
                access: Default::default(),
            },
        };
        let mut harness = Self {
            app: App::new(
                setup.clone(),
                LookOptions::default(),
                Appearance::of(&setup).unwrap(),
                Vec::new(),
            ),
            looks: Vec::new(),
            polled: Vec::new(),
        };
        let effects = harness.app.start();
        (harness, effects)
    }

    fn send(&mut self, event: Event) {
        let effects = self.app.update(event);
        self.answer(effects);
    }

    /// Answers at once, except that looks are left running.
    fn answer(&mut self, effects: Vec<Effect>) {
        for effect in effects {
            match effect {
                Effect::Connect(ticket, _) => {
                    self.send(Event::Connected(
                        ticket,
                        Ok(BrokerInfo {
                            version: "4.2.5".into(),
                            node: String::new(),
                            management_problem: None,
                        }),
                    ));
                }
                Effect::Fetch(ticket, place) => {
                    self.polled.push(place.list.title());
                    let queues =
                        [QueueSummary { name: "b\x1b[2J".into(), ..QueueSummary::default() }];
                    let listing = boards::queues::listing(&queues);
                    let board = Board {
                        facts: listing.columns.iter().zip(listing.rows[0].cells.clone()).collect(),
                        charts: vec![Chart {
                            title: "Queued",
                            series: vec![("ready", vec![0.0, 9.0, 3.0]), ("unacked", vec![1.0])],
                        }],
                        lists: vec![(place.list, Ok(listing))],
                        gaps: vec!["\x07".into()],
                    };
                    self.send(Event::Board(ticket, Ok(board.into()), None));
                }
                Effect::ListQueues(ticket) => {
                    self.polled.push("Queues".into());
                    let queue =
                        |name: &str| QueueSummary { name: name.into(), ..QueueSummary::default() };
                    self.send(Event::Queues(
                        ticket,
                        Ok(["a", "b\x1b[2J", "注文"].map(queue).into()),
                    ));
                }
                Effect::BuildPage(messages, subject) => {
                    self.send(Event::Page(subject.page(&messages)))
                }
                Effect::Summarise(job) => self.send(Event::Summarised(job.run())),
                Effect::Arrange(ticket, messages, criteria, earlier) => self.send(Event::Arranged(
                    ticket,
                    messages.arrange(criteria, earlier.as_deref(), &Default::default()),
                )),
                Effect::Look(ticket, _) => self.looks.push(ticket),
                Effect::Plan(_) | Effect::Export(..) => {
                    self.send(Event::Planned(Err(crate::ops::transfer::ChangeError::ReadOnly)))
                }
                _ => {}
            }
        }
    }

    fn press(&mut self, key: KeyCode) {
        self.send(Event::Key(key.into()));
    }

    fn deliver(&mut self, look: usize, bodies: &[&str]) {
        let messages = bodies
            .iter()
            .map(|body| Message::new(b"", b"\xff\t", b"\0\0", body.as_bytes()).unwrap());
        let rows =
            (1..).zip(messages).map(|(position, message)| Placed { position, message }).collect();
        self.send(Event::Messages(
            self.looks[look],
            Batch { lens: Default::default(), rows },
            bodies.len() as u64,
        ));
    }

    fn screen(&mut self, (width, height): (u16, u16)) -> String {
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        let frame = terminal.draw(|frame| self.app.draw(frame)).unwrap();
        frame.buffer.content().iter().map(|cell| cell.symbol()).collect()
    }
}

#[test]
fn neither_the_cursor_nor_a_timer_nor_the_toolbar_starts_a_look() {
    let mut harness = Harness::connected();
    for key in [
        KeyCode::Down,
        KeyCode::End,
        KeyCode::Char('x'),
        KeyCode::Char('t'),
        KeyCode::Down,
        KeyCode::Enter,
    ] {
        harness.press(key);
    }
    harness.send(Event::Tick(Instant::now() + std::time::Duration::from_secs(3600)));
    assert_eq!(harness.looks, []);
}

#[test]
fn keys_pressed_while_connecting_keep_their_effect() {
    let (mut harness, connect) = Harness::connecting();
    harness.press(KeyCode::Char('2'));
    harness.send(Event::Done(Notice::info("Saved.")));
    harness.answer(connect);
    assert_eq!(harness.polled, ["Exchanges"]);
    assert!(harness.screen((80, 24)).contains("Saved."));

    harness.app.switch_vhost("other");
    let connect = std::mem::take(&mut harness.app.effects);
    harness.app.notices.push(Notice::info("Copied."));
    harness.answer(connect);
    assert_eq!(harness.app.notices, [Notice::info("Copied.")]);
}

#[test]
fn a_late_refusal_waits_for_what_is_being_typed() {
    let mut harness = Harness::connected();
    [KeyCode::Enter, KeyCode::Char(':')].into_iter().for_each(|key| harness.press(key));
    let refusal = PeekError::Refused(Refusal::NeedsRenewal(crate::ops::Risk::new(
        crate::ops::RiskKind::RetryBudget,
        "q",
        "too few retries",
    )));
    harness.send(Event::LookEnded(harness.looks[0], Err(LookError::Peek(refusal))));
    harness.press(KeyCode::Char('y'));
    assert!(harness.looks.len() == 1 && matches!(harness.app.dialog, Some(Dialog::Picker(_))));
    harness.press(KeyCode::Esc);
    assert!(harness.screen((80, 24)).contains("needs renewal"));
}

#[test]
fn a_looks_first_rows_leave_a_later_screen_alone() {
    let mut harness = Harness::connected();
    [KeyCode::Enter, KeyCode::Char('2')].into_iter().for_each(|key| harness.press(key));
    harness.deliver(0, &["late"]);
    assert!(harness.app.focus == Pane::Board);
}

#[test]
fn the_broker_on_screen_is_the_one_in_use_and_nothing_is_planned_between_two() {
    let mut harness = Harness::connected();
    let [slow, failing] = ["slow", "failing"].map(|vhost| {
        harness.app.switch_vhost(vhost);
        std::mem::take(&mut harness.app.effects)
    });
    harness.app.begin_change(Changing::Undo);
    assert!(harness.app.effects.is_empty() && harness.app.changes.draft.is_none());
    let [Effect::Connect(ticket, _)] = failing[..] else { panic!("no attempt") };
    harness.send(Event::Connected(ticket, Err("refused".into())));
    harness.answer(slow);
    assert_eq!(harness.app.connection.endpoint.vhost, "slow");
}

#[test]
fn a_repeating_key_starts_one_look_and_a_superseded_look_shows_nothing() {
    let mut harness = Harness::connected();
    [KeyCode::Enter, KeyCode::Enter, KeyCode::Down, KeyCode::Enter]
        .into_iter()
        .for_each(|key| harness.press(key));
    assert_eq!(harness.looks.len(), 2);
    harness.deliver(1, &["fresh"]);
    harness.deliver(0, &["stale"]);
    let screen = harness.screen((80, 24));
    assert!(screen.contains("fresh") && !screen.contains("stale"));
}

#[test]
fn only_the_list_on_screen_is_polled() {
    let mut harness = Harness::connected();
    for (minutes, keys) in (1..).zip(["3", "]", "1"]) {
        keys.chars().for_each(|key| harness.press(KeyCode::Char(key)));
        harness.screen((80, 24));
        harness.send(Event::Tick(Instant::now() + std::time::Duration::from_secs(60 * minutes)));
    }
    assert_eq!(
        harness.polled,
        ["Queues", "Connections", "Connections", "Channels", "Channels", "Queues"]
    );
}

/// Types `text` into a message list with `interval_ms` between keys, and returns whether a
/// confirmation took effect. Every plan is answered at once, with a dialog that `answer` confirms.
fn is_confirmed_by(text: &str, interval_ms: u64, answer: &'static str) -> bool {
    use crate::tui::dialogs::{Choice, sheet::Sheet};
    const MARKER: Top = Top::All;
    let mut harness = Harness::connected();
    harness.press(KeyCode::Enter);
    harness.deliver(0, &["a", "b"]);
    let mut now = Instant::now() + std::time::Duration::from_secs(60);
    for character in text.chars() {
        now += std::time::Duration::from_millis(interval_ms);
        harness.app.now = now;
        harness.app.looking.running = false;
        let key = match character {
            '\n' => KeyCode::Enter,
            '→' => KeyCode::Right,
            _ => KeyCode::Char(character),
        };
        let effects = harness.app.update(Event::Key(key.into()));
        if effects.iter().any(|effect| matches!(effect, Effect::Plan(_))) {
            let sheet = Sheet::new("Plan", Vec::new()).answer(answer, "", Choice::Top(MARKER));
            (harness.app.changes.busy, harness.app.dialog) = (None, Some(Dialog::Sheet(sheet)));
        }
        if matches!(harness.app.dialog, Some(Dialog::Sheet(_))) {
            harness.screen((40, 8));
        }
    }
    harness.app.options.top == Some(MARKER)
}

#[test]
fn stray_text_confirms_nothing_at_any_typing_speed() {
    for text in [
        "Address already in use",
        "ready",
        "body",
        "Ady",
        "a dynamic duty",
        "Ruby says yes",
        "buy\nyes",
        "END\nAND DAY",
        "add 1+1 and say why",
        "did you try it today",
        "Bad Ack, Retry\ny\n",
        "my queue\nyes\nadd\nA",
    ] {
        for interval_ms in [0, 150, 600, 2500] {
            for answer in ["y", "A", "+", "R", "s"].into_iter().filter(|key| text.contains(key)) {
                let is_confirmed = is_confirmed_by(text, interval_ms, answer);
                assert!(!is_confirmed, "{text:?} at {interval_ms} ms pressed {answer}");
            }
        }
    }
}

#[test]
fn an_answer_needs_a_pause_or_the_right_arrow() {
    for (keys, interval_ms, expected) in [
        ("dy", 150, false),
        ("dyyyyyy", 150, false),
        ("dy", 600, true),
        ("j j dy", 600, true),
        ("d→y", 0, true),
        ("Adx→y", 0, true),
        ("d→xy", 600, false),
    ] {
        assert_eq!(is_confirmed_by(keys, interval_ms, "y"), expected, "{keys} at {interval_ms} ms");
    }
}

fn any_input() -> impl Strategy<Value = Event> {
    use KeyCode::*;
    let named = [
        Enter, Esc, Esc, Tab, BackTab, Up, Down, Left, Right, PageUp, PageDown, Home, End,
        Backspace,
    ];
    let keys = prop_oneof![
        prop::sample::select(named.to_vec()),
        prop::char::range(' ', '~').prop_map(Char)
    ];
    let kinds = [
        MouseEventKind::Down(MouseButton::Left),
        MouseEventKind::ScrollDown,
        MouseEventKind::ScrollUp,
    ];
    let mouse = (prop::sample::select(kinds.to_vec()), 0u16..90, 0u16..26);
    prop_oneof![
        8 => keys.prop_map(|key| Event::Key(key.into())),
        2 => mouse.prop_map(|(kind, column, row)| Event::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE })),
        1 => "(?s).{0,8}".prop_map(Event::Paste),
    ]
}

impl std::fmt::Debug for Event {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Key(key) => key.code.fmt(f),
            Self::Mouse(mouse) => mouse.fmt(f),
            Self::Paste(text) => text.fmt(f),
            _ => f.write_str("a reply"),
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded() })]

    #[test]
    fn any_input_at_any_size_draws_only_safe_text(
        steps in prop::collection::vec((any_input(), 0u16..160, 0u16..40), 60),
        body in "(?s).{0,200}",
    ) {
        let mut harness = Harness::connected();
        harness.press(KeyCode::Enter);
        harness.deliver(0, &[&body, r#"{"a":[1,{"b":"注文"},[]]}"#, "", "\0\x01"]);
        for (input, width, height) in steps {
            harness.send(input);
            prop_assert!(!harness.screen((width, height)).contains(crate::display::is_unsafe));
        }
    }
}
