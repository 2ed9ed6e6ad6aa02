//! The forms that create a broker's objects, and those that ask about routes.

use super::prompt::Prompt;
use super::{Choice, Step};
use crate::broker::management::{Kind, Object};
use crate::ops::admin::{Alteration, compose};
use crate::ops::boards::{Journey, Subject};
use crate::ops::tap::Watched;
use crate::tui::widgets::completion::Names;
use crate::tui::widgets::form::{Field, Value};
use crate::tui::widgets::text_field::TextField;

type Build = fn(&[&str]) -> Result<Object, String>;

pub fn pairs(text: &str) -> Vec<String> {
    text.split(';').map(str::trim).filter(|pair| !pair.is_empty()).map(String::from).collect()
}

fn checkbox(label: &'static str, help: &'static str, is_on: bool) -> Field {
    Field { label, help, value: Value::Checkbox(is_on) }
}

/// `near` is the object on show, which a binding most likely starts or ends at.
pub fn creation_prompt(kind: Kind, near: Option<&Subject>) -> Prompt {
    let name = || Field::new("Name", "", "");
    let lifetime = || {
        [
            checkbox("Durable", "It survives a restart of the broker.", true),
            checkbox("Auto-delete", "It goes with its last consumer or binding.", false),
        ]
    };
    let (fields, build): (Vec<_>, Build) = match kind {
        Kind::Queue => (
            [
                name(),
                Field::new("Type", "classic, quorum or stream. Blank is the vhost's default.", ""),
                Field::new(
                    "Arguments",
                    "Such as x-max-length=1000; x-dead-letter-exchange=dlx",
                    "",
                ),
            ]
            .into_iter()
            .chain(lifetime())
            .collect(),
            |texts| {
                compose::queue(
                    &texts[0].parse()?,
                    texts[1],
                    texts[3] == "true",
                    texts[4] == "true",
                    &pairs(texts[2]),
                )
            },
        ),
        Kind::Exchange => (
            [
                name(),
                Field::new("Type", "direct, topic, fanout or headers.", "topic"),
                Field::new("Arguments", "Such as alternate-exchange=unrouted", ""),
            ]
            .into_iter()
            .chain(lifetime())
            .chain([checkbox("Internal", "Only other exchanges may send to it.", false)])
            .collect(),
            |texts| {
                compose::exchange(
                    texts[0],
                    texts[1],
                    [3, 4, 5].map(|at| texts[at] == "true"),
                    &pairs(texts[2]),
                )
            },
        ),
        Kind::Binding => (
            vec![
                Field::new(
                    "Exchange",
                    "Where the messages come from.",
                    if let Some(Subject::Exchange(name)) = near { name } else { "" },
                ),
                Field::new(
                    "To",
                    "A queue, unless the box below is ticked.",
                    if let Some(Subject::Queue(name)) = near { name } else { "" },
                ),
                Field::new(
                    "Routing key",
                    "For a topic exchange, * is one word and # any number.",
                    "",
                ),
                Field::new(
                    "Arguments",
                    "For a headers exchange, such as x-match=any; region=eu",
                    "",
                ),
                checkbox("To an exchange", "", false),
            ],
            |texts| {
                compose::binding(texts[0], texts[1], texts[4] == "true", texts[2], &pairs(texts[3]))
            },
        ),
        Kind::User => (
            vec![
                name(),
                Field {
                    label: "Password",
                    help: "Blank is none, for a login by certificate.",
                    value: Value::Text(TextField::default().secret()),
                },
                Field::new("Tags", "Such as management,monitoring", ""),
            ],
            |texts| Ok(compose::user(texts[0], texts[2], texts[1])),
        ),
        Kind::Permission => (
            [Field::new("User", "It sets the user's permissions in this vhost.", "")]
                .into_iter()
                .chain(["Configure", "Write", "Read"].map(|label| {
                    Field::new(label, "A regex of names: .* is all, and blank is none.", ".*")
                }))
                .collect(),
            |texts| Ok(compose::permissions(texts[0], [texts[1], texts[2], texts[3]])),
        ),
        Kind::Policy => (
            vec![
                name(),
                Field::new("Pattern", "A regex of the names that it applies to.", ""),
                Field::new("Definition", "Such as dead-letter-exchange=dlx; delivery-limit=5", ""),
                Field::new("Applies to", "queues, exchanges or all.", "queues"),
                Field::new(
                    "Priority",
                    "Only the matching policy of highest priority applies.",
                    "0",
                ),
            ],
            |texts| {
                compose::policy(
                    texts[0],
                    texts[1],
                    texts[3],
                    texts[4].trim().parse().map_err(|_| "the priority must be a whole number")?,
                    &pairs(texts[2]),
                )
            },
        ),
        _ => (vec![name()], |texts| Ok(compose::named(Kind::Vhost, texts[0]))),
    };
    Prompt::new(format!("New {}", kind.noun()), "plan", fields, move |texts| match texts[0] {
        "" => Err("the first field can't be blank".into()),
        _ => Ok(Choice::Change(Step::Alter(Alteration::Create(build(texts)?)))),
    })
}

pub fn reason_prompt(connection: String) -> Prompt {
    Prompt::new(
        "Close the connection",
        "plan",
        vec![Field::new("Reason", "The client is told, and the broker logs it.", "")],
        move |texts| {
            Ok(Choice::Change(Step::Alter(Alteration::Close {
                connection: connection.clone(),
                reason: Some(texts[0].to_owned()).filter(|reason| !reason.is_empty()),
            })))
        },
    )
}

/// For a form that starts with an exchange and a key.
fn about_an_exchange(mut prompt: Prompt, exchange: &str) -> Prompt {
    prompt.form.focus = usize::from(!exchange.is_empty());
    prompt.completing(0, Names::Exchanges)
}

pub fn route_prompt(exchange: &str) -> Prompt {
    let fields = vec![
        Field::new("Exchange", "Blank is the default exchange.", exchange),
        Field::new("Routing key", "Nothing is sent.", ""),
        Field::new("Headers", "NAME=TEXT or NAME:=JSON, with ; between them.", ""),
    ];
    let decide = |texts: &[&str]| {
        Ok(Choice::Show(
            Subject::Route(Journey::new(texts[0].into(), texts[1].into(), &pairs(texts[2]))?)
                .into(),
        ))
    };
    about_an_exchange(Prompt::new("Where would it go?", "route", fields, decide), exchange)
}

pub fn tap_prompt(exchange: &str) -> Prompt {
    let fields = vec![
        Field::new("Exchange", "Its traffic is copied, and goes where it did.", exchange),
        Field::new("Routing key", "A topic pattern, whatever the exchange's type. # is all.", "#"),
    ];
    let decide = |texts: &[&str]| {
        Ok(Choice::Tap(Watched { exchange: texts[0].into(), key: texts[1].into() }))
    };
    about_an_exchange(Prompt::new("Tap an exchange", "tap", fields, decide), exchange)
}
