//! A flow's steps as a graph that reads from left to right.
//!
//! A step's column is the length of the longest path to it. An edge that passes a column has a place of
//! its own there, so that it runs between the boxes. Each column is ordered by where its edges come from.

use super::{format, parts};
use crate::tools::web::link::Link;
use itertools::Itertools;
use maud::{Markup, html};

const BOX_WIDTH: f64 = 168.0;
const BOX_HEIGHT: f64 = 58.0;
const COLUMN_GAP: f64 = 52.0;
const ROW_GAP: f64 = 18.0;
const MARGIN: f64 = 4.0;
const MAX_NAME_CHARS: usize = 17;

pub struct Step {
    pub name: String,
    pub status: String,
    pub detail: String,
    pub link: Option<Link>,
    /// The steps that it waits for, by index.
    pub after: Vec<usize>,
    /// Whether it runs when they fail.
    pub is_fallback: bool,
}

/// A step, or an edge on its way past a column.
struct Place {
    column: usize,
    /// The places in the column before that lead here.
    from: Vec<usize>,
    /// Of its middle.
    y: f64,
}

fn columns(steps: &[Step]) -> Vec<usize> {
    let mut columns = vec![0; steps.len()];
    // The server allows no cycle, and one would only run out of rounds.
    for _ in 0..steps.len() {
        for (index, step) in steps.iter().enumerate() {
            let longest = step.after.iter().map(|&earlier| columns[earlier] + 1).max();
            columns[index] = longest.unwrap_or(0).min(steps.len());
        }
    }
    columns
}

/// The steps' places come first. Edges from one step share their places. Also gives the height.
fn lay_out(steps: &[Step]) -> (Vec<Place>, f64) {
    let place = |column| Place { column, from: Vec::new(), y: 0.0 };
    let mut places = columns(steps).into_iter().map(place).collect_vec();
    let mut passing = std::collections::HashMap::new();
    for (index, step) in steps.iter().enumerate() {
        for &earlier in &step.after {
            let mut from = earlier;
            for column in places[earlier].column + 1..places[index].column {
                from = *passing.entry((earlier, column)).or_insert_with(|| {
                    places.push(Place { from: vec![from], ..place(column) });
                    places.len() - 1
                });
            }
            places[index].from.push(from);
        }
    }
    let room = |index: usize| if index < steps.len() { BOX_HEIGHT + ROW_GAP } else { ROW_GAP };
    let by_column = (0..places.len()).into_group_map_by(|&index| places[index].column);
    let height_of = |column: &[usize]| column.iter().copied().map(room).sum::<f64>();
    let height = by_column.values().map(|column| height_of(column)).fold(0.0, f64::max);
    for (_, mut column) in by_column.into_iter().sorted() {
        let pull = |&index: &usize| {
            let from = &places[index].from;
            from.iter().map(|&earlier| places[earlier].y).sum::<f64>() / from.len().max(1) as f64
        };
        column.sort_by(|one, other| pull(one).total_cmp(&pull(other)));
        let mut top = (height - height_of(&column)) / 2.0;
        for index in column {
            places[index].y = top + room(index) / 2.0;
            top += room(index);
        }
    }
    (places, height)
}

fn left_of(place: &Place) -> f64 {
    MARGIN + place.column as f64 * (BOX_WIDTH + COLUMN_GAP)
}

fn edge(from: &Place, to: &Place, ends_at_step: bool) -> String {
    let (start, end) = (left_of(from) + BOX_WIDTH, left_of(to));
    let middle = (start + end) / 2.0;
    let curve = format!("M{start} {0}C{middle} {0} {middle} {1} {2} {1}", from.y, to.y, end - 6.0);
    if ends_at_step { format!("{curve}h5") } else { format!("{curve}H{}", end + BOX_WIDTH) }
}

pub fn graph(steps: &[Step]) -> Markup {
    let (places, height) = lay_out(steps);
    let width = places.iter().map(left_of).fold(0.0, f64::max) + BOX_WIDTH + MARGIN;
    html! {
        div.graph tabindex="0" role="group" aria-label="Graph of the steps" {
            svg width=(width) height=(height) data-swap {
                @for (index, place) in places.iter().enumerate() {
                    @let step = steps.get(index);
                    @for &from in &place.from {
                        path.edge.dashed[step.is_some_and(|step| step.is_fallback)] d=(edge(&places[from], place, step.is_some())) {}
                    }
                    @if step.is_some() && !place.from.is_empty() {
                        path.arrow d={ "M" (left_of(place)) " " (place.y) "l-7-4v8z" } {}
                    }
                }
                @for (step, place) in steps.iter().zip(&places) {
                    g class={ "step " (parts::tone(&step.status)) }
                        transform={ "translate(" (left_of(place)) " " (place.y - BOX_HEIGHT / 2.0) ")" } {
                        @if let Some(link) = &step.link { a href=(link) { (step_box(step)) } } @else { (step_box(step)) }
                    }
                }
            }
        }
    }
}

fn step_box(step: &Step) -> Markup {
    html! {
        title { (step.name) ": " (step.status) }
        rect width=(BOX_WIDTH) height=(BOX_HEIGHT) rx=(if step.name.starts_with('@') { 29 } else { 9 }) {}
        circle cx="20" cy="21" r="4" {}
        text.name x="31" y="25" { (format::cut(&step.name, MAX_NAME_CHARS)) }
        text.detail x="16" y="44" { (step.detail) }
    }
}
