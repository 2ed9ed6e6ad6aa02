//! The questions that a change asks.

use super::objects::pairs;
use super::picker::{Item, Picker, Typed};
use super::prompt::Prompt;
use super::sheet::{Paragraph, Sheet};
use super::{Choice, Composed, Dialog, Step};
use crate::broker::QueueName;
use crate::config::{Endpoint, EndpointError, Profile};
use crate::display::is_connection_string;
use crate::encode::compose::Envelope;
use crate::ops::send::Target;
use crate::ops::transfer::{Description, parse_rate};
use crate::ops::{Level, Notice};
use crate::tui::theme::Ink;
use crate::tui::widgets::completion::Names;
use crate::tui::widgets::form::{Field, Value};
use crate::tui::widgets::text_field::{TextField, password_in};

pub fn destination_picker(title: &'static str, items: Vec<Item>) -> Picker {
    let parse = |text: &str| match text.contains("://")
        || password_in(text).is_some()
        || is_connection_string(text)
    {
        true => Endpoint::parse(text)
            .map(|there| Choice::Change(Step::AimAtNamesake(there.into())))
            .map_err(|error| match error {
                EndpointError::Port if !text.contains('@') => "go on with @ and the host".into(),
                error => error.to_string(),
            }),
        false => aim(text),
    };
    Picker::new(
        title,
        "Type a queue, or a profile or a URL for the same queue there.",
        items,
        Typed::Last(parse),
    )
    .hiding_passwords()
}

/// `source` is the queue that the messages are from, whose namesakes other brokers may have.
pub fn destinations<'a>(
    queues: impl Iterator<Item = &'a str>,
    source: Option<&QueueName>,
    profiles: impl Iterator<Item = &'a Profile>,
) -> Vec<Item> {
    let namesake = |profile: &Profile| {
        let (queue, there) = (source?, profile.endpoint().ok().filter(|_| !profile.read_only)?);
        let choice = Choice::Change(Step::Aim(Target::Queue(queue.clone()), Some(there.into())));
        Some(
            Item::new(format!("{queue} on {}", profile.name), "profile", choice)
                .require_explicit_selection(),
        )
    };
    let elsewhere = Item::new(
        "an exchange, or another vhost or broker…",
        "",
        Choice::Change(Step::AimElsewhere),
    );
    let items = queues.filter_map(|name| Some(Item::new(name, "", aim(name).ok()?)));
    [elsewhere].into_iter().chain(profiles.filter_map(namesake)).chain(items).collect()
}

fn aim(name: &str) -> Result<Choice, String> {
    Ok(Choice::Change(Step::Aim(Target::Queue(name.parse()?), None)))
}

fn target_fields(queue: &str) -> [Field; 3] {
    [
        Field::new("Queue", "Straight to this queue. Leave it blank to use an exchange.", queue),
        Field::new("or exchange", "Every queue that it routes to gets a copy.", ""),
        Field::new("Routing key", "For the exchange. Blank keeps each message's own.", ""),
    ]
}

fn target(texts: &[&str]) -> Result<Target, String> {
    match (texts[0], texts[1], texts[2]) {
        ("", "", _) => Err("name a queue or an exchange".into()),
        ("", name, key) => {
            Ok(Target::Exchange { name: name.into(), key: (!key.is_empty()).then(|| key.into()) })
        }
        (queue, "", "") => Ok(Target::Queue(queue.parse()?)),
        _ => Err("an exchange and a routing key go with a blank queue".into()),
    }
}

pub fn destination_prompt(here: Endpoint, profiles: Vec<Profile>) -> Prompt {
    let mut url = Field::new(
        "Broker",
        "A profile's name, or amqp://user:password@host. It is hidden as you type. Blank is this one.",
        "",
    );
    url.value = Value::Text(TextField::default().secret());
    let fields = target_fields("")
        .into_iter()
        .chain([Field::new("Vhost", "Blank is this one, or the URL's.", ""), url]);
    Prompt::new("Send to", "plan", fields.collect(), move |texts| {
        let endpoint = match profiles.iter().find(|profile| profile.name == texts[4]) {
            _ if texts[4].is_empty() => Ok(here.clone()),
            profile => profile.map_or_else(|| Endpoint::parse(texts[4]), Profile::endpoint),
        };
        let endpoint = endpoint.and_then(|endpoint| {
            if texts[3].is_empty() { Ok(endpoint) } else { endpoint.with_vhost(texts[3]) }
        });
        let elsewhere =
            Some(endpoint.map_err(|error| error.to_string())?).filter(|_| texts[3..] != ["", ""]);
        Ok(Choice::Change(Step::Aim(target(texts)?, elsewhere.map(Box::new))))
    })
}

