//! What a log can hold.

pub const CONTENTION: u8 = 1;
pub const ACQUIRED: u8 = 2;
pub const FAILED: u8 = 3;

/// In the order of the file.
pub type Backtrace = Option<Vec<i64>>;

#[derive(Clone, Debug)]
pub enum Event {
    Enter(i64),
    Leave(i64),
    Unwind(i64),
    /// A method whose code is 100 bytes long.
    Jit(i64),
    Helper(Option<&'static str>),
    /// The class, and its vtable where the version has those.
    Class(i64),
    /// An image, an assembly, a domain and a context.
    Program,
    Start,
    Name(String),
    End,
    /// The class and the size.
    Allocate(i64, i64, Backtrace),
    Throw(Backtrace),
    /// The kind and the method.
    Clause(u8, i64),
    /// What happens, and to which object.
    Monitor(u8, i64, Backtrace),
    /// The thread, the address and the methods, innermost first.
    Sample(i64, i64, Vec<i64>),
    /// The address and the size.
    Symbol(i64, i64, &'static str),
    /// The phase and the generation.
    Phase(u8, u8),
    Resize(i64),
    Move(i64, i64),
    /// The kind, and whether it is created.
    Handle(i64, bool, Backtrace),
    Finalizer,
    Roots(i64),
    /// The class and the size of each object.
    HeapShot(Vec<(i64, i64)>),
    /// `User Time`, `Load`, `Mode` and `Wrapping`.
    Counters,
    /// The change of the first and the last, and the value of the second.
    Values(i64, f64),
    SyncPoint,
    /// What the version has that no report uses.
    Unused,
    Raw(u8),
}

pub fn code_of(method: i64) -> i64 {
    0x4000_0000 + method * 0x1000
}
