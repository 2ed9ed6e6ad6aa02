//! All that reaches the app, and all that it asks for.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use crossterm::event::{KeyEvent, MouseEvent};

use super::page::Page;
use super::screens::detail::Subject;
use super::screens::messages::{Summarised, SummaryJob};
use super::screens::snapshot::Source;
use super::widgets::completion::Names;
use crate::archive::journal::{Entry, Operation};
use crate::broker::QueueName;
use crate::broker::management::QueueSummary;
use crate::config::{Change, Config, Endpoint};
use crate::decode::{Lens, Recipe};
use crate::message::Message;
use crate::ops::Planned;
use crate::ops::admin::Alteration;
use crate::ops::boards::{Board, Place};
use crate::ops::external::Edited;
use crate::ops::peek::{Look, PeekError, Request};
use crate::ops::search::Coverage;
use crate::ops::send::Target;
use crate::ops::transfer::{ChangeError, Description, Intent, Progress, Report};
use crate::ops::undo::UndoRequest;
use crate::ops::{Notice, Risk};
use crate::query::{Arrangement, Batch, Collection, Criteria, Filter, Halt, Placed};

/// The exit code of a process that SIGHUP ended.
pub const HANGUP: u8 = 129;

/// Names a request, so that the reply to one that has been superseded can be told apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Ticket(u64);

impl Ticket {
    /// Moves on to a ticket that has never been used, and returns it.
    pub fn issue(&mut self) -> Self {
        self.0 += 1;
        *self
    }
}

pub enum Event {
    Key(KeyEvent),
    Mouse(MouseEvent),
    Paste(String),
    Redraw,
    Tick(Instant),
    Exit(u8),
    /// Its password or its tunnel is at hand.
    Unlocked(Ticket, Result<(), String>),
    Connected(Ticket, Result<BrokerInfo, String>),
    /// Why the connection is down, and in how many seconds qx tries again, if it does.
    Disconnected(String, Option<u64>),
    Reconnected(BrokerInfo),
    Queues(Ticket, Result<Vec<QueueSummary>, String>),
    /// Those that come before the rest of a large broker's.
    FirstQueues(Ticket, Vec<QueueSummary>),
    /// With how many problems the doctor found, if it is the doctor's.
    Board(Ticket, Result<Box<Board>, String>, Option<u64>),
    /// What a running tap has to say.
    Tapping(Ticket, Notice),
    Vhosts(Vec<String>),
    Names(Names, Vec<String>),
    /// The queue that a file was exported from.
    FileOrigin(PathBuf, QueueName),
    /// With how many more the look has read, kept or not.
    Messages(Ticket, Batch, u64),
    LookEnded(Ticket, Result<Box<Ended>, LookError>),
    Consumers(Ticket, Vec<String>),
    Arranged(Ticket, Result<Arc<Arrangement>, Halt>),
    Summarised(Summarised),
    Page(Page),
    /// What it is, and its text.
    Extracted(String, String),
    Saved(Result<Box<Config>, String>),
    Edited(std::io::Result<Edited>),
    Planned(Result<Box<Pending>, ChangeError>),
    /// `None` for an undo.
    Changed(Option<Operation>, Result<Box<Report>, ChangeError>),
    Replied(Result<Message, ChangeError>),
    /// With the time when they were listed.
    History(Vec<Entry>, jiff::ZonedDateTime),
    /// How a small job ended.
    Done(Notice),
}

pub enum Effect {
    Connect(Ticket, Endpoint),
    ListQueues(Ticket),
    ListVhosts,
    ListNames(Names),
    FindFileOrigin(PathBuf),
    Fetch(Ticket, Place),
    StopTap,
    /// Cancels the look before it, and starts once that has given its messages back.
    Look(Ticket, Reading),
    CancelLook,
    NameConsumers(Ticket, QueueName),
    /// Stops the arranging before it.
    Arrange(Ticket, Arc<Collection>, Criteria, Option<Arc<Arrangement>>),
    StopArranging,
    Summarise(SummaryJob),
    BuildPage(Arc<Collection>, Subject),
    Extract(Arc<Collection>, u32, Extract),
    RememberFilter(String),
    Save(Change),
    Plan(Box<Proposal>),
    Run(Box<Pending>, Arc<Progress>),
    Export(Supply, Request, PathBuf),
    ListHistory,
    Terminal(TerminalEffect),
}

#[derive(Clone)]
pub enum Proposal {
    Change(Box<Intent>, Supply),
    Undo(Box<UndoRequest>),
    Alter(Alteration, Request),
    Call(Target, Message),
}

/// Where a change's messages are.
#[derive(Clone)]
pub enum Supply {
    /// In order. Those to be removed are all of one queue.
    Rows(Arc<Collection>, Arc<[u32]>),
    WholeQueue,
    File(PathBuf),
    New(Message),
}

impl Supply {
    /// In the same order, in parts that are each of one queue.
    pub fn by_queue(self) -> Vec<Self> {
        let Self::Rows(messages, indexes) = &self else { return vec![self] };
        let queue = |index: &u32| &messages.get(*index).0.queue;
        indexes
            .chunk_by(|a, b| queue(a) == queue(b))
            .map(|part| Self::Rows(messages.clone(), part.into()))
            .collect()
    }
}

/// What waits for the user's yes.
pub enum Pending {
    Change(Planned),
    Call(Box<Description>, Target, Message),
}

impl Pending {
    pub fn description(&self) -> &Description {
        match self {
            Self::Change(planned) => planned.description(),
            Self::Call(description, ..) => description,
        }
    }
}

/// What only the screen's own thread can do.
pub enum TerminalEffect {
    Copy(String),
    Page(String),
    Suspend,
    /// ssh or a password command may have to ask something.
    Unlock(Ticket, Box<Endpoint>),
    /// With what was typed last time.
    Edit(Arc<Lens>, Placed, Option<String>),
}

pub enum Extract {
    /// At this jq path.
    Value(String),
    Body,
    BodyToFile {
        path: PathBuf,
        as_sent: bool,
    },
}

/// A look, or the looks of a search.
#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    pub source: Source,
    /// In a search, each queue in turn takes the place of this one's.
    pub request: Request,
    /// Only the messages that this selects are kept.
    pub keep: Filter,
    pub recipe: Recipe,
}

pub enum Ended {
    /// With what else there is to say.
    Look(Box<Look>, Vec<Notice>),
    Search(Coverage),
    /// With how many were read, and whether that is all.
    File(u64, bool, Vec<Notice>),
    /// With how many it saw.
    Tap(u64, Vec<Notice>),
}

impl Ended {
    pub fn notices(&self) -> Vec<Notice> {
        match self {
            Self::Look(look, more) => [look.notices(), more.clone()].concat(),
            Self::Search(coverage) => coverage.notices(),
            Self::File(.., notices) | Self::Tap(_, notices) => notices.clone(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct BrokerInfo {
    pub version: String,
    /// Which of its nodes answered.
    pub node: String,
    /// Why there is no queue list, if there is none.
    pub management_problem: Option<String>,
}

pub enum LookError {
    Peek(PeekError),
    Other(String),
    /// Of a tap, which the user may accept.
    Risk(Risk),
}
