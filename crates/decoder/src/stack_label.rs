//! The label `stack`, for the formats that show whether their recorder cut a stack.

use stackmill_model::{Label, LabelValue, StackEnd};

pub(crate) fn stack_label(is_truncated: bool) -> Label<'static> {
    let end = if is_truncated { StackEnd::Truncated } else { StackEnd::Complete };
    Label { key: b"stack", value: LabelValue::Text(end.name().as_bytes()) }
}
