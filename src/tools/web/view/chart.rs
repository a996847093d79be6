//! Charts over time.
//!
//! The SVG is stretched to fit its box, so all text is outside it.

use super::format;
use super::parts;
use crate::tools::web::link::Link;
use crate::tools::web::visit::Request;
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};

const WIDTH: f64 = 600.0;
const HEIGHT: f64 = 100.0;

/// Each has its name in a URL, its label, its number of buckets, and the minutes in each.
const SPANS: [(&str, &str, usize, i64); 5] = [
    ("1h", "1 hour", 60, 1),
    ("6h", "6 hours", 72, 5),
    ("24h", "24 hours", 72, 20),
    ("7d", "7 days", 84, 120),
    ("30d", "30 days", 90, 480),
];

/// The time that a chart covers, in buckets. The last of them is still filling.
pub struct Span {
    name: &'static str,
    pub label: &'static str,
    pub buckets: usize,
    pub bucket_seconds: i64,
    pub start: Timestamp,
}

/// One line, with a value for each bucket that has one.
pub struct Series {
    pub name: &'static str,
    pub tone: &'static str,
    pub values: Vec<Option<f64>>,
}

impl Span {
    /// From the parameter `span`.
    pub fn asked(visit: &Request, usual: &str) -> Self {
        let named = |name| SPANS.into_iter().find(|span| span.0 == name);
        let (name, label, buckets, minutes) =
            named(visit.query.text("span")).or(named(usual)).unwrap_or(SPANS[0]);
        let bucket_seconds = minutes * 60;
        let first = visit.standing.now.as_second() / bucket_seconds + 1 - buckets as i64;
        let start = Timestamp::from_second(first * bucket_seconds).unwrap_or_default();
        Self { name, label, buckets, bucket_seconds, start }
    }

    pub fn tabs(&self, here: &Link) -> Markup {
        let tab = |(name, label, ..): (&str, &str, usize, i64)| {
            (html! { (label) }, here.clone().with("span", name), name == self.name)
        };
        parts::tabs("Time span", SPANS.map(tab))
    }

    /// As SQL.
    pub fn start_literal(&self) -> String {
        format!("'{}'", self.start)
    }

    /// SQL for the start of the bucket that a column's time is in.
    pub fn bin(&self, column: &str) -> String {
        format!("date_bin('{} min', {column}, {})", self.bucket_seconds / 60, self.start_literal())
    }

    pub fn bucket_of(&self, at: Option<Timestamp>) -> Option<usize> {
        let bucket = (at?.as_second() - self.start.as_second()).div_euclid(self.bucket_seconds);
        usize::try_from(bucket).ok().filter(|&bucket| bucket < self.buckets)
    }

    fn time_label(&self, bucket: usize) -> String {
        let offset = SignedDuration::from_secs(self.bucket_seconds * bucket as i64);
        let pattern = if self.bucket_seconds < 3600 { "%H:%M" } else { "%b %-d, %H:%M" };
        self.start.checked_add(offset).unwrap_or(self.start).strftime(pattern).to_string()
    }
}

/// A round number that is at least the greatest value, and whose half is round too.
fn ceiling(greatest: f64) -> f64 {
    if greatest <= 0.0 {
        return 1.0;
    }
    let power = 10_f64.powf(greatest.log10().floor());
    let mut steps = [1.0, 2.0, 3.0, 4.0, 6.0, 8.0].into_iter().map(|step| step * power);
    steps.find(|&step| step >= greatest).unwrap_or(10.0 * power)
}

/// The outline of each unbroken stretch, and of the area under it.
fn paths(values: &[Option<f64>], top: f64) -> (String, String) {
    let step = WIDTH / (values.len().max(2) - 1) as f64;
    let (mut line, mut area) = (String::new(), String::new());
    let stretches = values.iter().enumerate().chunk_by(|(_, value)| value.is_some());
    for (_, stretch) in &stretches {
        let point = |(bucket, value): (usize, &Option<f64>)| {
            Some((bucket as f64 * step, HEIGHT - (*value)? / top * HEIGHT))
        };
        let points = stretch.filter_map(point).collect_vec();
        let (Some(first), Some(last)) = (points.first(), points.last()) else { continue };
        let outline = points.iter().map(|(x, y)| format!("{x:.1} {y:.1}")).join("L");
        // With `h0`, a lone point shows as a dot.
        line += &format!("M{outline}h0");
        area += &format!("M{outline}L{:.1} {HEIGHT}H{:.1}z", last.0, first.0);
    }
    (line, area)
}

pub fn chart(title: &str, span: &Span, series: &[Series], unit: fn(f64) -> String) -> Markup {
    let greatest = series.iter().flat_map(|it| &it.values).flatten().copied().fold(0.0, f64::max);
    let (top, step) = (ceiling(greatest), WIDTH / (span.buckets - 1) as f64);
    let reading = |bucket: usize| {
        let values = series
            .iter()
            .filter_map(|it| Some(format!("{} {}", it.name, unit(it.values[bucket]?))));
        std::iter::once(format!("{} UTC", span.time_label(bucket))).chain(values).join(" · ")
    };
    html! {
        figure.card.chart {
            figcaption {
                h2 { (title) }
                span.legend { @for line in series { span class=(line.tone) { (line.name) } } }
            }
            div.plot data-swap {
                div.scale aria-hidden="true" { @for value in [top, top / 2.0, 0.0] { span { (unit(value)) } } }
                svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } preserveAspectRatio="none" role="img"
                    aria-label={ (title) " over " (span.label) ", at most " (unit(greatest)) } {
                    path.grid d={ "M0 0H" (WIDTH) "M0 " (HEIGHT / 2.0) "H" (WIDTH) "M0 " (HEIGHT) "H" (WIDTH) } {}
                    @for line in series {
                        @let (outline, area) = paths(&line.values, top);
                        g class=(line.tone) { path.area d=(area) {} path.line d=(outline) {} }
                    }
                    @for bucket in 0..span.buckets {
                        rect x=(format!("{:.1}", (bucket as f64 - 0.5) * step)) width=(format!("{step:.1}"))
                            height=(HEIGHT) { title { (reading(bucket)) } }
                    }
                }
                div.times aria-hidden="true" {
                    span { (span.time_label(0)) " UTC" } span { (span.time_label(span.buckets / 2)) } span { "now" }
                }
            }
        }
    }
}

/// Bars with no scale, for a row of a table.
pub fn sparkline(counts: &[i64], span: &Span) -> Markup {
    let greatest = counts.iter().copied().max().unwrap_or(0).max(1) as f64;
    let bar = |(bucket, &count): (usize, &i64)| {
        (count > 0).then(|| {
            format!("M{bucket} 20v-{:.1}h1V20z", (count as f64 / greatest * 20.0).max(1.5))
        })
    };
    html! {
        svg.sparkline.bad viewBox={ "0 0 " (counts.len()) " 20" } preserveAspectRatio="none" role="img"
            aria-label={ (format::plural(counts.iter().sum(), "failure")) " in " (span.label) } {
            path d=(counts.iter().enumerate().filter_map(bar).join("")) {}
        }
    }
}
