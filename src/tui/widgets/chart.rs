//! A few series over the last five minutes.

use ratatui::layout::Rect;
use ratatui::symbols::Marker;
use ratatui::widgets::canvas::{self, Line};

use super::canvas::{Canvas, take_line};
use crate::display;
use crate::ops::boards::Chart;
use crate::tui::theme::Ink;

const INKS: [Ink; 3] = [Ink::Key, Ink::Number, Ink::String];

pub fn draw(canvas: &mut Canvas<'_, '_>, mut area: Rect, chart: &Chart) {
    let shown = |value: f64| {
        if chart.title.ends_with("/s") {
            display::rate(Some(value))
        } else {
            display::count(value as u64)
        }
    };
    let most = chart.series.iter().flat_map(|(_, values)| values).copied().fold(0.0, f64::max);
    let mut legend = take_line(&mut area);
    canvas.put(&mut legend, chart.title, Ink::Strong);
    for ((name, values), ink) in chart.series.iter().zip(INKS) {
        canvas.put(
            &mut legend,
            &format!(" {name} {}", shown(values.last().copied().unwrap_or(0.0))),
            ink,
        );
    }
    let theme = canvas.theme;
    let plot = canvas::Canvas::default()
        .marker(Marker::Braille)
        .x_bounds([0.0, 1.0])
        .y_bounds([0.0, most.max(1.0)])
        .paint(|context| {
            for ((_, values), ink) in chart.series.iter().zip(INKS).rev() {
                let (x, color) = (
                    |at: usize| at as f64 / (values.len() - 1) as f64,
                    theme.style(ink).fg.unwrap_or(ratatui::style::Color::Gray),
                );
                values.windows(2).enumerate().for_each(|(at, pair)| {
                    context.draw(&Line::new(x(at), pair[0], x(at + 1), pair[1], color))
                });
            }
        });
    canvas.frame.render_widget(plot, area.intersection(canvas.frame.area()));
    if !theme.colour {
        canvas.restyle(area, ratatui::style::Style::reset());
    }
    canvas.put(&mut take_line(&mut area), &format!("5 min, up to {} ", shown(most)), Ink::Muted);
}
