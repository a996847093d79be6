//! The live view: what is selected, what keys do, and how it is drawn.

use super::sample::Sample;
use super::sheet::Sheet;
use crate::tools::terminal::printable;
use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::symbols::bar;
use ratatui::text::Line;
use ratatui::widgets::{Block, HighlightSpacing, Row, Table, TableState};
use std::collections::{HashMap, VecDeque};

const SPARKLINE_SAMPLES: usize = 24;
const KEYS: &str = " ↑↓ select   Tab queues/failures   p pause/resume   r retry   q quit";

/// What a key asks of the server.
pub enum Action {
    /// Pauses the queue, or with `false` resumes it.
    Pause(String, bool),
    Retry(i64),
}

/// The latest sample, with all that lasts from one sample to the next.
pub struct Screen {
    server: String,
    sample: Sample,
    /// Each queue's completions per second, oldest first, for its sparkline.
    rates: HashMap<String, VecDeque<f64>>,
    is_on_failures: bool,
    selected_queue: usize,
    selected_failure: usize,
    /// The outcome of the last action.
    pub notice: String,
    /// Why the figures are stale.
    pub error: Option<String>,
}

impl Screen {
    pub fn new(server: String, sample: Sample) -> Self {
        Self {
            server,
            sample,
            rates: HashMap::new(),
            is_on_failures: false,
            selected_queue: 0,
            selected_failure: 0,
            notice: String::new(),
            error: None,
        }
    }

    /// The selection follows its row, so that a key acts on what was chosen.
    pub fn update(&mut self, sample: Sample) {
        let mut past = std::mem::take(&mut self.rates);
        let rates = sample.rates_since(&self.sample);
        for name in sample.queues.iter().map(|queue| &queue.name) {
            let mut trend = past.remove(name).unwrap_or_default();
            // After a gap, the count covers an unknown time.
            if self.error.is_none() {
                trend.push_back(rates.get(name.as_str()).copied().unwrap_or(0.0));
            }
            trend.drain(..trend.len().saturating_sub(SPARKLINE_SAMPLES));
            self.rates.insert(name.clone(), trend);
        }
        let name = self.sample.queues.get(self.selected_queue).map(|queue| &queue.name);
        self.selected_queue =
            sample.queues.iter().position(|it| Some(&it.name) == name).unwrap_or(0);
        let id = self.sample.failures.get(self.selected_failure).map(|job| job.id);
        let id = id.filter(|_| self.is_on_failures);
        self.selected_failure =
            sample.failures.iter().position(|job| Some(job.id) == id).unwrap_or(0);
        self.sample = sample;
        self.error = None;
    }

    pub fn press(&mut self, key: KeyCode) -> Option<Action> {
        let (selected, rows) = if self.is_on_failures {
            (&mut self.selected_failure, self.sample.failures.len())
        } else {
            (&mut self.selected_queue, self.sample.queues.len())
        };
        self.notice.clear();
        match (key, self.is_on_failures) {
            (KeyCode::Up | KeyCode::Char('k'), _) => *selected = selected.saturating_sub(1),
            (KeyCode::Down | KeyCode::Char('j'), _) if *selected + 1 < rows => *selected += 1,
            (KeyCode::Tab | KeyCode::BackTab, _) => self.is_on_failures ^= true,
            (KeyCode::Char('p'), false) => {
                let queue = self.sample.queues.get(self.selected_queue)?;
                return Some(Action::Pause(queue.name.clone(), !queue.is_paused));
            }
            (KeyCode::Char('r'), true) => {
                return Some(Action::Retry(self.sample.failures.get(self.selected_failure)?.id));
            }
            (KeyCode::Char('p' | 'r'), _) => self.notice = "Press Tab, and select a row".into(),
            _ => {}
        }
        None
    }

    pub fn draw(&self, frame: &mut Frame) {
        let (line, part) = (Constraint::Length(1), Constraint::Fill);
        let [title, queues, workers, failures, keys] =
            Layout::vertical([line, part(4), part(3), part(3), line]).areas(frame.area());
        let status = self
            .error
            .as_ref()
            .map_or_else(|| printable(&self.notice).yellow(), |error| printable(error).red());
        let name = format!(" jobwire {}  ", printable(&self.server)).bold();
        frame.render_widget(Line::from(vec![name, status]), title);
        let trend = |queue: &str| self.rates.get(queue).map(trend).unwrap_or_default();
        let selected = (!self.is_on_failures).then_some(self.selected_queue);
        draw_sheet(frame, queues, &Sheet::queues(&self.sample, Some(&trend)), selected);
        draw_sheet(frame, workers, &Sheet::workers(&self.sample), None);
        let selected = self.is_on_failures.then_some(self.selected_failure);
        draw_sheet(frame, failures, &Sheet::failures(&self.sample), selected);
        frame.render_widget(KEYS.dim(), keys);
    }
}

fn trend(rates: &VecDeque<f64>) -> [String; 2] {
    use bar::*;
    let bars = [
        " ",
        ONE_EIGHTH,
        ONE_QUARTER,
        THREE_EIGHTHS,
        HALF,
        FIVE_EIGHTHS,
        THREE_QUARTERS,
        SEVEN_EIGHTHS,
        FULL,
    ];
    let most = rates.iter().copied().fold(1.0, f64::max);
    let bar = |rate: &f64| bars[(rate / most * 8.0).ceil() as usize];
    [rates.back().map_or("-".into(), |rate| format!("{rate:.0}")), rates.iter().map(bar).collect()]
}

fn draw_sheet(frame: &mut Frame, area: Rect, sheet: &Sheet, selected: Option<usize>) {
    let mut rows = sheet.aligned().into_iter().map(|line| Row::new([line]));
    let headings = rows.next().unwrap_or_default().bold();
    let border = if selected.is_some() { Style::new().cyan() } else { Style::new().dim() };
    let table = Table::new(rows, [Constraint::Fill(1)])
        .header(headings)
        .row_highlight_style(Style::new().cyan().bold())
        .highlight_symbol(">")
        .highlight_spacing(HighlightSpacing::Always)
        .block(Block::bordered().border_style(border).title(format!(" {} ", sheet.title)));
    frame.render_stateful_widget(table, area, &mut TableState::new().with_selected(selected));
}
