//! Names for the kernel, its modules and BPF programs.

use std::fs;

use stackmill_testkit::http::{Reply, Server};
use stackmill_testkit::packing::{gzip, zstd};
use stackmill_testkit::{Folder, testdata};

use crate::made_up::{KERNEL, Trace};

const LINKED_AT: u64 = 0xffff_ffff_8100_0000;
const MOVED_TO: u64 = 0xffff_ffff_9a20_0000;
const MODULE: u64 = 0xffff_ffff_c040_0000;
const MODULE_PATH: &str = "/lib/modules/0.0.1-made-up/kernel/block.ko.xz";
/// The bytes of the build IDs that the stand-ins are linked with.
const VMLINUX_ID: u8 = 0x11;
const MODULE_ID: u8 = 0x22;
const NAMELESS: &str = "[kernel.kallsyms]";

fn kallsyms(text: u64) -> String {
    let symbols = [(0, "T _text"), (0x100, "T vfs_read"), (0x200, "t copy_page"), (0x300, "T _etext")];
    let lines = symbols.map(|(offset, symbol)| format!("{:016x} {symbol}\n", text + offset));
    lines.concat() + &format!("{MODULE:016x} t submit\t[block]\n")
}

fn with_kernel_at(text: u64, id: Option<u8>) -> Trace {
    let mut trace = Trace::new();
    trace.map(KERNEL, [text, 0x100_0000, text], "[kernel.kallsyms]_text", id);
    trace
}

/// Samples each byte of a stand-in's code, and returns llvm-symbolizer's names for them.
fn sample_every_byte(trace: &mut Trace, start: u64) -> Vec<String> {
    let expected = fs::read_to_string(testdata("names/kernel/expected.txt")).unwrap();
    let rows = expected.lines().map(|line| line.split_once(' ').unwrap());
    let chains = rows.map(|(offset, chain)| {
        trace.sample(KERNEL, &[start + offset.parse::<u64>().unwrap()]);
        chain.to_owned()
    });
    chains.collect()
}

fn copy_beside(trace: &Trace, fixture: &str, name: &str) {
    trace.beside(name, fs::read(testdata("names/kernel").join(fixture)).unwrap());
}

#[test]
fn kallsyms_past_the_limit_costs_only_its_names() {
    let mut trace = with_kernel_at(LINKED_AT, None);
    trace.sample(KERNEL, &[LINKED_AT + 0x200]);
    let symbols = trace.beside("huge-symbols", kallsyms(LINKED_AT));
    fs::File::options().write(true).open(&symbols).unwrap().set_len(3 << 30).unwrap();
    let outcome = trace.fold(&format!("--kallsyms {}", symbols.display()));
    assert_eq!(outcome.says("limit of 256 MiB").text(), format!("{NAMELESS} 1\n"));
}

#[test]
fn kallsyms_with_a_run_of_nuls_gives_no_name_rather_than_a_neighbour() {
    let mut trace = with_kernel_at(LINKED_AT, None);
    trace.sample(KERNEL, &[LINKED_AT + 0x200]);
    let mut text = kallsyms(LINKED_AT).into_bytes();
    text[30..50].fill(0);
    let symbols = trace.beside("wiped-symbols", text);
    let outcome = trace.fold(&format!("--kallsyms {}", symbols.display()));
    assert_eq!(outcome.says("NUL bytes").text(), format!("{NAMELESS} 1\n"));
}

#[test]
fn kallsyms_of_another_boot_is_shifted() {
    let mut trace = with_kernel_at(MOVED_TO, None);
    // The return address is the first byte after `vfs_read`.
    trace.sample(KERNEL, &[MOVED_TO + 0x200, MOVED_TO + 0x200]);
    trace.beside("symbols", kallsyms(LINKED_AT));
    assert_eq!(trace.fold("--kallsyms symbols --annotate").text(), "vfs_read_[k];copy_page_[k] 1\n");
    assert_eq!(trace.status("--kallsyms symbols"), "kallsyms");
}

#[test]
fn modules_are_named_only_by_kallsyms_of_the_same_boot() {
    let mut trace = with_kernel_at(MOVED_TO, None);
    trace.map(KERNEL, [MODULE, 0x1000, 0], MODULE_PATH, None);
    trace.sample(KERNEL, &[MODULE + 8, MOVED_TO + 0x110]);
    trace.beside("same", kallsyms(MOVED_TO));
    trace.beside("other", kallsyms(LINKED_AT));
    assert_eq!(trace.stacks("--kallsyms same"), ["vfs_read;submit"]);
    assert_eq!(trace.stacks("--kallsyms other"), ["vfs_read;[block.ko.xz]"]);
}

