//! How much of a profile lies in each module, and how well that could be named.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use stackmill_model::{FrameCounts, Interpreter, Location, ModuleName, Site, SiteId};
use stackmill_symbolizer::{ModuleRegistry, Status, SymbolStatus};

use crate::inventory::module_of;

/// An endless stream meets ever more modules. Past this many, its figures still count them but its advice does not.
const MAX_STREAM_MODULES: usize = 1024;

const INTERPRETER_LOOPS: [(&[u8], Interpreter); 8] = [
    (b"Interpreter", Interpreter::Jvm),
    (b"Builtins_InterpreterEntryTrampoline", Interpreter::V8),
    (b"_PyEval_EvalFrameDefault", Interpreter::Python),
    (b"vm_exec_core", Interpreter::Ruby),
    (b"rb_vm_exec", Interpreter::Ruby),
    (b"execute_ex", Interpreter::Php),
    (b"Perl_runops_standard", Interpreter::Perl),
    (b"luaV_execute", Interpreter::Lua),
];

#[derive(Clone, Debug)]
pub struct ModuleUse {
    pub frames: FrameCounts,
    pub symbol_status: SymbolStatus,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ModuleUsage {
    pub frames: FrameCounts,
    pub modules: BTreeMap<ModuleName, ModuleUse>,
    /// The frames that lie in the loop of each interpreter.
    pub interpreter_frames: BTreeMap<Interpreter, u64>,
    /// Whether Python has given its functions frames of their own.
    pub has_python_frames: bool,
}

impl ModuleUsage {
    /// `hits` and `sites` are in rising order, and `locations` is by site.
    pub fn of(
        hits: &[(SiteId, u64)],
        mut sites: &[(SiteId, Site)],
        locations: &[Arc<Location>],
        registry: &ModuleRegistry,
    ) -> Self {
        let mut usage = Self::default();
        let mut by_module: HashMap<_, (&Site, FrameCounts)> = HashMap::default();
        for &(id, samples) in hits.iter().filter(|&&(_, samples)| samples > 0) {
            let location = &locations[id.0 as usize];
            let mut frames = FrameCounts::default();
            let counter = if location.is_unnamed { &mut frames.unnamed } else { &mut frames.named };
            *counter = samples.saturating_mul(location.frames.len() as u64);
            usage.frames += frames;
            usage.note_interpreter(location, samples);

            // A window mostly has all the sites of its epoch.
            if sites.first().is_some_and(|(first, _)| *first != id) {
                sites = &sites[sites.partition_point(|(other, _)| other.0 < id.0)..];
            }
            let Some((_, site)) = sites.split_off_first() else { break };
            let key = match (site, &location.module) {
                (Site::Code(code), _) => (code.module.id, None),
                (_, Some(module)) => (0, Some(module)),
                (_, None) => continue,
            };
            by_module.entry(key).or_insert((site, FrameCounts::default())).1 += frames;
        }
        for (site, frames) in by_module.into_values() {
            let symbol_status = match site {
                Site::Code(code) => registry.symbol_status(&code.module),
                _ => SymbolStatus::from(Status::Trace, "the trace"),
            };
            if let Some(module) = module_of(site) {
                usage.add_module(module, ModuleUse { frames, symbol_status });
            }
        }
        usage
    }

    /// `is_stream` says whether there is no end to how often this is called.
    pub fn merge(&mut self, other: Self, is_stream: bool) {
        self.frames += other.frames;
        self.has_python_frames |= other.has_python_frames;
        for (interpreter, frames) in other.interpreter_frames {
            let sum = self.interpreter_frames.entry(interpreter).or_default();
            *sum = sum.saturating_add(frames);
        }
        for (module, used) in other.modules {
            if !is_stream || self.modules.len() < MAX_STREAM_MODULES || self.modules.contains_key(&module) {
                self.add_module(module, used);
            }
        }
    }

    fn note_interpreter(&mut self, location: &Location, samples: u64) {
        let Some(function) = location.frames.last().map(|frame| &*frame.function) else { return };
        self.has_python_frames |= function.starts_with(b"py::");
        if let Some(&(_, interpreter)) = INTERPRETER_LOOPS.iter().find(|(name, _)| *name == function) {
            let frames = self.interpreter_frames.entry(interpreter).or_default();
            *frames = frames.saturating_add(samples);
        }
    }

    fn add_module(&mut self, module: ModuleName, used: ModuleUse) {
        let Some(known) = self.modules.get_mut(&module) else {
            self.modules.insert(module, used);
            return;
        };
        known.frames += used.frames;
        // Of several modules with one name, such as each process's JIT code, the worst off is shown.
        if used.symbol_status > known.symbol_status {
            known.symbol_status = used.symbol_status;
        }
    }
}
