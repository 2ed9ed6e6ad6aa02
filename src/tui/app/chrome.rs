//! The lines around the panes: header, toolbar, status and footer.

use std::cmp::Reverse;

use ratatui::layout::Rect;

use super::App;
use crate::broker::QueueKind;
use crate::display;
use crate::ops::Level;
use crate::ops::admin::Alteration;
use crate::ops::peek::StreamStart;
use crate::tui::actions::{Action, Binding, Browsing, Pane, Section};
use crate::tui::screens::snapshot::Source;
use crate::tui::theme::Ink;
use crate::tui::widgets::canvas::{Canvas, Target, skip, take_line, wrap};

impl App {
    pub(super) fn draw_busy(&self, canvas: &mut Canvas<'_, '_>) {
        let Some((what, progress)) = &self.changes.busy else { return };
        let mut area = canvas.dialog("Working", (canvas.dialog_width(60), 3), &[("Esc", "stop")]);
        canvas.put(&mut take_line(&mut area), &format!("{what}…"), Ink::Strong);
        if let Some((settled, total @ 1..)) = progress.as_ref().map(|progress| progress.get()) {
            let (mut bar, filled) = (
                take_line(&mut area),
                (u64::from(area.width) * settled.min(total) / total) as usize,
            );
            canvas.put(&mut bar, &"█".repeat(filled), Ink::Key);
            canvas.put(&mut bar, &"░".repeat(usize::from(area.width) - filled), Ink::Muted);
            canvas.put(
                &mut area,
                &format!(
                    "{} of {}{}",
                    display::count(settled),
                    display::count(total),
                    if settled >= total { "; finishing" } else { "" }
                ),
                Ink::Plain,
            );
        }
    }

    pub(super) fn draw_header(&self, canvas: &mut Canvas<'_, '_>, mut line: Rect) {
        let connection = &self.connection;
        canvas.put_styled(&mut line, " qx ", canvas.theme.style(Ink::Accent).reversed());
        if self.is_read_only() {
            canvas.put_right(&mut line, " read-only ", Ink::Accent);
        }
        if self.is_offline() && !connection.is_connecting() {
            canvas.put(&mut line, " a file, with no broker ", Ink::Muted);
            return canvas.put_hint(
                &mut line,
                self.keys.of(Action::Connect),
                "connects",
                Target::Action(Action::Connect),
            );
        }
        let (whole, profile) = (line, &connection.endpoint.profile);
        if !profile.name.is_empty() {
            canvas.put(&mut line, &format!(" {} ", profile.name), Ink::Accent);
        }
        let name = connection
            .broker
            .as_ref()
            .map_or(connection.endpoint.to_string(), |broker| broker.node.clone());
        let broker = canvas.put(&mut line, &format!(" {name} "), Ink::Strong);
        canvas.clickable(broker, Target::Action(Action::Connect));
        let label = canvas.put(&mut line, " vhost ", Ink::Muted);
        let vhost = canvas.put(&mut line, &connection.endpoint.vhost, Ink::Strong);
        canvas.clickable(label.union(vhost), Target::Action(Action::SwitchVhost));
        match (connection.is_connecting(), &connection.broker) {
            (true, _) => canvas.put(&mut line, "  connecting…", Ink::Muted),
            (false, Some(_)) if connection.is_down => {
                canvas.put(&mut line, "  disconnected", Ink::Error)
            }
            (false, Some(broker)) => {
                canvas.put(&mut line, &format!("  RabbitMQ {}", broker.version), Ink::Muted)
            }
            (false, None) => canvas.put(&mut line, "  not connected", Ink::Error),
        };
        canvas.theme.band(&profile.colour).into_iter().for_each(|band| canvas.restyle(whole, band));
    }