#[test]
fn kallsyms_is_found_in_the_build_id_cache() {
    let mut trace = with_kernel_at(MOVED_TO, Some(VMLINUX_ID));
    trace.sample(KERNEL, &[MOVED_TO + 0x110]);
    trace.beside(&format!(".debug/.build-id/11/{}/kallsyms", "11".repeat(19)), kallsyms(LINKED_AT));
    assert_eq!(trace.stacks(""), ["vfs_read"]);
    assert!(!trace.fold("").stderr.contains("did not use"));
}

#[test]
fn bpf_programs_are_named_while_they_are_loaded() {
    let mut trace = with_kernel_at(MOVED_TO, None);
    for name in ["bpf_prog_0123_filter", "bpf_prog_4567_count"] {
        trace.bpf_program(MODULE, 0x80, name, false);
        trace.sample(KERNEL, &[MODULE + 8]);
        trace.bpf_program(MODULE, 0x80, name, true);
    }
    trace.sample(KERNEL, &[MODULE + 8]);
    assert_eq!(trace.stacks(""), ["bpf_prog_0123_filter", "bpf_prog_4567_count", NAMELESS]);
}

#[test]
fn hidden_addresses_get_advice() {
    let mut trace = with_kernel_at(MOVED_TO, None);
    trace.sample(KERNEL, &[MOVED_TO + 0x110]);
    trace.beside("symbols", "0000000000000000 T _text\n0000000000000000 T vfs_read\n");
    assert_eq!(trace.fold("--kallsyms symbols").says("kptr_restrict").text(), format!("{NAMELESS} 1\n"));
}

#[test]
fn the_running_kernel_never_names_another() {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    // Another release, and another build of this one.
    for (mut trace, id) in [(Trace::new(), None), (Trace::on(release.trim(), true), Some(VMLINUX_ID))] {
        trace.map(KERNEL, [LINKED_AT, 0x100_0000, LINKED_AT], "[kernel.kallsyms]_text", id);
        trace.sample(KERNEL, &[LINKED_AT + 0x10_0000]);
        assert_eq!(
            trace.fold("").says("another kernel").says("--kallsyms").text(),
            format!("{NAMELESS} 1\n")
        );
    }
}

#[test]
fn vmlinux_gives_inlined_frames_under_kaslr() {
    let mut trace = with_kernel_at(MOVED_TO, Some(VMLINUX_ID));
    let expected = sample_every_byte(&mut trace, MOVED_TO);
    assert!(expected.iter().any(|chain| chain == "write_block;spin_lock;atomic_add"));
    copy_beside(&trace, "vmlinux", "image");
    assert_eq!(trace.stacks("--vmlinux image"), expected);
    copy_beside(&trace, "vmlinux", "vmlinux");
    assert_eq!(trace.stacks(""), expected);
}

#[test]
fn vmlinux_of_another_build_is_refused() {
    let mut trace = with_kernel_at(MOVED_TO, Some(0x77));
    trace.sample(KERNEL, &[MOVED_TO + 4]);
    copy_beside(&trace, "vmlinux", "image");
    assert_eq!(trace.fold("--vmlinux image").says("build ID").text(), format!("{NAMELESS} 1\n"));
}

#[test]
fn vmlinux_that_cannot_be_placed_says_so() {
    let mut trace = Trace::new();
    trace.map(KERNEL, [MOVED_TO, 0x100_0000, MOVED_TO], "[kernel.kallsyms]_stext", Some(VMLINUX_ID));
    trace.sample(KERNEL, &[MOVED_TO + 4]);
    copy_beside(&trace, "vmlinux", "image");
    assert_eq!(trace.fold("--vmlinux image").says("no symbol _stext").text(), format!("{NAMELESS} 1\n"));
}

#[test]
fn kallsyms_that_cannot_be_placed_gives_no_names() {
    let mut trace = with_kernel_at(LINKED_AT + 0x100, None);
    trace.sample(KERNEL, &[LINKED_AT + 0x210]);
    trace.beside("symbols", kallsyms(LINKED_AT).replace("T _text", "T startup"));
    assert_eq!(trace.fold("--kallsyms symbols").says("no symbol _text").text(), format!("{NAMELESS} 1\n"));
}

#[test]
fn a_module_file_gives_inlined_frames() {
    let mut trace = with_kernel_at(MOVED_TO, None);
    trace.map(KERNEL, [MODULE, 0x1000, 0], MODULE_PATH, Some(MODULE_ID));
    let expected = sample_every_byte(&mut trace, MODULE);
    copy_beside(&trace, "block.ko", "block.ko");
    assert_eq!(trace.stacks(""), expected);
}

