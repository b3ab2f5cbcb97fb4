//! Where a file was sought in vain, and why what lay there was not used.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::elf::ElfError;

/// A place that was tried in vain.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Attempt {
    pub place: SearchPlace,
    /// `None` if there was nothing at the place.
    pub refusal: Option<Refusal>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SearchPlace {
    File(PathBuf),
    Debuginfod,
    /// The copy of kallsyms that a trace holds.
    KallsymsInTrace,
    /// Any kallsyms file of the recorded boot, which alone places a kernel module's symbols.
    KallsymsOfBoot,
    /// The vDSO of the running kernel, and the copies that perf keeps.
    Vdso,
    /// The function table in a Go binary.
    GoTable,
    /// The inlined calls in that table.
    GoInlineTrees,
    /// The line records of the jitdump at this path.
    JitdumpLines(PathBuf),
}

/// Why a file was not used. Build IDs are hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Refusal {
    /// Holds the operating system's message.
    #[error("{0}")]
    Unreadable(String),
    #[error("not a readable ELF file")]
    NotElf,
    #[error("it is larger than the limit of {} MiB", limit >> 20)]
    TooLarge { limit: u64 },
    #[error("it is a debug file, without code")]
    NoCode,
    #[error("it has no debug information")]
    NoDebugInfo,
    #[error("the layout is unknown, and may be that of a newer release")]
    UnknownLayout,

    #[error("it is another build: its build ID is {found}, not {wanted}")]
    OtherBuildId { found: String, wanted: String },
    #[error("it is another build: it has no build ID, and {wanted} is wanted")]
    NoBuildId { wanted: String },
    #[error("its checksum is not the one in the binary's debug link")]
    OtherChecksum,
    #[error("it is another build: its code does not lie where the recorded mapping says")]
    OtherLayout,
    #[error("it is not the file that was mapped, and the trace has no build ID to check it by")]
    OtherInode,
    #[error("the trace is from another system, and the trace has no build ID to check it by")]
    OtherSystem,
    #[error("it was changed after the recording, and the trace has no build ID to check it by")]
    ChangedSinceRecording,

    #[error("{server}: {cause}")]
    ServerFailed { server: String, cause: String },
    #[error("{server} did not answer ({cause}), and was not asked again")]
    ServerDown { server: String, cause: String },
    #[error("{server}: what it sent is not an ELF file with that build ID")]
    ServerSentOtherFile { server: String },

    #[error("its build ID is not the recorded kernel's")]
    OtherKernelBuildId,
    #[error("this machine runs another kernel")]
    OtherKernelRunning,
    #[error("the trace is from another boot, and has no build ID to show that the kernel is the same")]
    OtherBoot,
    #[error(
        "the recorder could not see kernel addresses; record as root, or with the sysctl kernel.kptr_restrict at 0"
    )]
    NoAnchorRecorded,
    #[error("it has no symbol {symbol}, by which the trace places the kernel")]
    NoAnchorSymbol { symbol: String },
    #[error(
        "its addresses are hidden; run as root, or set the sysctls kernel.kptr_restrict to 0 and \
         kernel.perf_event_paranoid to 1"
    )]
    HiddenAddresses,
    #[error("it lists no symbols")]
    NoSymbols,

    #[error("NUL bytes have taken the place of some of its text")]
    NulBytes,
    #[error("it is too short for a jitdump")]
    ShortJitdump,
    #[error("it is not a jitdump")]
    NotJitdump,
}

impl Attempt {
    pub fn not_found(place: impl Into<SearchPlace>) -> Self {
        Self { place: place.into(), refusal: None }
    }

    pub fn refused(place: impl Into<SearchPlace>, refusal: Refusal) -> Self {
        Self { place: place.into(), refusal: Some(refusal) }
    }

    pub fn path(&self) -> Option<&Path> {
        match &self.place {
            SearchPlace::File(path) => Some(path),
            _ => None,
        }
    }

    /// Whether something was found and not used. A server that failed counts too.
    pub fn is_refused(&self) -> bool {
        self.refusal.is_some()
    }

    /// Whether another program's private data failed the checks of its layout.
    pub fn is_unknown_layout(&self) -> bool {
        self.refusal == Some(Refusal::UnknownLayout)
    }

    /// Whether what was found has the wrong build ID or checksum.
    pub fn is_other_build(&self) -> bool {
        matches!(
            self.refusal,
            Some(
                Refusal::OtherBuildId { .. }
                    | Refusal::NoBuildId { .. }
                    | Refusal::OtherChecksum
                    | Refusal::OtherKernelBuildId
                    | Refusal::ServerSentOtherFile { .. }
            )
        )
    }
}

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.refusal {
            Some(refusal) => write!(f, "{}: {refusal}", self.place),
            None => write!(f, "{}: not found", self.place),
        }
    }
}

impl From<&Path> for SearchPlace {
    fn from(path: &Path) -> Self {
        Self::File(path.to_owned())
    }
}

impl fmt::Display for SearchPlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Debuginfod => f.write_str("debuginfod"),
            Self::KallsymsInTrace => f.write_str("the trace's copy of kallsyms"),
            Self::KallsymsOfBoot => f.write_str("a kallsyms file of the recorded boot"),
            Self::Vdso => f.write_str("this kernel, and perf's build-ID cache"),
            Self::GoTable => f.write_str("Go's function table"),
            Self::GoInlineTrees => f.write_str("the inlined calls in Go's function table"),
            Self::JitdumpLines(path) => write!(f, "source lines of {}", path.display()),
        }
    }
}

impl From<std::io::Error> for Refusal {
    fn from(error: std::io::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}

impl From<ElfError> for Refusal {
    fn from(error: ElfError) -> Self {
        match error {
            ElfError::Io(error) => error.into(),
            ElfError::TooLarge => Self::TooLarge { limit: crate::decompress::MAX_BYTES },
            ElfError::Malformed(_) => Self::NotElf,
        }
    }
}
