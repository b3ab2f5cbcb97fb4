//! The events of a log, as far as they are used.

/// An event's fields of variable length are in the [`EventLists`], until the next event is read.
#[derive(Clone, Copy, Debug)]
pub enum LogEvent<'a> {
    /// Before data version 15, `vtable` is the class.
    Allocation {
        vtable: u64,
        size: u64,
        has_trace: bool,
    },
    Throw {
        has_trace: bool,
    },
    Clause {
        kind: u8,
    },
    Monitor {
        what: u8,
        object: u64,
        has_trace: bool,
    },
    /// A sample's trace is innermost first, unlike all others.
    Sample {
        thread: u64,
        ip: Option<u64>,
    },
    Jit {
        method: u64,
        code: u64,
        size: u64,
        name: &'a [u8],
    },
    Helper {
        size: u64,
    },
    Symbol {
        address: u64,
        size: u64,
        name: &'a [u8],
    },
    Metadata {
        action: MetadataAction,
        id: u64,
        what: MetadataItem<'a>,
    },
    Phase {
        phase: u8,
        generation: u8,
    },
    Resize(u64),
    /// The list holds pairs of an old and a new address.
    Moves,
    Handle {
        kind: u64,
        is_created: bool,
    },
    Finalizer,
    ShotStart,
    ShotEnd,
    ShotObject {
        vtable: u64,
        size: u64,
    },
    Roots(u64),
    CountersDeclared,
    CounterValues,
    /// Every thread's earlier events have been written.
    SyncPoint,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MetadataAction {
    Name,
    Load,
    Unload,
}

#[derive(Clone, Copy, Debug)]
pub enum MetadataItem<'a> {
    Class(&'a [u8]),
    Image(&'a [u8]),
    Assembly(&'a [u8]),
    Domain(&'a [u8]),
    Thread(&'a [u8]),
    Context,
    Vtable { class: u64 },
}

#[derive(Clone, Debug)]
pub enum CounterSection {
    /// One of the runtime's sections, as a bit.
    Builtin(u64),
    Custom(Vec<u8>),
}

#[derive(Clone, Debug)]
pub struct CounterDeclaration {
    pub index: u64,
    pub section: CounterSection,
    pub name: Vec<u8>,
    pub unit: u64,
}

#[derive(Clone, Debug)]
pub enum CounterValue {
    /// To be added to the last value, wrapping at the width of the type with this number.
    Delta(u64, u64),
    Real(f64),
    Text(Vec<u8>),
}

#[derive(Default)]
pub struct EventLists {
    /// The methods of a trace, or the addresses of moves.
    pub numbers: Vec<u64>,
    pub declarations: Vec<CounterDeclaration>,
    pub values: Vec<(u64, CounterValue)>,
}
