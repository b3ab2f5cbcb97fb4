//! The flame graph: one SVG file that is a picture anywhere, and zooms and searches in a browser.

mod colour;
pub(crate) mod difference;
mod layout;

use std::io::{self, Write};

use quick_xml::escape::escape;
use stackmill_model::names::display_names;
use stackmill_model::text::{Decimal, Grouped, percent, printable};
use stackmill_model::{StackTree, Unit, ValueType};
use unicode_width::UnicodeWidthStr;

use self::colour::Colour;
pub(crate) use self::layout::MAX_PARTS;
use self::layout::{BarLayout, SvgBar};
use crate::table::take_columns;
use crate::writer::Caption;

const ROW: usize = 17;
const HEADER: usize = 66;
const FOOTER: usize = 8;
/// The width for which labels are cut, until the script fits them to the window.
const NOMINAL_WIDTH: f64 = 1200.0;
const CHARACTER_WIDTH: f64 = 7.25;
/// The most of a name that is shown.
const MAX_NAME: usize = 2000;

/// How one kind of flame graph presents its bars.
struct GraphStyle<'a> {
    /// What follows the name in a bar's tooltip.
    details: &'a dyn Fn(usize) -> String,
    colour: &'a dyn Fn(usize) -> Colour,
    /// In a difference, a bar's percentage of each profile.
    shares: Option<&'a dyn Fn(usize) -> [f64; 2]>,
    subtitle: String,
}

pub(crate) fn write(stacks: &StackTree, caption: &Caption, out: &mut dyn Write) -> io::Result<()> {
    let tree = &stacks.tree;
    let value_type = &stacks.value_type;
    let details = |node: usize| {
        let total = tree.nodes[node].total;
        format!("{}, {:.2}%", amount(value_type, total), percent(total, tree.total()))
    };
    let colour = |node| if node == 0 { Colour::ROOT } else { Colour::of(stacks.name(node)) };
    let mut subtitle = amount(value_type, tree.total());
    // An amount of events ends with their name already.
    if !amount(value_type, 0).ends_with(&value_type.event) {
        subtitle += &format!(" of {}", value_type.event);
    }
    draw(stacks, caption, &GraphStyle { details: &details, colour: &colour, shares: None, subtitle }, out)
}

/// A weight with its unit, as in `1,200 samples` or `1.25 s`.
fn amount(value_type: &ValueType, weight: u64) -> String {
    let unit = match value_type.unit {
        Unit::Samples if weight == 1 && value_type.decimals == 0 => "sample",
        Unit::Samples => "samples",
        Unit::Events => &value_type.event,
        Unit::Nanoseconds => match value_type.decimal(weight).to_f64() {
            time @ 1e9.. => return format!("{:.2} s", time / 1e9),
            time @ 1e6.. => return format!("{:.2} ms", time / 1e6),
            _ => "ns",
        },
        Unit::Bytes => "bytes",
    };
    match value_type.decimals {
        0 => format!("{} {unit}", Grouped(weight)),
        _ => format!("{} {unit}", value_type.decimal(weight)),
    }
}

/// A path such as `a::b::c` keeps its end, since its neighbours start alike. Other names keep their start.
fn shorten(name: String, room: usize) -> String {
    let beside_ellipsis = room.saturating_sub(1);
    if name.width() <= room {
        name
    } else if name.contains("::") && !name.contains('(') {
        ['…'].into_iter().chain(take_columns(name.chars().rev(), beside_ellipsis).into_iter().rev()).collect()
    } else {
        take_columns(name.chars(), beside_ellipsis).into_iter().chain(['…']).collect()
    }
}

/// Breaks words into lines that fit the nominal width, since SVG does not.
fn wrap(words: &str) -> Vec<String> {
    let columns = (NOMINAL_WIDTH / CHARACTER_WIDTH) as usize - 8;
    let mut lines: Vec<String> = Vec::new();
    for word in words.split(' ') {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < columns => line.extend([" ", word]),
            Some(_) => lines.push(format!("  {word}")),
            None => lines.push(word.to_owned()),
        }
    }
    lines
}

fn limited(name: &[u8]) -> String {
    printable(&name[..name.len().min(MAX_NAME)]) + if name.len() > MAX_NAME { "…" } else { "" }
}

/// Any text as the content of an element or an attribute.
pub(crate) fn escaped(text: &str) -> String {
    escape(printable(text.as_bytes())).into_owned()
}

