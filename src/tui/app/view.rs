//! Where the panes go.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};

use super::App;
use crate::tui::actions::Pane;
use crate::tui::dialogs::Dialog;
use crate::tui::widgets::canvas::{Canvas, Targets};

/// From this width the queue list stays beside the messages.
const SIDEBAR_FROM: u16 = 110;
/// From this width the messages stay beside the whole queue list.
const BOTH_IN_FULL_FROM: u16 = 150;
const TABS_IN_HEADER_FROM: u16 = 120;
const TABS_WIDTH: u16 = 59;
const FULL_QUEUE_LIST: u16 = 92;

impl App {
    pub fn draw(&mut self, frame: &mut Frame<'_>) {
        let screen = frame.area();
        let mut canvas =
            Canvas { frame, theme: self.theme, keys: self.keys, targets: Targets::default() };
        let status_height = if screen.height >= 16 { 2 } else { 1 };
        let is_among_objects =
            matches!(self.focus, Pane::Queues | Pane::Board) && screen.height >= 16;
        let tabs_height = u16::from(screen.width < TABS_IN_HEADER_FROM && is_among_objects);
        let heights =
            [Length(1), Length(tabs_height), Length(1), Fill(1), Length(status_height), Length(1)];
        let [mut header, mut tabs, toolbar, panes, status, footer] =
            Layout::vertical(heights).areas(screen);
        if screen.width >= TABS_IN_HEADER_FROM && !self.is_offline() {
            [header, tabs] = Layout::horizontal([Fill(1), Length(TABS_WIDTH)]).areas(header);
        }
        self.draw_header(&mut canvas, header);
        self.draw_sections(&mut canvas, tabs);
        self.draw_toolbar(&mut canvas, toolbar);
        self.draw_panes(&mut canvas, panes);
        self.draw_status(&mut canvas, status);
        self.draw_footer(&mut canvas, footer);
        let now = self.get_input_time();
        if let Some(Dialog::Sheet(sheet)) = &mut self.dialog {
            sheet.shown_at.get_or_insert(now);
            sheet.is_locked = sheet.asks_for_consent() && self.typing_guard.is_locked();
        }
        if let Some(dialog) = &mut self.dialog {
            dialog.draw(&mut canvas);
        }
        self.draw_busy(&mut canvas);
        self.targets = canvas.targets;
        if self.needs_ascii || self.config.preferences.ascii {
            crate::tui::ascii::convert(frame.buffer_mut());
        }
    }

    fn draw_panes(&mut self, canvas: &mut Canvas<'_, '_>, area: Rect) {
        let focus = self.focus;
        self.shows_queues = false;
        if let Some(board) = self.browser.trail.last_mut().filter(|_| focus == Pane::Board) {
            return board.draw(canvas, area);
        }
        let queues_width = match (&self.list, focus) {
            (None, _) => area.width,
            _ if self.is_offline() => 0,
            (_, Pane::Queues) if area.width >= BOTH_IN_FULL_FROM => FULL_QUEUE_LIST,
            (_, Pane::Queues) => area.width,
            _ if self.zoomed || area.width < SIDEBAR_FROM => 0,
            _ => (area.width / 4).clamp(32, 48),
        };
        let [queues, rest] = Layout::horizontal([Length(queues_width), Fill(1)]).areas(area);
        if !queues.is_empty() {
            self.shows_queues = true;
            self.queues.draw(canvas, queues, focus == Pane::Queues);
        }
        let Some(messages) = self.list.as_mut().filter(|_| !rest.is_empty()) else { return };
        let list_height = match focus {
            Pane::Messages if self.zoomed => rest.height,
            Pane::Detail if self.zoomed => 0,
            Pane::Detail => (rest.height / 4).max(6).min(rest.height / 2),
            _ => rest.height / 2,
        };
        let [list, detail] = Layout::vertical([Length(list_height), Fill(1)]).areas(rest);
        if !list.is_empty() {
            messages.draw(canvas, list, focus == Pane::Messages, self.now);
        }
        if !detail.is_empty() {
            self.detail.draw(canvas, detail, focus == Pane::Detail, messages.applied_filter());
        }
    }
}
