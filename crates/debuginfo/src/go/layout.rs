//! Where each release of Go keeps the fields of its tables: see `runtime/symtab.go` and `runtime2.go`.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum GoVersion {
    Go1_2,
    Go1_16,
    Go1_18,
    Go1_20,
}

/// Offsets into a function's record, `_func`, counted from the end of its first field, the entry address.
pub(super) mod record {
    pub const NAME: usize = 0;
    pub const FRAME_SIZE_TABLE: usize = 12;
    pub const FILE_TABLE: usize = 16;
    pub const LINE_TABLE: usize = 20;
    pub const PCDATA_COUNT: usize = 24;
    pub const UNIT: usize = 28;
}

/// `PCDATA_InlTreeIndex` and `FUNCDATA_InlTree`.
pub(super) const INLINE_INDEX_PCDATA: usize = 2;
pub(super) const INLINE_TREE_FUNCDATA: usize = 3;

/// The bits of `abi.FuncFlag`.
pub(super) const FLAG_TOP_FRAME: u64 = 1;
pub(super) const FLAG_SP_WRITE: u64 = 2;

/// The size of an `inlinedCall`, and the offsets of its fields.
#[derive(Clone, Copy)]
pub(super) struct CallLayout {
    pub size: usize,
    pub name: usize,
    pub parent_pc: usize,
}

impl GoVersion {
    pub fn of_magic(magic: u64) -> Option<Self> {
        match magic {
            0xffff_fffb => Some(Self::Go1_2),
            0xffff_fffa => Some(Self::Go1_16),
            0xffff_fff0 => Some(Self::Go1_18),
            0xffff_fff1 => Some(Self::Go1_20),
            _ => None,
        }
    }

    /// The offset in a record at which its lists of pcdata and funcdata start.
    pub fn record_lists(self) -> Option<usize> {
        match self {
            Self::Go1_2 => None,
            Self::Go1_16 | Self::Go1_18 => Some(36),
            Self::Go1_20 => Some(40),
        }
    }

    /// The offset of a record's flags. In Go 1.16 that byte is padding, and 0.
    pub fn record_flags(self) -> Option<usize> {
        Some(self.record_lists()? - 3)
    }

    pub fn record_funcdata_count(self) -> Option<usize> {
        Some(self.record_lists()? - 1)
    }

    /// `None` for the releases whose inline trees are not read.
    pub fn call_layout(self) -> Option<CallLayout> {
        match self {
            Self::Go1_2 | Self::Go1_16 => None,
            Self::Go1_18 => Some(CallLayout { size: 20, name: 12, parent_pc: 16 }),
            Self::Go1_20 => Some(CallLayout { size: 16, name: 4, parent_pc: 8 }),
        }
    }
}
