//! The pickers and prompts for reading and finding.

use super::Choice;
use super::picker::{Item, Picker, Typed};
use super::prompt::Prompt;
use crate::config::Top;
use crate::ops::peek::StreamStart;
use crate::ops::search::Search;
use crate::query::{Column, Filter, GroupBy, Sort};
use crate::tui::actions::{Action, Pane};
use crate::tui::keymap::Keymap;
use crate::tui::screens::messages::MessageList;
use crate::tui::widgets::form::Field;

pub fn search_prompt(glob: &str, filter: &str) -> Prompt {
    let fields = vec![
        Field::new(
            "Find",
            "Text, ~regex or .jq. Each queue is read to its end, and given back.",
            filter,
        ),
        Field::new(
            "In queues",
            "Names, with *, ?, [a-z] and {a,b}. Those that are busy or unsafe to read are skipped.",
            glob,
        ),
    ];
    Prompt::new("Search queues", "search", fields, |texts| {
        match Filter::parse(texts[0]).map_err(|error| error.to_string())? {
            filter if filter.is_empty() => Err("type something to find".into()),
            filter => Ok(Choice::Search(Search { queues: texts[1].to_owned().into(), filter })),
        }
    })
}

pub fn group_picker() -> Picker {
    let parse =
        |text: &str| GroupBy::parse(text).map(Choice::GroupBy).map_err(|error| error.to_string());
    let keys = [
        ("error", "numbers, ids and times masked"),
        ("origin", "the queue it failed in"),
        ("type", ""),
        ("duplicate", "the same body"),
        ("routing_key", ""),
        ("queue", ""),
    ];
    let items =
        keys.into_iter().filter_map(|(key, aside)| Some(Item::new(key, aside, parse(key).ok()?)));
    Picker::new(
        "Group by",
        "Choose, or type jq such as .body.country.",
        items.collect(),
        Typed::Last(parse),
    )
}

pub fn sort_picker(list: &MessageList) -> Picker {
    let own = list.view().columns.iter().map(|column| column.name.as_str());
    let items = own
        .chain(Column::built_in_names().map(|name| name as &str))
        .map(|name| Item::new(name, "", Choice::SortMessages(name.into())));
    let typed = Typed::Last(|text| {
        Sort::parse(text, &[])
            .map(|_| Choice::SortMessages(text.into()))
            .map_err(|error| error.to_string())
    });
    Picker::new(
        "Sort messages by",
        "Choose, or type jq. The same choice again reverses the order.",
        items.collect(),
        typed,
    )
}

pub fn column_picker(columns: &[Column]) -> Picker {
    let items = columns.iter().map(|column| {
        Item::new(&column.definition, "remove", Choice::RemoveColumn(column.name.clone()))
    });
    let typed = Typed::First(|text| {
        Column::parse(text).map(Choice::AddColumn).map_err(|error| error.to_string())
    });
    Picker::new(
        "Columns",
        "Type NAME=JQ or NAME=~REGEX to add one. In the detail pane, + adds the field at the cursor.",
        items.collect(),
        typed,
    )
}

pub fn top_picker() -> Picker {
    let parse = |text: &str| text.parse::<Top>().map(Choice::Top);
    let items = ["100", "1,000", "10,000", "all"]
        .into_iter()
        .filter_map(|text| Some(Item::new(text, "", parse(text).ok()?)));
    Picker::new(
        "Show Top",
        "Choose, or type a number. For this run only.",
        items.collect(),
        Typed::First(parse),
    )
}

pub fn stream_start_picker() -> Picker {
    let items = vec![
        Item::new("first", "the oldest messages", Choice::StreamStart(StreamStart::First)),
        Item::new("last", "the newest Show Top messages", Choice::StreamStart(StreamStart::Last)),
    ];
    let typed = Typed::First(|text| Ok(Choice::StreamStart(text.parse()?)));
    Picker::new(
        "Read streams from",
        "Choose, or type an offset, a time (14:30) or an age (15m).",
        items,
        typed,
    )
}

pub fn queue_picker<'a>(names: impl Iterator<Item = &'a str>) -> Picker {
    let items =
        names.filter_map(|name| Some(Item::new(name, "", Choice::Open(name.parse().ok()?))));
    Picker::new(
        "Open a queue",
        "Type its name.",
        items.collect(),
        Typed::Last(|name| Ok(Choice::Open(name.parse()?))),
    )
}

pub fn palette(keys: Keymap, pane: Pane) -> Picker {
    let mut items: Vec<Item> = Vec::new();
    for binding in keys
        .available(pane)
        .filter(|binding| !matches!(binding.action, Action::Move(_) | Action::Palette))
    {
        if items.iter().all(|item| item.label != binding.description) {
            items.push(Item::new(
                binding.description,
                binding.key(),
                Choice::Action(binding.action),
            ));
        }
    }
    Picker::new("Commands", "", items, Typed::Never)
}