/// The module in each compression that the kernel's build offers, by its file's name.
fn compressed_modules() -> [(&'static str, Vec<u8>); 3] {
    let plain = fs::read(testdata("names/kernel/block.ko")).unwrap();
    let xz = fs::read(testdata("names/kernel/block.ko.xz")).unwrap();
    [("block.ko.xz", xz), ("block.ko.zst", zstd(&plain)), ("block.ko.gz", gzip(&plain))]
}

/// A sample at each byte of the module, and the expected stacks.
fn in_module_at(path: &str) -> (Trace, Vec<String>) {
    let mut trace = with_kernel_at(MOVED_TO, None);
    trace.map(KERNEL, [MODULE, 0x1000, 0], path, Some(MODULE_ID));
    let expected = sample_every_byte(&mut trace, MODULE);
    (trace, expected)
}

#[test]
fn a_compressed_module_is_found_wherever_a_plain_one_is() {
    let in_cache = format!(".debug/.build-id/22/{}/elf", "22".repeat(19));
    for (name, content) in compressed_modules() {
        let recorded = format!("/home/j.kovacs/{name}");
        for (path, place) in
            [(&*recorded, &*format!("root{recorded}")), (&recorded, &in_cache), ("[block]", name)]
        {
            let (trace, expected) = in_module_at(path);
            trace.beside("root/empty", "");
            trace.beside(place, &content);
            assert_eq!(trace.stacks("--sysroot root"), expected, "{place}");
        }
    }
}

#[test]
fn a_compressed_module_is_listed_and_probed_like_a_plain_one() {
    let plain = Folder::empty().with_fixture("block.ko", "names/kernel/block.ko");
    for (name, content) in compressed_modules() {
        let folder = Folder::empty().with(name, content);
        for words in ["functions FILE", "probe FILE spin_lock"] {
            let expected = plain.stackmill(&words.replace("FILE", "block.ko")).ok().text();
            assert_eq!(folder.stackmill(&words.replace("FILE", name)).ok().text(), expected);
        }
    }
}

#[test]
fn a_compressed_module_that_is_cut_off_says_so() {
    for (name, content) in compressed_modules() {
        let (trace, _) = in_module_at(MODULE_PATH);
        trace.beside(name, &content[..content.len() - 100]);
        trace.fold("").says(&format!("{name}: it cannot be decompressed"));
    }
}

#[test]
fn debuginfod_is_asked_for_a_module() {
    let (trace, expected) = in_module_at(MODULE_PATH);
    let target = format!("/buildid/{}/debuginfo", "22".repeat(20));
    let server = Server::http(move |request| {
        if request.target != target {
            return Reply::Status(404);
        }
        Reply::Body(fs::read(testdata("names/kernel/block.ko")).unwrap())
    });
    let fold = trace.run("fold --by none").env("DEBUGINFOD_URLS", server.url());
    let stacks = fold.env("DEBUGINFOD_CACHE_PATH", trace.folder.path("cache")).ok().stacks();
    assert!(expected.iter().all(|stack| stacks.contains_key(stack)), "{stacks:?}");
}

#[test]
fn labels_in_kallsyms_are_no_functions() {
    let mut trace = with_kernel_at(LINKED_AT, None);
    let mut symbols = kallsyms(LINKED_AT);
    for (offset, label) in [(0x100, "$x"), (0x110, "$d.3"), (0x120, ".L12"), (0x130, "L0\x01")] {
        symbols += &format!("{:016x} t {label}\n", LINKED_AT + offset);
        trace.sample(KERNEL, &[LINKED_AT + offset + 4]);
    }
    trace.beside("symbols", symbols);
    assert_eq!(trace.stacks("--kallsyms symbols"), ["vfs_read"; 4]);
}

#[test]
fn the_kallsyms_that_perf_copies_beside_kcore_names_its_own_boot() {
    for (text, expected) in
        [(MOVED_TO, "vfs_read;submit 1\n"), (LINKED_AT, "[kernel.kallsyms];[block.ko.xz] 1\n")]
    {
        let mut trace = with_kernel_at(MOVED_TO, None);
        trace.map(KERNEL, [MODULE, 0x1000, 0], MODULE_PATH, None);
        trace.sample(KERNEL, &[MODULE + 8, MOVED_TO + 0x110]);
        let folder = Folder::empty()
            .with("perf.data/data", trace.take_bytes())
            .with("perf.data/kcore_dir/kallsyms", kallsyms(text));
        for words in ["fold perf.data", "fold perf.data/data", "batch perf.data/data"] {
            assert_eq!(folder.stackmill(words).arg("--by=none").ok().text(), expected, "{words}");
        }
    }
}
