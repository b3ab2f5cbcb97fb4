//! What `annotate` gives.

use serde::{Serialize, Serializer};
use stackmill_model::FrameName;

use crate::amount::Amount;

/// Functions with their lines and instructions. It displays as text of 80 columns, or of the width in `{annotation:120}`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Annotation {
    /// The event that is weighed.
    pub event: String,
    /// `nanoseconds`, `bytes`, `samples` or `events`.
    pub unit: String,
    /// The weight of all stacks.
    pub total: Amount,
    /// The functions that match, the heaviest first.
    pub functions: Vec<AnnotatedFunction>,
    /// The files that were read for their text.
    pub sources: Vec<String>,
    #[serde(skip)]
    pub(super) omitted: usize,
}

/// One function, with all of its copies.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct AnnotatedFunction {
    /// The function's whole name.
    pub name: String,
    /// The file name of its program or library.
    pub module: Option<String>,
    /// The weight of the stacks that end in it.
    #[serde(rename = "self")]
    pub own: Amount,
    /// The weight of the stacks that hold it.
    pub total: Amount,
    /// The lines that have weight, and the lines around them.
    pub lines: Vec<AnnotatedLine>,
    /// Empty unless they were asked for, or there is no source.
    pub instructions: Vec<AnnotatedInstruction>,
    #[serde(skip)]
    pub(super) frame: FrameName,
}

/// One line of source.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct AnnotatedLine {
    /// The file's path, as it was recorded.
    pub file: String,
    /// The line's number; 0 for code that the compiler gave no line.
    pub line: u32,
    /// `None` if the file was not found.
    pub text: Option<String>,
    /// The weight of the stacks that end here. That of inlined calls is not in it.
    #[serde(rename = "self")]
    pub own: Amount,
    /// The weight of the stacks that end here or in a call from here.
    pub total: Amount,
    /// The functions that were inlined into it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inlined: Vec<InlinedCall>,
}

/// A function that was inlined into a line.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct InlinedCall {
    /// The inlined function's short name.
    pub name: String,
    /// The lines that have weight under this call.
    pub lines: Vec<AnnotatedLine>,
}

/// One machine instruction.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct AnnotatedInstruction {
    /// As `nm` and `objdump` show it. It is serialised as text, such as `0x1139`.
    #[serde(serialize_with = "as_hexadecimal")]
    pub address: u64,
    /// The mnemonic and the operands.
    pub text: String,
    /// The weight of the stacks that end at it.
    #[serde(rename = "self")]
    pub own: Amount,
    /// The instruction's weight, together with that of the calls that it makes.
    pub total: Amount,
    /// Where it jumps or calls to.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "as_optional_hexadecimal")]
    pub target: Option<u64>,
    /// The file of the innermost function that it belongs to.
    pub file: Option<String>,
    /// The instruction's line in that file.
    pub line: u32,
}

fn as_hexadecimal<S: Serializer>(address: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{address:#x}"))
}

fn as_optional_hexadecimal<S: Serializer>(address: &Option<u64>, serializer: S) -> Result<S::Ok, S::Error> {
    as_hexadecimal(&address.unwrap_or(0), serializer)
}
