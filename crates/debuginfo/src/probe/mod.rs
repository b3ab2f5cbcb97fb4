//! Probe points: from what a user writes to the lines that the kernel's tracing takes.

mod offset;
mod spec;
mod target;

use bstr::ByteSlice;
use foldhash::HashSet;

pub use self::spec::Spec;
use self::spec::{MAX_NAME, Spot};
use self::target::Target;
use crate::binary::Detail;
use crate::query::pattern::FilePattern;
use crate::query::spelling::{is_cold, is_word, split_suffix, stem};
use crate::query::{Extra, Goal, Inquiry, Kinds, Pattern, Place, Position};

#[derive(Clone, Debug)]
pub struct Point {
    pub place: Place,
    pub position: Option<Position>,
    /// Where the address lies in the file.
    pub offset: Option<u64>,
    /// The line for `uprobe_events` or `kprobe_events`, or why there can be none.
    pub definition: Result<String, String>,
}

#[derive(Clone, Debug, Default)]
pub struct Resolution {
    pub points: Vec<Point>,
    /// What the points miss, or may do other than expected.
    pub warnings: Vec<String>,
}

pub struct Prober<'b> {
    inquiry: Inquiry<'b>,
    target: Target<'b>,
}

/// The places of a spec, while they are narrowed down.
struct Found {
    places: Vec<Place>,
    /// What selected them by name, unless a file and a line did.
    pattern: Option<Pattern>,
    warnings: Vec<String>,
}

impl<'b> Prober<'b> {
    pub fn new(inquiry: Inquiry<'b>) -> Result<Self, String> {
        Ok(Self { inquiry, target: Target::new(inquiry.binary)? })
    }

    pub fn resolve(&self, spec: &Spec) -> Result<Resolution, String> {
        let mut found = match spec.spot {
            Spot::Line(line) => self.at_line(spec, line)?,
            Spot::Offset(_) => self.by_name(spec, Goal::Extents),
            Spot::Entry | Spot::Return => self.by_name(spec, Goal::Entries(Kinds::All)),
        };
        if found.places.is_empty() {
            return Err(self.explain_absence(spec));
        }
        found.drop_rests();
        match spec.spot {
            Spot::Return => found.keep_returning()?,
            Spot::Offset(offset) if offset > 0 => found.advance(&self.inquiry.binary.elf, offset)?,
            _ => {}
        }
        // Instances share addresses with each other and with their host.
        let mut seen = HashSet::default();
        found.places.retain(|place| seen.insert(place.address));
        self.add_cautions(&mut found);
        let points = found.places.into_iter().map(|place| self.point(spec, found.pattern.as_ref(), place));
        Ok(Resolution { points: points.collect(), warnings: found.warnings })
    }

    fn by_name(&self, spec: &Spec, goal: Goal<'_>) -> Found {
        let pattern = spec.pattern();
        // The stars of `operator*` and `f(char*)` are seldom meant as wildcards.
        let may_be_literal =
            !pattern.is_literal() && (spec.name.contains("operator") || spec.name.contains('('));
        let mut readings = may_be_literal.then(|| pattern.literally()).into_iter().chain([pattern]);
        let found = readings.find_map(|pattern| {
            let places = self.inquiry.collect(&pattern, goal);
            (!places.is_empty()).then_some((places, Some(pattern)))
        });
        let (places, pattern) = found.unwrap_or_default();
        Found { places, pattern, warnings: Vec::new() }
    }

    /// `NAME:LINE` may be a file or a function. Go's functions have dots, and C++'s headers none.
    fn at_line(&self, spec: &Spec, line: u32) -> Result<Found, String> {
        if self.inquiry.binary.dwarf().is_none() {
            return Err("lines are unknown without debug information".to_owned());
        }
        let in_file = |file: &str| {
            let places =
                self.inquiry.collect(&Pattern::new("*", None), Goal::Line(&FilePattern::new(file), line));
            Found { places, pattern: None, warnings: Vec::new() }
        };
        let in_function = || self.by_name(spec, Goal::LineAfter(line));
        let or_else =
            |first: Found, second: &dyn Fn() -> Found| if first.places.is_empty() { second() } else { first };
        Ok(match &spec.file {
            Some(file) if spec.name.is_empty() => in_file(file),
            Some(_) => in_function(),
            None if spec.name.contains(['.', '/']) => or_else(in_file(&spec.name), &in_function),
            None => or_else(in_function(), &|| in_file(&spec.name)),
        })
    }

