//! The same samples fold alike in every container, byte order and version.

use stackmill_testkit::packing::{gzip, zstd};
use stackmill_testkit::perf_data::workload::Workload;
use stackmill_testkit::perf_data::*;
use stackmill_testkit::{Folder, stackmill};

use crate::running::{column, fold, folded, on_file};

#[test]
fn files_and_pipes_are_read_from_a_path_and_from_standard_input_in_odd_pieces() {
    let workload = Workload::new(300);
    let writer = workload.recorded();
    for bytes in [writer.file(), writer.pipe(), writer.compressed(COMPRESSED2, 999).pipe()] {
        assert_eq!(fold("", &bytes).stacks(), workload.stacks());
        for piece in [1, 13, 4099] {
            let outcome = stackmill("fold --addrs -").input(&*bytes).in_pieces_of(piece).ok();
            assert_eq!(outcome.stacks(), workload.stacks(), "pieces of {piece}");
        }
    }
}

#[test]
fn compressed_records_may_straddle_payloads() {
    let workload = Workload::new(300);
    for kind in [COMPRESSED, COMPRESSED2] {
        for stride in [5, 101, 50_000] {
            let file = workload.recorded().compressed(kind, stride).file();
            assert_eq!(fold("", &file).stacks(), workload.stacks(), "type {kind}, stride {stride}");
            assert_eq!(column(&fold("--format jsonl", &file), "time_ns"), workload.times());
        }
    }
}

#[test]
fn one_payload_may_unpack_to_megabytes() {
    let mut writer = Writer::of_app(&[CYCLES.with(RAW)]);
    for time in 1..=100 {
        writer.sample(Sample { raw: vec![0; 60_000], ..at(time, &[0x1001]) });
    }
    assert_eq!(folded("", &writer.compressed(COMPRESSED, usize::MAX).file()), ["app;app+0x1 100"]);
}

#[test]
fn the_files_of_a_folder_are_merged_by_time() {
    let workload = Workload::new(5000);
    for parts in [workload.parts(), workload.parts().map(|part| part.compressed(COMPRESSED2, 7001))] {
        let folder = Folder::empty();
        // A CPU that ran nothing leaves an empty file.
        let parts = [&parts[..], &[Writer::new(&[CYCLES])]].concat();
        Workload::preamble(X86_64, CYCLES).folder(&parts, folder.root());
        assert_eq!(stackmill("fold --addrs").arg(folder.root()).ok().stacks(), workload.stacks());
        let lines = stackmill("fold --format jsonl").arg(folder.root()).ok();
        assert_eq!(column(&lines, "time_ns"), workload.times());
    }
}

#[test]
fn the_files_of_hundreds_of_cpus_are_merged_by_time() {
    // Together they hold more than the decoder sorts at once.
    let (workload, folder) = (Workload::new(7200), Folder::empty());
    let mut parts = vec![Writer::new(&[CYCLES.with(RAW)]); 400];
    for (index, sample) in workload.samples.iter().enumerate() {
        parts[index % 400].sample(Sample { raw: vec![0; 8000], ..sample.clone() });
    }
    Workload::preamble(X86_64, CYCLES.with(RAW)).folder(&parts, folder.root());
    let lines = stackmill("fold --format jsonl").arg(folder.root()).ok();
    assert!(column(&lines, "time_ns") == workload.times(), "{}", lines.stderr);
}

#[test]
fn a_folder_that_lacks_a_file_gives_the_rest() {
    let (workload, folder) = (Workload::new(100), Folder::empty());
    Workload::preamble(X86_64, CYCLES).folder(&workload.parts(), folder.root());
    std::fs::remove_file(folder.path("data.0")).unwrap();
    let outcome = stackmill("fold --addrs").arg(folder.root()).exits(3).says("data.0 is missing");
    assert_eq!(outcome.stacks(), workload.stacks_where(|sample| sample.cpu == 1));
    stackmill("fold").arg(folder.path("data")).exits(1).says("name the folder");
}

