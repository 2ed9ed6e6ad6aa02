//! The one table behind key dispatch, the footer, the help, the palette and `docs/keys.md`.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Move(Motion),
    Read,
    FindRow,
    SortRows,
    Section(Section),
    Browse(Browsing),
    PauseTap,
    Inspect,
    Filter,
    ScanAll,
    Change(Changing),
    Find(Finding),
    Message(Inspecting),
    Mark,
    MarkRange,
    MarkAll,
    NextTab,
    PreviousTab,
    NextMessage,
    PreviousMessage,
    ScrollLeft,
    ScrollRight,
    Wrap,
    Zoom,
    AboutLook,
    ReadAgain,
    ShowTop,
    FlipMode,
    StreamStart,
    OpenByName,
    SwitchVhost,
    Connect,
    Preferences,
    NextPane,
    PreviousPane,
    Back,
    Suspend,
    Palette,
    Help,
    Quit,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Section {
    #[default]
    Queues,
    Exchanges,
    Clients,
    Broker,
    Doctor,
}

impl Section {
    pub const ALL: [Self; 5] =
        [Self::Queues, Self::Exchanges, Self::Clients, Self::Broker, Self::Doctor];
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Browsing {
    Open,
    ShowQueue,
    Holders,
    ReadQueue,
    Fold,
    Turn(isize),
    Create,
    Remove,
    Route,
    Tap,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Changing {
    Copy,
    Move,
    Delete,
    Purge,
    Replay,
    Edit,
    EditByJq,
    Publish,
    PublishLike,
    Export,
    Import,
    Undo,
    History,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finding {
    Group,
    Sort,
    Columns,
    SaveView,
    Search,
    Related,
    ReplyTo,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Inspecting {
    Fold,
    FoldAll,
    Find,
    FindNext(isize),
    CopyValue,
    CopyPath,
    CopyBody,
    AddColumn,
    Save,
    Pager,
    Diff,
    Decode,
    NestedJson,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Motion {
    Up,
    Down,
    PageUp,
    PageDown,
    First,
    Last,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pane {
    Queues,
    Messages,
    Detail,
    Board,
}

/// Where a binding applies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Context {
    In(Pane),
    /// The message list and the detail pane.
    Snapshot,
    Everywhere,
}

impl Context {
    pub const ALL: [Self; 6] = [
        Self::In(Pane::Queues),
        Self::In(Pane::Board),
        Self::In(Pane::Messages),
        Self::In(Pane::Detail),
        Self::Snapshot,
        Self::Everywhere,
    ];

    pub fn covers(self, pane: Pane) -> bool {
        match self {
            Self::In(own) => own == pane,
            Self::Snapshot => matches!(pane, Pane::Messages | Pane::Detail),
            Self::Everywhere => true,
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::In(Pane::Queues) => "Queue list",
            Self::In(Pane::Board) => "Exchanges, clients, broker, doctor, and one object's page",
            Self::In(Pane::Messages) => "Message list",
            Self::In(Pane::Detail) => "Detail pane",
            Self::Snapshot => "Message list and detail pane",
            Self::Everywhere => "Everywhere",
        }
    }
}

#[derive(Clone)]
pub struct Binding {
    pub action: Action,
    pub context: Context,
    /// Separated by spaces; the first is the one that hints show.
    pub keys: &'static str,
    /// A word for the footer, if it belongs there.
    pub hint: Option<&'static str>,
    pub description: &'static str,
}

impl Binding {
    pub fn key(&self) -> &'static str {
        self.keys.split(' ').next().unwrap_or_default()
    }
}

const fn bind(
    context: Context,
    keys: &'static str,
    action: Action,
    hint: &'static str,
    description: &'static str,
) -> Binding {
    Binding {
        action,
        context,
        keys,
        hint: if hint.is_empty() { None } else { Some(hint) },
        description,
    }
}

#[rustfmt::skip]
pub const BINDINGS: &[Binding] = {
    use {Action::*, Context::*, Motion::*, Pane::*};
    &[
        bind(In(Queues), "Enter", Read, "read", "Read the selected queue"),
        bind(In(Queues), "/", FindRow, "find", "Find a queue"),
        bind(In(Queues), "s", SortRows, "sort", "Sort the queues"),
        bind(In(Queues), "v Right l", Browse(Browsing::ShowQueue), "view", "Show the queue's charts, consumers, bindings and settings"),
        bind(In(Queues), "U", Browse(Browsing::Holders), "unacked", "Show who holds its unacked messages"),
        bind(In(Queues), "g", Browse(Browsing::Fold), "", "Fold the queues into groups"),
        bind(In(Queues), "+", Browse(Browsing::Create), "", "Create a queue"),
        bind(In(Queues), "D", Browse(Browsing::Remove), "", "Delete the queue"),
        bind(In(Queues), "m", Change(Changing::Move), "move", "Move all of the queue's messages"),
        bind(In(Queues), "c", Change(Changing::Copy), "", "Copy them all"),
        bind(In(Queues), "R", Change(Changing::Replay), "", "Replay them all to their origin"),
        bind(In(Queues), "O", Change(Changing::Export), "", "Export: save them all to a file"),
        bind(In(Queues), "X", Change(Changing::Purge), "", "Purge the queue"),
        bind(In(Queues), "n", Change(Changing::Publish), "", "Publish a new message, or call"),

        bind(In(Board), "Enter", Browse(Browsing::Open), "open", "Open the selected row, or take a finding's next step"),
        bind(In(Board), "] Right l Tab", Browse(Browsing::Turn(1)), "list", "Show the next list"),
        bind(In(Board), "[ Left h Shift-Tab", Browse(Browsing::Turn(-1)), "", "Show the previous list"),
        bind(In(Board), "d D Delete", Browse(Browsing::Remove), "delete", "Delete the selected object, or close its connection"),
        bind(In(Board), "b", Browse(Browsing::ReadQueue), "messages", "Read the queue's messages"),
        bind(In(Board), "/", FindRow, "find", "Find a row"),
        bind(In(Board), "+ n", Browse(Browsing::Create), "new", "Create one more of what is listed"),
        bind(In(Board), "s", SortRows, "", "Sort the rows"),
        bind(In(Board), "U", Browse(Browsing::Holders), "", "Show who holds the queue's unacked messages"),
        bind(In(Board), "R", Browse(Browsing::Route), "route", "Ask where a message would go"),
        bind(In(Messages), "Enter", Inspect, "", "Inspect the selected message, or show a group's messages"),
        bind(In(Messages), "/", Filter, "", "Filter by text, ~regex or .jq"),
        bind(In(Messages), "Space", Mark, "mark", "Mark the message or group, or unmark it"),
        bind(In(Messages), "v", MarkRange, "", "Mark from the last mark to here"),
        bind(In(Messages), "A", MarkAll, "", "Mark all that are shown, or unmark them"),
        bind(In(Messages), "g", Find(Finding::Group), "group", "Group by error, origin, type, duplicates or jq"),
        bind(In(Messages), "R", Change(Changing::Replay), "replay", "Replay to their origin"),
        bind(In(Messages), "m", Change(Changing::Move), "move", "Move"),
        bind(In(Messages), "c", Change(Changing::Copy), "", "Copy"),
        bind(In(Messages), "d Delete", Change(Changing::Delete), "", "Delete"),
        bind(In(Messages), "e", Change(Changing::Edit), "edit", "Edit the selected message in $EDITOR"),
        bind(In(Messages), "E", Change(Changing::EditByJq), "", "Edit with jq"),
        bind(In(Messages), "O", Change(Changing::Export), "", "Export: save the marked messages, or all that are shown"),
        bind(In(Messages), "n", Change(Changing::Publish), "", "Publish a new message, or call"),
        bind(In(Messages), "N", Change(Changing::PublishLike), "", "Publish a new message made from the selected one"),
        bind(In(Messages), "s", Find(Finding::Sort), "", "Sort the messages"),
        bind(In(Messages), "y", Message(Inspecting::CopyBody), "", "Copy the body"),
        bind(In(Messages), "p", PauseTap, "pause/go on", "Pause a tap, or go on"),
        bind(In(Messages), "Right l", NextTab, "", "Show the next tab"),
        bind(In(Messages), "Left h", PreviousTab, "", "Show the previous tab"),

        bind(In(Detail), "J", NextMessage, "next", "Go to the next message"),
        bind(In(Detail), "K", PreviousMessage, "", "Go to the previous message"),
        bind(In(Detail), "Space Enter", Message(Inspecting::Fold), "fold", "Fold or unfold"),
        bind(In(Detail), "Z", Message(Inspecting::FoldAll), "", "Fold or unfold everything"),
        bind(In(Detail), "/", Message(Inspecting::Find), "find", "Find text in this message"),
        bind(In(Detail), "n", Message(Inspecting::FindNext(1)), "", "Go to the next match"),
        bind(In(Detail), "N", Message(Inspecting::FindNext(-1)), "", "Go to the previous match"),
        bind(In(Detail), "y", Message(Inspecting::CopyValue), "copy", "Copy the value at the cursor"),
        bind(In(Detail), "p", Message(Inspecting::CopyPath), "", "Copy its jq path"),
        bind(In(Detail), "+", Message(Inspecting::AddColumn), "column", "Add it to the list as a column"),
        bind(In(Detail), "e", Change(Changing::Edit), "", "Edit this message"),
        bind(In(Detail), "R", Change(Changing::Replay), "", "Replay this message"),
        bind(In(Detail), "m", Change(Changing::Move), "", "Move this message"),
        bind(In(Detail), "c", Change(Changing::Copy), "", "Copy this message"),
        bind(In(Detail), "d Delete", Change(Changing::Delete), "", "Delete this message"),
        bind(In(Detail), "Right l", ScrollRight, "", "Scroll right, when lines are not wrapped"),
        bind(In(Detail), "Left h", ScrollLeft, "", "Scroll left"),

        bind(Snapshot, "]", NextTab, "tab", "Show the next tab"),
        bind(Snapshot, "[", PreviousTab, "", "Show the previous tab"),
        bind(Snapshot, "z", Zoom, "zoom", "Zoom this pane, or restore it"),
        bind(Snapshot, "a", ScanAll, "", "Scan the whole queue, keeping only what the filter matches"),
        bind(Snapshot, "*", Find(Finding::Related), "", "Find messages with the same correlation_id or trace id"),
        bind(Snapshot, ">", Find(Finding::ReplyTo), "", "Read the message's reply_to queue"),
        bind(Snapshot, "|", Find(Finding::Columns), "", "Add or remove columns"),
        bind(Snapshot, "W", Find(Finding::SaveView), "", "Save columns, filter and sort as a view"),
        bind(Snapshot, "=", Message(Inspecting::Diff), "", "Compare two marked messages"),
        bind(Snapshot, "Y", Message(Inspecting::CopyBody), "", "Copy the body"),
        bind(Snapshot, "S", Message(Inspecting::Save), "", "Save the body to a file"),
        bind(Snapshot, "P", Message(Inspecting::Pager), "", "Open this tab in $PAGER"),
        bind(Snapshot, "D", Message(Inspecting::Decode), "", "Choose how bodies are decoded"),
        bind(Snapshot, "\"", Message(Inspecting::NestedJson), "", "Open JSON inside strings, or stop"),
        bind(Snapshot, "w", Wrap, "", "Wrap long lines, or stop wrapping"),

        bind(Everywhere, "1", Section(self::Section::Queues), "", "Go to the queues"),
        bind(Everywhere, "2", Section(self::Section::Exchanges), "", "Go to the exchanges and bindings"),
        bind(Everywhere, "3", Section(self::Section::Clients), "", "Go to the connections, channels and consumers"),
        bind(Everywhere, "4", Section(self::Section::Broker), "", "Go to the overview, nodes, vhosts, users and policies"),
        bind(Everywhere, "5", Section(self::Section::Doctor), "", "Go to the doctor"),
        bind(Everywhere, "T", Browse(Browsing::Tap), "tap", "Tap an exchange's traffic"),
        bind(Everywhere, "r", ReadAgain, "read again", "Read the open queue again, or refresh"),
        bind(Everywhere, "F", Find(Finding::Search), "", "Search many queues"),
        bind(Everywhere, "I", Change(Changing::Import), "", "Import: load a file into a queue"),
        bind(Everywhere, "u", Change(Changing::Undo), "", "Undo the last change"),
        bind(Everywhere, "H", Change(Changing::History), "", "List the changes, to undo one"),
        bind(Everywhere, "t", ShowTop, "", "Change Show Top for this run"),
        bind(Everywhere, "x", FlipMode, "", "Flip exclusive and shared (non-exclusive) mode for this run"),
        bind(Everywhere, "f", StreamStart, "", "Choose where streams are read from"),
        bind(Everywhere, "i", AboutLook, "", "Explain what the last look or change did"),
        bind(Everywhere, "o", OpenByName, "", "Open a queue by name"),
        bind(Everywhere, "V", SwitchVhost, "", "Switch vhost"),
        bind(Everywhere, "C", Connect, "", "Connect to a broker, or switch profile"),
        bind(Everywhere, ",", Preferences, "", "Open Preferences"),
        bind(In(Queues), "Tab", NextPane, "", "Go to the next pane"),
        bind(In(Queues), "Shift-Tab", PreviousPane, "", "Go to the previous pane"),
        bind(Snapshot, "Tab", NextPane, "", "Go to the next pane"),
        bind(Snapshot, "Shift-Tab", PreviousPane, "", "Go to the previous pane"),
        bind(Everywhere, "Up k", Move(Up), "", "Move up"),
        bind(Everywhere, "Down j", Move(Down), "", "Move down"),
        bind(Everywhere, "PgUp Ctrl-U Ctrl-B", Move(PageUp), "", "Move up a page"),
        bind(Everywhere, "PgDn Ctrl-D Ctrl-F", Move(PageDown), "", "Move down a page"),
        bind(Everywhere, "Home", Move(First), "", "Move to the start"),
        bind(Everywhere, "End G", Move(Last), "", "Move to the end"),
        bind(Everywhere, "Esc", Back, "back", "Cancel, clear marks or the filter, or go back"),
        bind(Everywhere, "Ctrl-Z", Suspend, "", "Suspend qx; fg brings it back"),
        bind(Everywhere, ":", Palette, "commands", "Run a command by name"),
        bind(Everywhere, "?", Help, "help", "Show the keys"),
        bind(Everywhere, "q Ctrl-C", Quit, "quit", "Quit"),
    ]
};
