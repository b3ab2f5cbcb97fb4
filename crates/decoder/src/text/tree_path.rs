//! The callers of the current row, in the formats that print a call tree one node a row.

use super::builder::{FrameRef, SampleBuilder};

pub const MISSING_CALLER: &str = "the row lies deeper than its caller allows";

/// The frames from the root to the current row.
#[derive(Debug, Default)]
pub struct TreePath(Vec<FrameRef>);

impl TreePath {
    /// Moves to a row, and returns its stack. A row whose parent is missing is rejected.
    pub fn enter(
        &mut self,
        depth: usize,
        frame: FrameRef,
        builder: &mut SampleBuilder,
    ) -> Option<&[FrameRef]> {
        if depth > self.0.len() {
            builder.reject(MISSING_CALLER);
            return None;
        }
        self.0.truncate(depth);
        self.0.push(frame);
        Some(&self.0)
    }

    /// Forgets the callers, so that rows are rejected until the next root.
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Rejects a row. The rows under it then have no parent, and are rejected too.
    pub fn reject(&mut self, depth: usize, cause: &'static str, builder: &mut SampleBuilder) {
        self.0.truncate(depth);
        builder.reject(cause);
    }
}
