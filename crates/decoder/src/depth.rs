//! The limit on a stack's depth. A frame takes a byte or two of input, and a hundred of memory.

/// No program's stack is deeper.
pub const MAX_FRAMES: usize = 1 << 20;
pub const TOO_DEEP: &str = "the stack is deeper than the limit of 1,048,576 frames";
