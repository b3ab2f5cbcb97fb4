//! The labels that decoders give.

use stackmill_model::{Label, LabelKey, LabelSet, LabelValue, StackEnd};

/// A thread's own state in a dump.
pub(crate) const STATE: &[u8] = b"state";
/// The type of a logged error.
pub(crate) const EXCEPTION: &[u8] = b"exception";
/// The type of its root cause.
pub(crate) const CAUSE: &[u8] = b"cause";
pub(crate) const HOST: &[u8] = b"host";
pub(crate) const SERVICE: &[u8] = b"service";
pub(crate) const CONTAINER: &[u8] = b"container";
pub(crate) const POD: &[u8] = b"pod";

/// The labels of a trace whose header names its host.
pub(crate) fn of_host(name: &[u8]) -> LabelSet {
    if name.is_empty() {
        return LabelSet::default();
    }
    LabelSet::from_iter([(LabelKey::named(HOST), LabelValue::Text(name.into()))])
}

/// The label `stack`, for the formats that show whether their recorder cut a stack.
pub(crate) fn stack_label(is_truncated: bool) -> Label<'static> {
    let end = if is_truncated { StackEnd::Truncated } else { StackEnd::Complete };
    Label { key: b"stack", value: LabelValue::Text(end.name().as_bytes()) }
}