pub fn publish_prompt(queue: &str) -> Prompt {
    let more = [
        Field::new(
            "Body",
            "Text or JSON. For a longer one, N on a message starts from that, in your editor.",
            "",
        ),
        Field::new("Headers", "NAME=TEXT or NAME:=JSON, with ; between them.", ""),
        Field::new(
            "Properties",
            "Such as priority=5; type=order. It is persistent unless delivery_mode=1.",
            "",
        ),
        Field::new("Count", "How many times to publish it.", "1"),
        Field {
            label: "Wait for a reply",
            help: "Sends it as an RPC request, and shows the reply.",
            value: Value::Checkbox(false),
        },
    ];
    let mut prompt = Prompt::new(
        "Publish",
        "plan",
        target_fields(queue).into_iter().chain(more).collect(),
        |texts| {
            let target = target(texts)?;
            let message = Envelope::new(&pairs(texts[4]), &pairs(texts[5]))?
                .around(target.key(), texts[3].as_bytes())?;
            let times = texts[6]
                .replace([',', '_'], "")
                .trim()
                .parse()
                .ok()
                .filter(|times| (1..=1_000_000_000).contains(times))
                .ok_or("the count must be a whole number from 1 up")?;
            Ok(Choice::Change(Step::Compose(Composed {
                target,
                message,
                times,
                awaits_reply: texts[7] == "true",
            })))
        },
    );
    prompt.form.focus = if queue.is_empty() { 0 } else { 3 };
    prompt.completing(1, Names::Exchanges)
}

pub fn rate_picker() -> Picker {
    let parse = |text: &str| parse_rate(text).map(|rate| Choice::Change(Step::Rate(rate)));
    let items = ["1", "10", "100", "1000"]
        .into_iter()
        .filter_map(|text| Some(Item::new(text, "a second", parse(text).ok()?)));
    Picker::new(
        "Rate",
        "Choose, or type a number of messages a second.",
        items.collect(),
        Typed::First(parse),
    )
}

/// `amendment` is a key that changes the plan, what it does, and the step that it takes.
pub fn confirmation(
    plan: &Description,
    amendment: Option<(&'static str, &'static str, Step)>,
) -> Dialog {
    let lines = |lines: &[String], ink: fn(&str) -> Ink| {
        lines
            .iter()
            .map(|line| Paragraph { is_one_line: true, ..Paragraph::new(line, ink(line)) })
            .collect::<Vec<_>>()
    };
    let shown = if plan.diff.is_empty() {
        lines(&plan.samples, |_| Ink::Muted)
    } else {
        lines(&plan.diff, Ink::of_diff)
    };
    let notices =
        plan.notices.iter().map(|notice| Paragraph::new(&notice.text, notice.level.into()));
    let risks = plan.risks.iter().map(|risk| Paragraph::new(format!("Risk: {risk}."), Ink::Error));
    if let Some(name) = plan.passphrase.clone().filter(|_| plan.count > 0) {
        let field = Field::new("Name", "Type its name to go on.", "");
        let mut prompt = Prompt::new(&plan.headline, "go on", vec![field], move |texts| {
            if texts[0] == name {
                Ok(Choice::Change(Step::Confirm))
            } else {
                Err(format!("that is not its name, {name}"))
            }
        });
        let texts: Vec<_> = notices.chain(risks).map(|paragraph| paragraph.text).collect();
        let level = if plan.risks.is_empty() { Level::Info } else { Level::Error };
        prompt.form.notice = (!texts.is_empty()).then(|| Notice { level, text: texts.join(" ") });
        return Dialog::Prompt(prompt);
    }
    let gap = (!shown.is_empty()).then(Paragraph::default);
    let paragraphs = [Paragraph::new(format!("{}.", plan.headline), Ink::Strong)]
        .into_iter()
        .chain(notices)
        .chain(risks)
        .chain(gap)
        .chain(shown);
    let sheet = Sheet::new("Plan", paragraphs.collect());
    let sheet = match (plan.count, plan.risks.is_empty()) {
        (0, _) => return Dialog::Sheet(sheet),
        (_, true) if plan.creates_a_queue => {
            sheet.answer("+", "create it and go on", Choice::Change(Step::Confirm))
        }
        (_, true) => sheet.answer("y", "go on", Choice::Change(Step::Confirm)),
        (_, false) => sheet.answer("A", "accept the risk and go on", Choice::Change(Step::Confirm)),
    };
    Dialog::Sheet(
        amendment.into_iter().fold(sheet, |sheet, (key, label, step)| {
            sheet.answer(key, label, Choice::Change(step))
        }),
    )
}
