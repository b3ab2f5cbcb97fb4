//! Archives that are damaged, odd or out of bounds.

use std::os::unix::fs::symlink;

use stackmill_testkit::packing::{gzip, tar, tar_member, zip, zstd};
use stackmill_testkit::perf_data::workload::Workload;
use stackmill_testkit::{Folder, Random, add_stacks, files_under, testdata};
use tar::EntryType;

use crate::manifest::{Batch, Files, file};

type Pack = fn(&[(String, Vec<u8>)]) -> Vec<u8>;
const KINDS: [Pack; 2] = [tar, zip];

#[test]
fn one_bad_member_never_stops_the_rest() {
    let (workload, other) = (Workload::new(200), Workload::new(3));
    let recording = workload.recorded();
    let cut = &recording.file()[..recording.offset_of(100) + 9];
    let members = [
        file("cut", cut),
        file("header", &cut[..50]),
        file("heavy", "app 1 1.0: 18446744073709551615 cycles:\n\t10 main (/a)\n\n"),
        file("empty", ""),
        file("picture", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"),
        file("whole", other.recorded().file()),
    ];
    for (pack, options) in KINDS.into_iter().zip(["", "--state state"]) {
        let folder = Folder::of(&[file("a", pack(&members)), file("cut", cut)]);
        let mut expected = folder.stackmill("fold --addrs cut").exits(3).stacks();
        add_stacks(&mut expected, other.stacks());
        let outcome = folder.batch(&format!("a missing --addrs {options}")).exits(3);
        assert_eq!(outcome.says("a/header: ").says("2^63").says("missing: No such file").stacks(), expected);
        assert_eq!(
            folder.column("status"),
            ["partial", "failed", "failed", "skipped", "skipped", "ok", "failed"]
        );
        assert_eq!(folder.paths_where("error", ()), ["a/whole"]);
        assert_eq!(folder.paths_where("samples", 3), ["a/whole"]);
    }
}

#[test]
fn a_cut_archive_keeps_the_members_before_the_cut() {
    let members =
        Files::from_iter((0..8).map(|number| file(&number.to_string(), format!("main;f{number} 1\n"))));
    let mut random = Random::new(3);
    for (pack, end_mark) in KINDS.into_iter().zip([1024, 22 + 47 * 8]) {
        let (whole, first_five) = (pack(&members), pack(&members[..5]));
        let boundary =
            if end_mark == 1024 { first_five.len() - 1024 } else { first_five.len() - 22 - 47 * 5 };
        let later = (0..8).map(|_| boundary + random.index(whole.len() - end_mark - boundary));
        for cut in later.chain([boundary]) {
            let folder = Folder::of(&[file("a", &whole[..cut])]);
            let text = folder.batch("a").exits(3).says("cannot be read to its end").text();
            assert!(
                text.starts_with("main;f0 1\nmain;f1 1\nmain;f2 1\nmain;f3 1\nmain;f4 1\n"),
                "{cut}: {text}"
            );
            assert_eq!(folder.paths_where("status", "partial")[0], "a");
        }
    }
    let compressed = gzip(&tar(&members));
    Folder::of(&[file("a", &compressed[..compressed.len() - 4])]).batch("a").exits(3).says("8 ok, 1 partial");
}

#[test]
fn sparse_members_have_their_own_name_and_content() {
    for kind in ["gnu", "0.0", "0.1", "1.0", "bsdtar"] {
        let archive = std::fs::read(testdata(&format!("archives/sparse-{kind}.tar.gz"))).unwrap();
        let folder = Folder::of(&[file("a", archive)]);
        // The hole in the middle of the log is damage.
        let outcome = folder.batch("a").exits(3).says("line 1025: NUL bytes");
        assert_eq!(outcome.text(), "main;a 1024\nmain;b 1024\nmain;c 1\n", "{kind}");
        assert_eq!(folder.column("path"), ["a/sparse.folded", "a/plain.folded"], "{kind}");
    }
}

#[test]
fn a_bad_sparse_map_costs_only_its_member() {
    for map in ["0,4,2,4", "0,9", "0,4,8", "0,x", "18446744073709551615,8"] {
        let attribute = |text: String| format!("{} {text}\n", text.len() + 4);
        let attributes =
            attribute("GNU.sparse.size=20".to_owned()) + &attribute(format!("GNU.sparse.map={map}"));
        let archive = [
            tar_member(b"header", EntryType::XHeader, attributes.as_bytes()),
            tar(&[file("sparse", "a;b 1\n\n\n"), file("plain", "a;c 1\n")]),
        ];
        let folder = Folder::of(&[file("a", archive.concat())]);
        assert_eq!(folder.batch("a").exits(3).says("sparse map").text(), "a;c 1\n", "{map}");
    }
}

#[test]
fn members_that_nuls_have_wiped_are_reported_and_the_rest_are_read() {
    let members =
        Files::from_iter((0..8).map(|number| file(&number.to_string(), format!("a;f{number} 1\n"))));
    // Each member takes two blocks.
    for wiped in [0..1, 0..3, 2..5, 1..4, 5..8] {
        let mut archive = tar(&members);
        archive[1024 * wiped.start..1024 * wiped.end].fill(0);
        let expected: String = (0..8)
            .filter(|number| !wiped.contains(number))
            .map(|number| format!("a;f{number} 1\n"))
            .collect();
        let outcome = Folder::of(&[file("a", archive)]).batch("a").exits(3);
        assert_eq!(outcome.says(&format!("NUL bytes at byte {}", 1024 * wiped.start)).text(), expected);
    }
}

#[test]
fn the_padding_of_an_archive_is_no_damage() {
    for (record, copies) in [(512, 3), (10_240, 3), (5120, 1), (1 << 16, 1), (126 * 512, 1)] {
        let mut archive = tar(&[file("log", "a;b 1\n")]);
        archive.resize(archive.len().next_multiple_of(record), 0);
        assert_eq!(
            Folder::of(&[file("a", archive.repeat(copies))]).batch("a").ok().text(),
            format!("a;b {copies}\n")
        );
    }
}

#[test]
fn names_stay_inside_the_folder_and_do_not_collide() {
    for pack in KINDS {
        let folder = Folder::of(&[file("kept", "precious")]);
        let (absolute, long) = (folder.path("kept").display().to_string(), "é/".repeat(3000) + "end");
        let names = [
            "same",
            "same",
            "SAME",
            "same~2",
            "a/b",
            "a_b",
            "../kept",
            "../../kept",
            &absolute,
            "..\\kept",
            "..",
            "-rf",
            ".hidden",
            "line\nbreak\x1b[31m",
            &long,
            &"x".repeat(400),
            &"x".repeat(401),
        ];
        let members = Files::from_iter(
            names.iter().zip(1..).map(|(name, weight)| file(name, format!("main;f {weight}\n"))),
        );
        folder.write("a", pack(&members));
        std::fs::create_dir(folder.path("each")).unwrap();
        symlink("../kept", folder.path("each/a_same.folded")).unwrap();
        assert_eq!(folder.batch("a --each each").ok().text(), "main;f 153\n");
        for (output, (_, content)) in folder.column("output").iter().zip(&members) {
            assert_eq!(&folder.read(output), content);
        }
        assert_eq!(files_under(&folder.path("each")).len(), names.len());
        assert_eq!(
            (files_under(folder.root()).len(), folder.read("kept")),
            (names.len() + 3, b"precious".into())
        );
    }
}

#[test]
fn links_and_devices_are_skipped_and_odd_names_are_harmless() {
    let special = [EntryType::Symlink, EntryType::Link, EntryType::Fifo, EntryType::Directory];
    let special = special.map(|kind| tar_member(b"special", kind, b"")).concat();
    let odd = tar_member(b"\xff\x1b[2J", EntryType::Regular, b"PERFILE2 and no more");
    // Two archives, joined with `cat`.
    let joined =
        [special, tar(&[file("one", "main;f 1\n")]), odd, tar(&[file("two", "main;f 2\n")])].concat();
    let folder = Folder::of(&[file("a", joined)]);
    let outcome = folder.batch("a").exits(3);
    assert_eq!((&*outcome.text(), outcome.stderr.contains('\x1b')), ("main;f 3\n", false));
    assert_eq!(folder.column("status"), ["skipped", "skipped", "skipped", "ok", "failed", "ok"]);
}

#[test]
fn archives_nest_eight_deep() {
    let nested = |depth| {
        (0..depth).fold(b"main;deep 1\n".to_vec(), |inner, level: usize| {
            zstd(&KINDS[level % 2](&[file("x", inner)]))
        })
    };
    let folder = Folder::of(&[file("eight", nested(8)), file("nine", nested(9))]);
    assert_eq!(folder.batch("eight nine").exits(3).says("more than 8 deep").text(), "main;deep 1\n");
    assert_eq!(folder.paths_where("status", "ok"), ["eight/x/x/x/x/x/x/x/x"]);
}

#[test]
fn a_bomb_is_given_up_at_the_limit() {
    let mut header = tar::Header::new_gnu();
    header.set_path("zeros").unwrap();
    header.set_size(1 << 40);
    header.set_cksum();
    // Frames that follow each other read as one: 64 GiB in all.
    let bomb = zstd(&[zstd(header.as_bytes()), zstd(&vec![0; 16 << 20]).repeat(4096)].concat());
    let folder = Folder::of(&[file("in/bomb", bomb), file("in/good", "main;f 1\n")]);
    assert_eq!(folder.batch("in").exits(3).says("expands to more than 1 GiB").text(), "main;f 1\n");
}
