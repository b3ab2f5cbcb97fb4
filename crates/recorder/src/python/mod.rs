//! Reads the frames of CPython 3.11 to 3.14 from a thread that stands still.

mod code;
mod layout;
mod memory;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::{HashMap, HashSet};
use object::{Object, ObjectSegment, ObjectSymbol};
use stackmill_model::{Diagnostic, InterpreterCall, Location};
use stackmill_sys::threads::read_lock;

use self::code::Code;
use self::layout::{CFRAME_PREVIOUS, DEBUG_OFFSETS_BYTES, Layout};
use self::memory::Memory;
use crate::records::Mapped;
use crate::shared::Shared;

/// A list that is longer than this is taken for a circle.
const MAX_LIST: usize = 100_000;
/// A reader forgets its code objects and its threads when it has this many.
const MAX_KNOWN: usize = 8192;
/// With more runtimes than this, a reader looks for processes that have ended.
const MAX_RUNTIMES: usize = 8;
/// The lowest `owner` of a frame that the interpreter keeps on the native stack.
const OWNED_BY_NATIVE_STACK: u8 = 3;
/// From 3.14 on, the lowest bits of a reference are tags.
const TAG_BITS: u64 = 3;

/// A program or a library that holds the interpreter.
pub(crate) struct PythonBinary {
    /// Such as `3.12`.
    version: String,
    layout: Option<Layout>,
    runtime_address: u64,
    /// What is added to an offset in its code to get the address.
    code_shift: u64,
}

/// The interpreter of one process.
pub(crate) struct Runtime {
    /// Never used again, unlike a process's id.
    number: u64,
    address: u64,
    layout: Layout,
}

impl PythonBinary {
    pub fn of(elf: &object::File<'_>) -> Option<Self> {
        let address_of = |name: &[u8]| {
            let mut symbols = elf.dynamic_symbols().filter(ObjectSymbol::is_definition);
            Some(symbols.find(|symbol| symbol.name_bytes() == Ok(name))?.address())
        };
        let runtime_address = address_of(b"_PyRuntime")?;
        // A program that only uses the library can have a copy of its data, but has none of its code.
        address_of(b"_PyEval_EvalFrameDefault")?;
        let data_at =
            |address, len| elf.segments().find_map(|segment| segment.data_range(address, len).ok()?);
        let version =
            address_of(b"Py_Version").and_then(|address| data_at(address, 4)).filter(|_| elf.is_64());
        let (version, layout) = match version {
            Some(&[_, _, minor, 3]) => {
                let runtime = data_at(runtime_address, DEBUG_OFFSETS_BYTES as u64).unwrap_or_default();
                (format!("3.{minor}"), Layout::of(minor, runtime))
            }
            _ => (String::new(), None),
        };
        let code = elf.segments().find(|segment| segment.permissions().executable())?;
        Some(Self {
            version,
            layout,
            runtime_address,
            code_shift: code.address().wrapping_sub(code.file_range().0),
        })
    }

    pub fn runtime_in(&self, mapped: &Mapped) -> Result<Runtime, Diagnostic> {
        let layout =
            self.layout.ok_or_else(|| Diagnostic::UnknownPython { version: self.version.clone() })?;
        let bias = mapped.start.wrapping_sub(mapped.offset).wrapping_sub(self.code_shift);
        Ok(Runtime::new(self.runtime_address.wrapping_add(bias), layout))
    }
}

impl Runtime {
    fn new(address: u64, layout: Layout) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { number: NEXT.fetch_add(1, Ordering::Relaxed), address, layout }
    }

    pub fn forked(&self) -> Self {
        Self::new(self.address, self.layout)
    }

    /// The address of a thread's state; 0 if it is not one of Python's.
    fn find_thread(&self, native_id: u64, memory: &mut Memory) -> Option<u64> {
        let layout = &self.layout;
        let mut interpreter = memory.word(self.address, layout.runtime_interpreters)?;
        let mut thread = 0;
        for _ in 0..MAX_LIST {
            if thread != 0 {
                if memory.word(thread, layout.thread_native_id)? == native_id {
                    return Some(thread);
                }
                thread = memory.word(thread, layout.thread_next)?;
            } else if interpreter != 0 {
                thread = memory.word(interpreter, layout.interpreter_threads)?;
                interpreter = memory.word(interpreter, layout.interpreter_next)?;
            } else {
                return Some(0);
            }
        }
        None
    }
}

