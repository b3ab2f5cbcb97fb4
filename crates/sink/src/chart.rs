//! Functions' shares over time, as an SVG with a small chart for each.

use std::io::{self, Write};
use std::ops::Range;

use crate::svg::escaped;
use crate::table::fit_name;

const WIDTH: f64 = 960.0;
const LEFT: f64 = 60.0;
const RIGHT: f64 = 20.0;
const HEADER: f64 = 56.0;
const PLOT: f64 = 80.0;
/// A plot with its heading above it, and its dates below.
const PANEL: f64 = PLOT + 62.0;
const HEADING: f64 = 34.0;
const STYLE: &str = "svg { --page: #fffdfa; --ink: #1f1b18; --faint: #6b635c; --grid: #ddd6ce; --line: #c8481f; }
@media (prefers-color-scheme: dark) { svg { --page: #1c1b1a; --ink: #eeeae5; --faint: #a8a199; --grid: #3d3935; --line: #f59a68; } }
.page { fill: #fffdfa; fill: var(--page); }
text { font: 12px system-ui, sans-serif; fill: #6b635c; fill: var(--faint); }
.name { font: 600 13px ui-monospace, monospace; fill: #1f1b18; fill: var(--ink); }
.title { font: 600 16px system-ui, sans-serif; fill: #1f1b18; fill: var(--ink); }
.grid { stroke: #ddd6ce; stroke: var(--grid); }
.change { stroke: #1f1b18; stroke: var(--ink); stroke-dasharray: 3 3; }
path { fill: #c8481f; fill: var(--line); fill-opacity: 0.18; stroke: #c8481f; stroke: var(--line); stroke-width: 1.2; }";

pub struct Chart {
    pub title: String,
    pub subtitle: String,
    /// The dates of each step, in rising order.
    pub steps: Vec<Range<i64>>,
    /// The dates that are marked, each with its text.
    pub ticks: Vec<(i64, String)>,
    pub panels: Vec<Panel>,
}

pub struct Panel {
    /// A heading starts a group of panels.
    pub heading: Option<&'static str>,
    pub name: String,
    pub whole_name: String,
    pub remark: String,
    /// In percent, for each step.
    pub shares: Vec<f64>,
    /// The dates at which the share changed.
    pub changes: Vec<i64>,
}

/// The next number above that is 1, 2, 4, 6 or 8 times a power of ten, and so has a round half.
fn round_up(value: f64) -> f64 {
    let power = 10f64.powf(value.log10().floor());
    [1.0, 2.0, 4.0, 6.0, 8.0]
        .into_iter()
        .map(|factor| factor * power)
        .find(|&round| round >= value)
        .unwrap_or(10.0 * power)
}

impl Chart {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let headings = self.panels.iter().filter(|panel| panel.heading.is_some()).count();
        let height = HEADER + PANEL * self.panels.len() as f64 + HEADING * headings as f64;
        let title = escaped(&self.title);
        let subtitle = escaped(&self.subtitle);
        writeln!(
            out,
            r#"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" role="img" aria-label="Trend of {title}">
<style>{STYLE}</style>
<rect class="page" width="100%" height="100%"/>
<text class="title" x="12" y="24">{title}</text>
<text x="12" y="43">{subtitle}</text>"#
        )?;
        let mut top = HEADER;
        for panel in &self.panels {
            if let Some(heading) = panel.heading {
                writeln!(
                    out,
                    r#"<text class="title" x="12" y="{}">{}</text>"#,
                    top + 26.0,
                    escaped(heading)
                )?;
                top += HEADING;
            }
            writeln!(out, r#"<g transform="translate(0 {})">"#, top + 32.0)?;
            top += PANEL;
            self.write_panel(panel, out)?;
            writeln!(out, "</g>")?;
        }
        writeln!(out, "</svg>")
    }

    fn x_of(&self, date: i64) -> f64 {
        let first = self.steps.first().map_or(0, |step| step.start);
        let last = self.steps.last().map_or(1, |step| step.end);
        LEFT + (WIDTH - LEFT - RIGHT) * date.abs_diff(first) as f64 / last.abs_diff(first).max(1) as f64
    }

    fn write_panel(&self, panel: &Panel, out: &mut dyn Write) -> io::Result<()> {
        let name = escaped(&fit_name(&panel.name, 64));
        let whole = escaped(&panel.whole_name);
        let remark = escaped(&panel.remark);
        let end = WIDTH - RIGHT;
        writeln!(out, r#"<text class="name" x="{LEFT}" y="-12"><title>{whole}</title>{name}</text>"#)?;
        writeln!(out, r#"<text x="{end}" y="-12" text-anchor="end">{remark}</text>"#)?;
        let top = round_up(panel.shares.iter().copied().fold(0.1, f64::max));
        for part in [0.0, 0.5, 1.0] {
            let (y, share) = (PLOT * (1.0 - part), (top * part * 1e3).round() / 1e3);
            writeln!(out, r#"<line class="grid" x1="{LEFT}" x2="{end}" y1="{y}" y2="{y}"/>"#)?;
            writeln!(out, r#"<text x="{}" y="{}" text-anchor="end">{share}%</text>"#, LEFT - 6.0, y + 4.0)?;
        }
        for (date, label) in &self.ticks {
            let x = self.x_of(*date);
            writeln!(out, r#"<line class="grid" x1="{x:.1}" x2="{x:.1}" y1="0" y2="{}"/>"#, PLOT + 4.0)?;
            writeln!(out, r#"<text x="{x:.1}" y="{}">{}</text>"#, PLOT + 17.0, escaped(label))?;
        }
        // Steps without samples stay empty.
        let mut path = String::new();
        for (index, (step, share)) in self.steps.iter().zip(&panel.shares).enumerate() {
            if index == 0 || self.steps[index - 1].end != step.start {
                path += &format!("M{:.1} {PLOT}", self.x_of(step.start));
            }
            path += &format!("V{:.1}H{:.1}", PLOT * (1.0 - share / top), self.x_of(step.end));
            if self.steps.get(index + 1).is_none_or(|next| next.start != step.end) {
                path += &format!("V{PLOT}");
            }
        }
        writeln!(out, r#"<path d="{path}"/>"#)?;
        for x in panel.changes.iter().map(|&date| self.x_of(date)) {
            writeln!(out, r#"<line class="change" x1="{x:.1}" x2="{x:.1}" y1="0" y2="{PLOT}"/>"#)?;
        }
        Ok(())
    }
}