    pub(super) fn draw_sections(&self, canvas: &mut Canvas<'_, '_>, mut line: Rect) {
        for section in Section::ALL {
            let action = Action::Section(section);
            let problems = self.browser.problems.filter(|_| section == Section::Doctor);
            // The doctor examines only while it is on show, and no count must not pass for none.
            let count = match problems {
                Some(count) => format!(" ({count})"),
                None if section == Section::Doctor => " (?)".into(),
                None => String::new(),
            };
            let text = format!(" {} {section:?}{count} ", self.keys.of(action));
            let style = match (section == self.browser.section, problems) {
                (true, _) => canvas.theme.style(Ink::Accent).underlined(),
                (false, Some(1..)) => canvas.theme.style(Ink::Error),
                (false, _) => canvas.theme.style(Ink::Muted),
            };
            let tab = canvas.put_styled(&mut line, &text, style);
            canvas.clickable(tab, Target::Action(action));
        }
    }

    pub(super) fn draw_toolbar(&self, canvas: &mut Canvas<'_, '_>, mut line: Rect) {
        if let Some(board) = self.board() {
            tool(canvas, &mut line, Action::FindRow, "Find", "");
            let trail: Vec<_> =
                self.browser.trail.iter().map(|board| board.place.subject.title()).collect();
            canvas.put_right(
                &mut line,
                &if trail.len() > 1 {
                    display::line_within(&format!("{} ", trail.join(" > ")), 50)
                } else {
                    String::new()
                },
                Ink::Muted,
            );
            return board.list.find.draw(canvas, line, board.list.finding && self.dialog.is_none());
        }
        if !self.is_offline() {
            tool(canvas, &mut line, Action::ShowTop, "Show Top", &self.top().to_string());
            tool(canvas, &mut line, Action::FlipMode, "Mode", &self.mode().to_string());
        }
        if self.mode() != self.config.preferences.mode {
            canvas.put(&mut line, " (temporary)", Ink::Warning);
        }
        if self.stream_is_near() || self.options.stream_start != StreamStart::First {
            tool(
                canvas,
                &mut line,
                Action::StreamStart,
                "From",
                &self.options.stream_start.to_string(),
            );
        }
        if self.focus == Pane::Queues {
            tool(canvas, &mut line, Action::FindRow, "Find", "");
            self.queues.list.find.draw(
                canvas,
                line,
                self.queues.list.finding && self.dialog.is_none(),
            );
        } else {
            tool(canvas, &mut line, Action::Filter, "Filter", "");
            self.filter_bar.draw(canvas, line);
        }
    }

    fn stream_is_near(&self) -> bool {
        let kind = match self.focus {
            Pane::Queues => self.queues.selected().and_then(|queue| queue.kind.clone()),
            _ => self.list.as_ref().and_then(|list| list.snapshot.ending.as_ref()?.kind.clone()),
        };
        kind == Some(QueueKind::Stream)
    }

    /// The gravest notices first, as many as fit.
    pub(super) fn draw_status(&self, canvas: &mut Canvas<'_, '_>, mut area: Rect) {
        skip(&mut area, 1);
        let mut notices: Vec<_> = self.notices.iter().collect();
        notices.sort_by_key(|notice| Reverse(notice.level));
        let Some(gravest) = notices.first().map(|notice| notice.level) else { return };
        let shown = notices
            .iter()
            .filter(|notice| (notice.level == Level::Info) == (gravest == Level::Info));
        let text = shown.map(|notice| notice.text.as_str()).collect::<Vec<_>>().join(" ");
        let lines = wrap(&text, area.width.saturating_sub(1));
        let (is_cut, is_grave) = (lines.len() > area.height.into(), gravest > Level::Info);
        let has_more = is_cut && is_grave || self.notices.len() > 1 && (is_cut || is_grave);
        let ink = if gravest == Level::Info { Ink::Muted } else { gravest.into() };
        for index in 0..area.height.into() {
            let mut line = take_line(&mut area);
            if area.height > 0 {
                canvas.put(&mut line, lines.get(index).map_or("", String::as_str), ink);
                continue;
            }
            if has_more {
                let more = canvas.put_right(
                    &mut line,
                    &format!(" {} more ", self.keys.of(Action::AboutLook)),
                    Ink::Key,
                );
                canvas.clickable(more, Target::Action(Action::AboutLook));
            }
            canvas.put(&mut line, &lines.get(index..).unwrap_or_default().join(" "), ink);
        }
    }

