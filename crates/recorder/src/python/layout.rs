//! Where CPython keeps what we read, on 64-bit machines.

/// The offsets of fields, each in the structure that its name begins with.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout {
    pub runtime_interpreters: u64,
    pub interpreter_next: u64,
    pub interpreter_threads: u64,
    pub thread_next: u64,
    pub thread_native_id: u64,
    /// Up to 3.12 this leads to a `_PyCFrame`, and later straight to the innermost frame.
    pub thread_frame: u64,
    pub cframe_frame: Option<u64>,
    pub frame_previous: u64,
    pub frame_code: u64,
    pub frame_instruction: u64,
    /// `is_entry` in 3.11, and later `owner`.
    pub frame_mark: u64,
    /// From 3.12 on, a frame without code ends each native call.
    pub has_shims: bool,
    pub code_file: u64,
    pub code_name: u64,
    pub code_line_table: u64,
    pub code_first_line: u64,
    pub code_instructions: u64,
    /// Where the characters of a string begin, if they are all ASCII and if not.
    pub string_ascii: u64,
    pub string_other: u64,
}

/// In 3.11.
pub(super) const CFRAME_PREVIOUS: u64 = 16;
/// The length of a string or of bytes.
pub(super) const OBJECT_LENGTH: u64 = 16;
pub(super) const STRING_STATE: u64 = 32;
pub(super) const BYTES_DATA: u64 = 32;
/// Enough of `_Py_DebugOffsets`, with which the runtime's state begins from 3.13 on.
pub(super) const DEBUG_OFFSETS_BYTES: usize = 648;

const PYTHON_3_11: Layout = Layout {
    runtime_interpreters: 40,
    interpreter_next: 0,
    interpreter_threads: 16,
    thread_next: 8,
    thread_native_id: 160,
    thread_frame: 56,
    cframe_frame: Some(8),
    frame_previous: 48,
    frame_code: 32,
    frame_instruction: 56,
    frame_mark: 68,
    has_shims: false,
    code_file: 112,
    code_name: 128,
    code_line_table: 136,
    code_first_line: 72,
    code_instructions: 184,
    string_ascii: 48,
    string_other: 72,
};

const PYTHON_3_12: Layout = Layout {
    interpreter_threads: 72,
    thread_native_id: 144,
    cframe_frame: Some(0),
    frame_previous: 8,
    frame_code: 0,
    frame_mark: 70,
    has_shims: true,
    code_first_line: 68,
    code_instructions: 192,
    string_ascii: 40,
    string_other: 56,
    ..PYTHON_3_11
};

impl Layout {
    /// `runtime` is the start of `_PyRuntime`, as the file has it.
    pub fn of(minor: u8, runtime: &[u8]) -> Option<Self> {
        // Where the parts for threads, frames, code and strings begin in `_Py_DebugOffsets`.
        let (thread, frame, code, code_instructions, string) = match minor {
            11 => return Some(PYTHON_3_11),
            12 => return Some(PYTHON_3_12),
            13 => (168, 232, 280, 344, 544),
            14 => (192, 256, 320, 384, 624),
            _ => return None,
        };
        let word = |at: usize| Some(u64::from_ne_bytes(*runtime.get(at..)?.first_chunk()?));
        let is_free_threaded = word(16)? != 0;
        let has_known_strings =
            [word(string)?, word(string + 8)?, word(string + 16)?] == [STRING_STATE, OBJECT_LENGTH, 40];
        if !runtime.starts_with(b"xdebugpy") || is_free_threaded || !has_known_strings {
            return None;
        }
        // No structure of CPython's is this large.
        let offset = |at| word(at).filter(|&offset| offset < 1 << 20);
        Some(Self {
            runtime_interpreters: offset(40)?,
            interpreter_next: offset(64)?,
            interpreter_threads: offset(72)?,
            thread_next: offset(thread)?,
            thread_frame: offset(thread + 16)?,
            thread_native_id: offset(thread + 32)?,
            cframe_frame: None,
            frame_previous: offset(frame)?,
            frame_code: offset(frame + 8)?,
            frame_instruction: offset(frame + 16)?,
            frame_mark: offset(frame + 32)?,
            code_file: offset(code)?,
            code_name: offset(code + 16)?,
            code_line_table: offset(code + 24)?,
            code_first_line: offset(code + 32)?,
            code_instructions: offset(code_instructions)?,
            ..PYTHON_3_12
        })
    }
}
