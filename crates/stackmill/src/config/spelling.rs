//! Options as JSON, under their names on the command line. Checkpoints store this form.
//!
//! The public types do not derive it, since their fields would then be a file format that we had to keep.
//! Each pattern here is exhaustive, so that a new option cannot be forgotten.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Filters, Names, Shape};

impl Filters {
    pub(crate) fn to_json(&self) -> Value {
        let Self { time, time_abs, pid, tid, cpu, comm, event } = self;
        json!({
            "time": time,
            "time-abs": time_abs,
            "pid": pid,
            "tid": tid,
            "cpu": cpu,
            "comm": comm,
            "event": event,
        })
    }
}

impl Shape {
    pub(crate) fn to_json(&self) -> Value {
        let Self { by, weight, off_cpu, annotate, focus, ignore, hide, root_at, collapse_recursion, reverse } =
            self;
        json!({
            "by": by,
            "weight": weight,
            "off-cpu": off_cpu,
            "annotate": annotate,
            "focus": focus,
            "ignore": ignore,
            "hide": hide,
            "root-at": root_at,
            "collapse-recursion": collapse_recursion,
            "reverse": reverse,
        })
    }
}

impl Names {
    pub(crate) fn to_json(&self) -> Value {
        let Self { no_inline, no_demangle, lines, addrs, debug_dir, sysroot, kallsyms, vmlinux } = self;
        let text = |path: &PathBuf| path.to_string_lossy().into_owned();
        json!({
            "no-inline": no_inline,
            "no-demangle": no_demangle,
            "lines": lines,
            "addrs": addrs,
            "debug-dir": Vec::from_iter(debug_dir.iter().map(text)),
            "sysroot": sysroot.as_ref().map(text),
            "kallsyms": kallsyms.as_ref().map(text),
            "vmlinux": vmlinux.as_ref().map(text),
        })
    }
}