    pub(super) fn draw_footer(&self, canvas: &mut Canvas<'_, '_>, mut line: Rect) {
        let typing: &[_] = match () {
            () if self.is_finding_a_row() => {
                &[("Enter", "open"), ("Up Down", "choose"), ("Tab", "keep"), ("Esc", "clear")]
            }
            () if self.filter_bar.is_editing => &[
                ("Enter", "keep"),
                ("Up", "history"),
                ("Esc", "clear"),
                (".", "starts jq"),
                ("~", "starts a regex"),
            ],
            () if self.detail.is_finding => &[("Enter", "keep"), ("Esc", "clear")],
            () => &[],
        };
        if !typing.is_empty() {
            return typing.iter().for_each(|(key, label)| {
                canvas.put_hint(&mut line, key, label, Target::Pane(self.focus))
            });
        }
        let is_of_use = |binding: &&Binding| match binding.action {
            Action::ReadAgain => self.list.is_some() && self.focus != Pane::Board,
            Action::PauseTap => self.list.as_ref().is_some_and(|list| list.snapshot.is_live()),
            Action::Change(_) if self.focus != Pane::Queues => !self
                .list
                .as_ref()
                .is_some_and(|list| matches!(list.snapshot.source, Source::Tap(_))),
            Action::Browse(Browsing::Open) => self
                .board()
                .and_then(|board| board.list.selected())
                .is_some_and(|row| row.link.is_some()),
            Action::Browse(Browsing::Turn(_)) => {
                self.board().is_some_and(|board| board.place.subject.lists().len() > 1)
            }
            Action::Browse(Browsing::Remove) => self.removal().is_some(),
            Action::Browse(Browsing::Create) => self.creatable().is_some(),
            Action::Browse(Browsing::ReadQueue) => self.queue_at_hand().is_some(),
            Action::Browse(Browsing::Route | Browsing::Tap) => self.exchange_at_hand().is_some(),
            Action::Back => self.focus != Pane::Queues || self.looking.running,
            _ => true,
        };
        let hints = self
            .keys
            .available(self.focus)
            .filter(is_of_use)
            .filter(|binding| !binding.keys.is_empty())
            .filter_map(|binding| match binding.action {
                Action::Browse(Browsing::Remove)
                    if matches!(self.removal(), Some(Alteration::Close { .. })) =>
                {
                    binding.hint.map(|_| (binding, "close"))
                }
                _ => Some((binding, binding.hint?)),
            });
        // However narrow the screen, the way to everything else stays.
        let (kept, rest): (Vec<_>, Vec<_>) = hints.partition(|(binding, _)| {
            matches!(binding.action, Action::Back | Action::Palette | Action::Help | Action::Quit)
        });
        let kept_width: usize =
            kept.iter().map(|(binding, hint)| display::width(binding.key()) + hint.len() + 3).sum();
        let mut end = line;
        line.width = line.width.saturating_sub(kept_width as u16);
        skip(&mut end, line.width);
        for (hints, line) in [(rest, &mut line), (kept, &mut end)] {
            for (binding, hint) in hints {
                canvas.put_hint(line, binding.key(), hint, Target::Action(binding.action));
            }
        }
    }
}

fn tool(canvas: &mut Canvas<'_, '_>, line: &mut Rect, action: Action, label: &str, value: &str) {
    skip(line, if line.x == 0 { 1 } else { 3 });
    let key = canvas.put(line, &format!("[{}] ", canvas.keys.of(action)), Ink::Key);
    canvas.put(line, &format!("{label}: "), Ink::Plain);
    let value = canvas.put(line, value, Ink::Strong);
    canvas.clickable(
        Rect { width: value.right().saturating_sub(key.x), ..key },
        Target::Action(action),
    );
}