#[test]
fn whole_files_may_be_packed_with_gzip_or_zstd() {
    let workload = Workload::new(300);
    // Only the sections after the samples hold this name.
    let writer = workload.recorded_as(X86_64, Event { name: "ticks", ..CYCLES });
    for plain in [writer.file(), writer.pipe()] {
        for packed in [gzip(&plain), zstd(&plain)] {
            assert_eq!(fold("--event ticks", &packed).stacks(), workload.stacks());
            let piped = stackmill("fold --addrs --event ticks -").input(packed).in_pieces_of(3).ok();
            assert_eq!(piped.stacks(), workload.stacks());
        }
    }
}

#[test]
fn a_packed_file_that_is_cut_off_gives_what_came_before() {
    let writer = Workload::new(3000).recorded();
    for packed in [gzip(&writer.file()), gzip(&writer.pipe())] {
        let kept = on_file("fold --format jsonl", &packed[..packed.len() / 2], 3).json_lines().len();
        assert!((1000..2000).contains(&kept), "{kept}");
    }
}

#[test]
fn either_byte_order_and_word_size_is_read() {
    let workload = Workload::new(300);
    for platform in [I686, S390X, PPC] {
        let writer = workload.recorded_as(platform, Event { name: "ticks", ..CYCLES });
        for bytes in [writer.file(), writer.pipe(), writer.compressed(COMPRESSED2, 999).file()] {
            assert_eq!(fold("--event ticks", &bytes).stacks(), workload.stacks(), "{platform:?}");
            assert_eq!(column(&fold("--format jsonl", &bytes), "time_ns"), workload.times());
        }
    }
}

#[test]
fn attrs_of_any_age_are_read() {
    let workload = Workload::new(100);
    for attr_size in [64, 72, 80, 96, 128, 144, 176, 512] {
        let writer = workload.recorded_as(Platform { attr_size, ..X86_64 }, CYCLES);
        for bytes in [writer.file(), writer.pipe()] {
            assert_eq!(fold("", &bytes).stacks(), workload.stacks(), "{attr_size} bytes");
        }
    }
}

#[test]
fn unknown_records_and_features_are_skipped_and_counted() {
    let mut writer = Writer::of_app(&[CYCLES]);
    writer.features.insert(200, b"from the future".to_vec());
    for (time, kind, len) in [(1, 40, 16), (2, 99, 0), (3, 40_000, 5)] {
        writer.record(kind, 0, writer.buffer().raw(vec![9; len])).sample(at(time, &[0x1001]));
    }
    for bytes in [writer.file(), writer.pipe(), writer.compressed(COMPRESSED, 50).file()] {
        let outcome =
            fold("", &bytes).says("3 records of unknown type").says("1 feature section of unknown type");
        assert_eq!(outcome.text(), "app;app+0x1 3\n");
    }
}

#[test]
fn hardware_trace_is_stepped_over_even_where_it_looks_like_samples() {
    let mut writer = Writer::of_app(&[CYCLES]);
    let decoy = writer.sample(at(1, &[0x1001])).records.last().unwrap().repeat(3);
    writer.record(71, 0, writer.buffer().words(&[decoy.len() as u64, 0, 0, 0, 0])).payload(&decoy);
    writer.sample(at(2, &[0x1002]));
    for outcome in
        [fold("", &writer.file()), stackmill("fold --addrs -").input(writer.pipe()).in_pieces_of(7).ok()]
    {
        let outcome = outcome.says(&format!("{} bytes of hardware trace", decoy.len()));
        assert_eq!(outcome.text(), "app;app+0x1 1\napp;app+0x2 1\n");
    }
}

#[test]
fn messages_of_perf_in_a_captured_pipe_cost_no_samples() {
    let workload = Workload::new(100);
    let mut writer = workload.recorded();
    writer.payload(b"[ perf record: Woken up 1 times to write data ]\n");
    assert_eq!(fold("", &writer.pipe()).says("perf's own messages").stacks(), workload.stacks());
}