/// One recorder thread's caches, each by the runtime's number and an address or an id.
#[derive(Default)]
pub(crate) struct PythonReader {
    /// The id that the thread has in its own container, and its state.
    threads: HashMap<(u64, i32), (u64, u64)>,
    codes: HashMap<(u64, u64), Code>,
    runtimes: HashSet<u64>,
}

impl PythonReader {
    /// Empty unless the thread runs Python, and `stood_still` holds once the frames have been read.
    pub fn calls(
        &mut self,
        (pid, tid): (i32, i32),
        shared: &Shared,
        stood_still: impl FnOnce() -> bool,
    ) -> Vec<InterpreterCall> {
        let Some(runtime) = shared.interpreter_of(pid) else { return Vec::new() };
        if self.threads.len().max(self.codes.len()) > MAX_KNOWN {
            *self = Self::default();
        }
        if self.runtimes.insert(runtime.number) && self.runtimes.len() > MAX_RUNTIMES {
            self.forget_ended(shared);
        }
        let calls = self.read(&runtime, tid).filter(|calls| calls.is_empty() || stood_still());
        shared.python_samples.fetch_add(1, Ordering::Relaxed);
        shared.python_misses.fetch_add(calls.is_none().into(), Ordering::Relaxed);
        calls.unwrap_or_default()
    }

    fn forget_ended(&mut self, shared: &Shared) {
        let running =
            HashSet::from_iter(read_lock(&shared.interpreters).values().map(|runtime| runtime.number));
        self.runtimes.retain(|number| running.contains(number));
        self.threads.retain(|(number, _), _| running.contains(number));
        self.codes.retain(|(number, _), _| running.contains(number));
    }

    fn read(&mut self, runtime: &Runtime, tid: i32) -> Option<Vec<InterpreterCall>> {
        let layout = &runtime.layout;
        let memory = &mut Memory::new(tid);
        let new = || (crate::procfs::id_in_own_namespace(tid) as u64, 0);
        let (native_id, thread) = self.threads.entry((runtime.number, tid)).or_insert_with(new);
        if *thread == 0 || memory.word(*thread, layout.thread_native_id) != Some(*native_id) {
            *thread = runtime.find_thread(*native_id, memory)?;
        }
        if *thread == 0 {
            return Some(Vec::new());
        }
        let mut cframe = memory.word(*thread, layout.thread_frame)?;
        let mut frame = match layout.cframe_frame {
            Some(offset) => memory.word(cframe, offset)?,
            None => cframe,
        };
        let mut calls = Vec::new();
        let mut functions = Vec::new();
        for _ in 0..MAX_LIST {
            if frame == 0 {
                return functions.is_empty().then_some(calls);
            }
            let mark = memory.byte(frame, layout.frame_mark)?;
            if layout.has_shims && mark >= OWNED_BY_NATIVE_STACK {
                calls.push(InterpreterCall {
                    stack_address: frame,
                    functions: std::mem::take(&mut functions),
                });
            } else {
                functions.extend(self.function_of(frame, runtime, memory)?);
            }
            if !layout.has_shims && mark != 0 {
                calls.push(InterpreterCall {
                    stack_address: cframe,
                    functions: std::mem::take(&mut functions),
                });
                cframe = memory.word(cframe, CFRAME_PREVIOUS)?;
            }
            frame = memory.word(frame, layout.frame_previous)?;
        }
        None
    }

    /// The inner `None` is for a frame that is not the program's.
    fn function_of(
        &mut self,
        frame: u64,
        runtime: &Runtime,
        memory: &mut Memory,
    ) -> Option<Option<Arc<Location>>> {
        let layout = &runtime.layout;
        let address = memory.word(frame, layout.frame_code)? & !TAG_BITS;
        let instruction = memory.word(frame, layout.frame_instruction)?;
        let key = (runtime.number, address);
        let signature = code::signature(address, layout, memory)?;
        if self.codes.get(&key).is_none_or(|known| known.signature != signature) {
            self.codes.insert(key, Code::read(signature, layout, memory)?);
        }
        let code = self.codes.get_mut(&key).filter(|code| !code.is_internal());
        Some(code.map(|code| {
            code.location_at(instruction.wrapping_sub(address).wrapping_sub(layout.code_instructions))
        }))
    }
}
