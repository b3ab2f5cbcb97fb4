//! Probe points: from what a user writes to the lines that the kernel's tracing takes.

mod offset;
mod spec;
mod target;

use bstr::ByteSlice;
use foldhash::HashSet;

pub use self::spec::ProbeSpec;
use self::spec::{MAX_NAME, ProbeLocation};
use self::target::ProbeTarget;
use crate::binary::Detail;
use crate::query::pattern::FilePattern;
use crate::query::spelling::{is_cold, is_word, split_suffix, stem};
use crate::query::{FunctionCopy, FunctionQuery, Goal, GoalDetail, Kinds, Pattern, SourceLine};

#[derive(Clone, Debug)]
pub struct ProbePoint {
    pub copy: FunctionCopy,
    pub position: Option<SourceLine>,
    /// Where the address lies in the file.
    pub offset: Option<u64>,
    /// The line for `uprobe_events` or `kprobe_events`, or why there can be none.
    pub definition: Result<String, String>,
}

#[derive(Clone, Debug, Default)]
pub struct ResolvedSpec {
    pub points: Vec<ProbePoint>,
    /// What the points miss, or may do other than expected.
    pub warnings: Vec<String>,
}

pub struct Prober<'b> {
    query: FunctionQuery<'b>,
    target: ProbeTarget<'b>,
}

/// The places of a spec, while they are narrowed down.
#[derive(Default)]
struct Candidates {
    copies: Vec<FunctionCopy>,
    /// The pattern that selected the copies, unless a file and a line did.
    pattern: Option<Pattern>,
    warnings: Vec<String>,
}

impl<'b> Prober<'b> {
    pub fn new(query: FunctionQuery<'b>) -> Result<Self, String> {
        Ok(Self { query, target: ProbeTarget::new(query.binary)? })
    }

    pub fn resolve(&self, spec: &ProbeSpec) -> Result<ResolvedSpec, String> {
        let mut candidates = match spec.location {
            ProbeLocation::Line(line) => self.at_line(spec, line)?,
            ProbeLocation::Offset(_) => self.by_name(spec, Goal::Extents),
            ProbeLocation::Entry | ProbeLocation::Return => self.by_name(spec, Goal::Entries(Kinds::All)),
        };
        if candidates.copies.is_empty() {
            return Err(self.explain_absence(spec));
        }
        candidates.drop_split_parts();
        match spec.location {
            ProbeLocation::Return => candidates.keep_returning()?,
            ProbeLocation::Offset(offset) if offset > 0 => {
                candidates.advance(&self.query.binary.elf, offset)?
            }
            _ => {}
        }
        // Instances share addresses with each other and with their host.
        let mut seen = HashSet::default();
        candidates.copies.retain(|copy| seen.insert(copy.address));
        self.add_warnings(spec.location, &mut candidates);
        let points =
            candidates.copies.into_iter().map(|copy| self.point(spec, candidates.pattern.as_ref(), copy));
        Ok(ResolvedSpec { points: points.collect(), warnings: candidates.warnings })
    }

    fn by_name(&self, spec: &ProbeSpec, goal: Goal<'_>) -> Candidates {
        let pattern = spec.pattern();
        // The stars of `operator*` and `f(char*)` are seldom meant as wildcards.
        let may_be_literal =
            !pattern.is_literal() && (spec.name.contains("operator") || spec.name.contains('('));
        let patterns = if may_be_literal { vec![pattern.literally(), pattern] } else { vec![pattern] };
        for pattern in patterns {
            let copies = self.query.collect(&pattern, goal);
            if !copies.is_empty() {
                return Candidates { copies, pattern: Some(pattern), warnings: Vec::new() };
            }
        }
        Candidates::default()
    }

    /// `NAME:LINE` may be a file or a function. Go's functions have dots, and C++'s headers none.
    fn at_line(&self, spec: &ProbeSpec, line: u32) -> Result<Candidates, String> {
        if self.query.binary.dwarf().is_none() {
            return Err("lines are unknown without debug information".to_owned());
        }
        let in_file = |file: &str| {
            let copies =
                self.query.collect(&Pattern::new("*", None), Goal::Line(&FilePattern::new(file), line));
            Candidates { copies, pattern: None, warnings: Vec::new() }
        };
        let in_function = || self.by_name(spec, Goal::LineAfter(line));
        let or_else = |first: Candidates, second: &dyn Fn() -> Candidates| {
            if first.copies.is_empty() { second() } else { first }
        };
        Ok(match &spec.file {
            Some(file) if spec.name.is_empty() => in_file(file),
            Some(_) => in_function(),
            None if spec.name.contains(['.', '/']) => or_else(in_file(&spec.name), &in_function),
            None => or_else(in_function(), &|| in_file(&spec.name)),
        })
    }