fn draw(
    stacks: &StackTree,
    caption: &Caption,
    style: &GraphStyle<'_>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let layout = BarLayout::of(stacks, MAX_NAME);
    let warnings =
        Vec::from_iter(caption.warnings.iter().flat_map(|warning| wrap(&format!("warning: {warning}"))));
    let bottom = HEADER + ROW * layout.rows;
    let height = bottom + FOOTER + ROW * warnings.len();
    let omitted = layout.omitted_below.map(|share| format!("frames under {share:.3}% are not drawn"));
    let subtitle: Vec<_> = [&style.subtitle]
        .into_iter()
        .chain(&caption.subtitle_parts)
        .chain(&omitted)
        .map(String::as_str)
        .collect();
    let title = escaped(&caption.title);
    let subtitle = escaped(&subtitle.join(" · "));
    write!(
        out,
        r#"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="{height}" aria-label="Flame graph of {title}">
<style>
{style}</style>
<rect id="page" width="100%" height="100%"/>
<svg id="frames"{partial} x="0.5%" width="99%" height="{height}">
"#,
        style = include_str!("flame.css"),
        partial = if omitted.is_some() { r#" class="partial""# } else { "" },
    )?;
    let short_names = display_names(layout.bars[1..].iter().map(|bar| stacks.name(bar.node)));
    for (bar, short_name) in layout.bars.iter().zip(["all".to_owned()].iter().chain(&short_names)) {
        draw_bar(stacks, bar, short_name, bottom - ROW * (bar.depth + 1), style, out)?;
    }
    out.write_all(b"</svg>\n")?;
    for (index, line) in warnings.iter().enumerate() {
        let y = bottom + ROW * (index + 1);
        writeln!(out, r#"<text class="warning" x="0.5%" y="{y}">{}</text>"#, escaped(line))?;
    }
    write!(
        out,
        r#"<g id="header">
<rect width="100%" height="{band}"/>
<text id="title" x="0.5%" y="20">{title}</text>
<text id="subtitle" x="0.5%" y="38">{subtitle}</text>
<text id="details" x="0.5%" y="55"> </text>
</g>
<script><![CDATA[
{script}]]></script>
</svg>
"#,
        band = HEADER - 4,
        script = include_str!("flame.js")
    )
}

fn draw_bar(
    stacks: &StackTree,
    bar: &SvgBar,
    short_name: &str,
    y: usize,
    style: &GraphStyle<'_>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let total = stacks.tree.total();
    let weight = stacks.tree.nodes[bar.node].total;
    let x = percent(bar.start, total);
    let width = if bar.node == 0 { 100.0 } else { percent(weight, total) };
    let [x, shown_width] =
        [x, width].map(|share| Decimal { units: (share * 1e4).round() as u64, decimals: 4 });
    let whole_name = if bar.node == 0 { b"all" } else { &*stacks.name(bar.node).text };
    let [name, short_name] = [whole_name, short_name.as_bytes()].map(limited);
    // What the script needs besides the tooltip.
    let mut attributes = String::new();
    let frame = Some(bar.node).filter(|&node| node > 0).map(|node| stacks.name(node));
    match frame.filter(|frame| frame.origin.is_some()) {
        None => attributes += r#" class="root""#,
        Some(frame) if frame.function != frame.text => {
            attributes += &format!(r#" data-function="{}""#, escape(limited(&frame.function)))
        }
        Some(_) => {}
    }
    if short_name != name {
        attributes += &format!(r#" data-short="{}""#, escape(&short_name));
    }
    if let Some(shares_of) = style.shares {
        let [before, after] = shares_of(bar.node);
        attributes += &format!(r#" data-shares="{before:.4} {after:.4}""#);
    }
    let details = escaped(&(style.details)(bar.node));
    write!(
        out,
        r#"<g{attributes}><title>{} ({details})</title><rect x="{x}%" y="{y}" width="{shown_width}%" height="{}" fill="{}"/>"#,
        escape(&name),
        ROW - 1,
        (style.colour)(bar.node),
    )?;
    let room = ((width / 100.0 * NOMINAL_WIDTH - 6.0) / CHARACTER_WIDTH) as usize;
    if room >= 3 {
        write!(out, r#"<text x="{x}%" dx="3" y="{}">{}</text>"#, y + 12, escape(shorten(short_name, room)))?;
    }
    out.write_all(b"</g>\n")
}