    fn explain_absence(&self, spec: &Spec) -> String {
        let Spot::Line(line) = spec.spot else {
            let has_arguments = spec.name.contains([' ', ';']) && !spec.name.contains(['(', '<']);
            let hint = if has_arguments { " (a spec takes no arguments or source patterns)" } else { "" };
            return self.inquiry.explain_absence(&spec.pattern()) + hint;
        };
        let entries = |pattern: &Pattern| self.inquiry.collect(pattern, Goal::Entries(Kinds::All));
        let functions = if spec.name.is_empty() { Vec::new() } else { entries(&spec.pattern()) };
        if let Some(place) = functions.first() {
            return match &place.function.declared {
                Some(start) => format!(
                    "no statement of the function starts {line} lines after its declaration at {}:{}; \
                     FILE:LINE counts from the top of a file",
                    start.file.as_bstr(),
                    start.line
                ),
                None => "the function has no debug information, so its lines are unknown".to_owned(),
            };
        }
        let file = if spec.name.is_empty() { spec.file.as_deref() } else { Some(&*spec.name) };
        match file.filter(|_| spec.name.is_empty() || spec.file.is_none()) {
            Some(file) if !entries(&Pattern::new("*", Some(file))).is_empty() => {
                format!(
                    "no statement starts at line {line} of {file}: it has no code, or that was optimised away"
                )
            }
            Some(file) if spec.name.is_empty() || file.contains(['.', '/']) => {
                format!("no code comes from a file `{file}`")
            }
            _ => self.inquiry.explain_absence(&spec.pattern()),
        }
    }

    fn add_cautions(&self, found: &mut Found) {
        let freed = found.places.iter().filter(|place| self.target.is_freed(place.address)).count();
        if freed > 0 {
            found.warnings.push(format!(
                "the code of {freed} of the points is freed after start-up, and then takes no probe"
            ));
        }
        let is_indirect = |place: &Place| {
            let symbol = self.inquiry.binary.symbols().find(place.address);
            symbol.is_some_and(|symbol| symbol.is_indirect && symbol.address == place.address)
        };
        if found.places.iter().any(|place| !place.is_inlined() && is_indirect(place)) {
            found.warnings.push(
                "it is an indirect function, whose code only picks an implementation; probe those".to_owned(),
            );
        }
    }

    fn point(&self, spec: &Spec, pattern: Option<&Pattern>, place: Place) -> Point {
        let position = match (&place.extra, spec.spot) {
            (Extra::Statement(position), _) => Some(position.clone()),
            (_, Spot::Offset(1..)) => {
                let detail = Detail { inlines: true, lines: true, indexed: true };
                let innermost = self.inquiry.binary.frames(place.address, detail).into_iter().next();
                innermost.and_then(|frame| Some(Position { file: frame.file?.into(), line: frame.line }))
            }
            _ => place.function.declared.clone(),
        };
        let kind = if spec.spot == Spot::Return { 'r' } else { 'p' };
        let group = spec.group.clone().unwrap_or_else(|| self.target.group());
        let event = spec.event.clone().unwrap_or_else(|| event_name(spec.spot, pattern, &place));
        let definition =
            self.target.locate(place.address).map(|location| format!("{kind}:{group}/{event} {location}"));
        Point { offset: self.target.file_offset(place.address), place, position, definition }
    }
}

impl Found {
    /// A rest runs after its function's head, so a probe on both would count a call twice.
    fn drop_rests(&mut self) {
        let is_entry = |place: &Place| !matches!(place.extra, Extra::Statement(_));
        let source = |place: &Place| stem(&place.function.plain_name).to_vec();
        let heads: HashSet<_> = self.places.iter().filter(|place| !place.is_rest()).map(source).collect();
        self.places.retain(|place| !(place.is_rest() && is_entry(place) && heads.contains(&source(place))));
    }

    fn keep_returning(&mut self) -> Result<(), String> {
        let inlined = self.places.iter().filter(|place| place.is_inlined()).count();
        self.places.retain(|place| !place.is_inlined());
        if self.places.iter().any(|place| place.symbol.as_deref().is_some_and(is_cold)) {
            return Err("a cold part is jumped to, not called, and so has no return of its own".to_owned());
        }
        if self.places.is_empty() {
            return Err(
                "the function is only inlined, and so never returns; probe one of its lines, or its caller"
                    .to_owned(),
            );
        }
        if inlined > 0 {
            self.warnings
                .push(format!("an inline instance has no return, which leaves out {inlined} of the copies"));
        }
        Ok(())
    }
}

/// The function's name as an identifier, with perf's endings.
fn event_name(spot: Spot, pattern: Option<&Pattern>, place: &Place) -> String {
    let ending = match spot {
        Spot::Return => "__return".to_owned(),
        Spot::Line(line @ 1..) if pattern.is_some() => format!("_L{line}"),
        _ => String::new(),
    };
    let spelled = pattern.filter(|pattern| pattern.is_literal()).map(Pattern::text);
    let name = spelled.map_or(stem(&place.function.plain_name), |name| split_suffix(name).0);
    let mut name = bstr::join("_", name.split(|&byte| !is_word(byte)).filter(|word| !word.is_empty()));
    if name.first().is_none_or(u8::is_ascii_digit) {
        name.insert(0, b'_');
    }
    name.truncate(MAX_NAME - ending.len());
    format!("{}{ending}", name.as_bstr())
}