    fn explain_absence(&self, spec: &ProbeSpec) -> String {
        let ProbeLocation::Line(line) = spec.location else {
            let has_arguments = spec.name.contains([' ', ';']) && !spec.name.contains(['(', '<']);
            let hint = if has_arguments { " (a spec takes no arguments or source patterns)" } else { "" };
            return self.query.explain_absence(&spec.pattern()) + hint;
        };
        let entries = |pattern: &Pattern| self.query.collect(pattern, Goal::Entries(Kinds::All));
        let functions = if spec.name.is_empty() { Vec::new() } else { entries(&spec.pattern()) };
        if let Some(copy) = functions.first() {
            return match &copy.function.declared {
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
            _ => self.query.explain_absence(&spec.pattern()),
        }
    }

    fn add_warnings(&self, location: ProbeLocation, candidates: &mut Candidates) {
        let is_go = |copy: &FunctionCopy| self.query.binary.is_go_code(copy.address);
        if location == ProbeLocation::Return && candidates.copies.iter().any(is_go) {
            candidates.warnings.push(
                "a return probe replaces the return address, which crashes a Go program when its runtime moves or \
                 scans that stack; probe the lines of the return statements instead"
                    .to_owned(),
            );
        }
        let freed = candidates.copies.iter().filter(|copy| self.target.is_freed(copy.address)).count();
        if freed > 0 {
            candidates.warnings.push(format!(
                "the code of {freed} of the points is freed after start-up, and then takes no probe"
            ));
        }
        let is_indirect = |copy: &FunctionCopy| {
            let symbol = self.query.binary.symbols().find(copy.address);
            symbol.is_some_and(|symbol| symbol.is_indirect && symbol.address == copy.address)
        };
        if candidates.copies.iter().any(|copy| !copy.is_inlined() && is_indirect(copy)) {
            candidates.warnings.push(
                "it is an indirect function, whose code only picks an implementation; probe those".to_owned(),
            );
        }
    }

    fn point(&self, spec: &ProbeSpec, pattern: Option<&Pattern>, copy: FunctionCopy) -> ProbePoint {
        let position = match (&copy.extra, spec.location) {
            (GoalDetail::Statement(position), _) => Some(position.clone()),
            (_, ProbeLocation::Offset(1..)) => {
                let detail = Detail { inlines: true, lines: true, indexed: true };
                let innermost = self.query.binary.frames(copy.address, detail).into_iter().next();
                innermost.and_then(|frame| Some(SourceLine { file: frame.file?.into(), line: frame.line }))
            }
            _ => copy.function.declared.clone(),
        };
        let kind = if spec.location == ProbeLocation::Return { 'r' } else { 'p' };
        let group = spec.group.clone().unwrap_or_else(|| self.target.group());
        let event = spec.event.clone().unwrap_or_else(|| event_name(spec.location, pattern, &copy));
        let definition =
            self.target.locate(copy.address).map(|location| format!("{kind}:{group}/{event} {location}"));
        ProbePoint { offset: self.target.file_offset(copy.address), copy, position, definition }
    }
}

impl Candidates {
    /// A split-off part runs after its function's head, so a probe on both would count a call twice.
    fn drop_split_parts(&mut self) {
        let is_entry = |copy: &FunctionCopy| !matches!(copy.extra, GoalDetail::Statement(_));
        let source = |copy: &FunctionCopy| stem(&copy.function.plain_name).to_vec();
        let heads: HashSet<_> = self.copies.iter().filter(|copy| !copy.is_split_part()).map(source).collect();
        self.copies.retain(|copy| !(copy.is_split_part() && is_entry(copy) && heads.contains(&source(copy))));
    }

    fn keep_returning(&mut self) -> Result<(), String> {
        let inlined = self.copies.iter().filter(|copy| copy.is_inlined()).count();
        self.copies.retain(|copy| !copy.is_inlined());
        if self.copies.iter().any(|copy| copy.symbol.as_deref().is_some_and(is_cold)) {
            return Err("a cold part is jumped to, not called, and so has no return of its own".to_owned());
        }
        if self.copies.is_empty() {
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
fn event_name(location: ProbeLocation, pattern: Option<&Pattern>, copy: &FunctionCopy) -> String {
    let ending = match location {
        ProbeLocation::Return => "__return".to_owned(),
        ProbeLocation::Line(line @ 1..) if pattern.is_some() => format!("_L{line}"),
        _ => String::new(),
    };
    let spelled = pattern.filter(|pattern| pattern.is_literal()).map(Pattern::text);
    let name = spelled.map_or(stem(&copy.function.plain_name), |name| split_suffix(name).0);
    let mut name = bstr::join("_", name.split(|&byte| !is_word(byte)).filter(|word| !word.is_empty()));
    if name.first().is_none_or(u8::is_ascii_digit) {
        name.insert(0, b'_');
    }
    name.truncate(MAX_NAME - ending.len());
    format!("{}{ending}", name.as_bstr())
}
