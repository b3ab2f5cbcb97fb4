//! Parquet as the file that keeps everything.

use bstr::ByteSlice;
use stackmill_testkit::packing::gzip;
use stackmill_testkit::{Folder, stackmill};

use crate::checks::stacks_of;

#[test]
fn it_needs_no_binary_to_give_the_same_pprof_and_the_same_parquet() {
    let folder = Folder::demo();
    folder.stackmill("fold --by file -o demo.parquet -o direct.pb.gz").ok();
    let parts = ["--lines --annotate --time 0.1..0.3", "--no-inline --by host,stack,file"];
    let expected = parts.map(|options| stacks_of(&folder, &format!("perf.data {options}")));
    std::fs::remove_file(folder.path("demo")).unwrap();

    assert_eq!(parts.map(|options| stacks_of(&folder, &format!("demo.parquet {options}"))), expected);
    let again = folder.stackmill("fold demo.parquet --by file -o again.parquet -o again.pb.gz").ok();
    again.says("dates are estimated");
    assert!(folder.read("again.parquet") == folder.read("demo.parquet"));
    assert!(folder.read("again.pb.gz") == folder.read("direct.pb.gz"));
    assert_eq!(
        stackmill("fold - --no-inline --by host,stack,file")
            .input(gzip(&folder.read("demo.parquet")))
            .ok()
            .stacks(),
        expected[1]
    );
}

#[test]
fn warnings_are_stored_by_fold_and_by_batch_and_damage_comes_back_as_one() {
    let folder = Folder::empty().with("in/log", "a 1\nb 2\nc 3\nd 4\ne x\n");
    for command in ["fold in/log", "batch in"] {
        folder.stackmill(&format!("{command} --input-format folded -o out.parquet")).exits(3);
        folder.stackmill("fold out.parquet").ok().says("when this profile was made: ").says("line 5");
    }
}

#[test]
fn a_cut_leaves_the_whole_row_groups() {
    // A row group ends at 2^22 frames, which 4,096 of these rows have.
    let line = |row: u32| format!("{}f{} 1\n", "a;".repeat(1023), row % 3);
    let folder = Folder::empty().with("log", String::from_iter((0..4500).map(line)));
    folder.stackmill("fold log -o out.parquet").ok();
    let bytes = folder.read("out.parquet");
    let footer = u32::from_le_bytes(bytes[bytes.len() - 8..][..4].try_into().unwrap()) as usize;
    let rows = |len: usize| {
        stackmill("fold -").input(&bytes[..len]).exits(3).says("cut off").stacks().values().sum::<u64>()
    };
    assert_eq!(rows(bytes.len() - footer / 2), 4500);
    let second_group = bytes.rfind_iter(b"\x28\xb5\x2f\xfd").nth(10).unwrap();
    assert_eq!(rows(second_group), 4096);
    stackmill("fold -").input(&bytes[..100]).exits(1).says("cut off");
}

#[test]
fn a_newer_version_and_other_tables_are_refused() {
    let folder = Folder::empty().with("log", "a 1\n");
    folder.stackmill("fold log -o out.parquet").ok();
    let bytes = folder.read("out.parquet");
    let newer = bytes.replace(b"stackmill.version\x18\x012", b"stackmill.version\x18\x013");
    stackmill("fold -").input(newer).exits(1).says("version 3, which needs a newer stackmill");

    folder.write("in/other.parquet", bytes.replace("weight", "height"));
    folder.stackmill("fold in/other.parquet").exits(1).says("without the columns `stack` and `weight`");
    folder.write("in/ours.parquet", bytes);
    assert_eq!(folder.stackmill("batch in -o -").ok().text(), "a 1\n");
}
