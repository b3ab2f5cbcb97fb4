//! Profiles that are known and not read.

use stackmill_testkit::{Folder, stackmill};

#[test]
fn each_is_named_with_the_command_that_converts_it() {
    let cases: [(&[u8], &str); 7] = [
        (b"\xfb)\x03\xfa\x04w.py\xe9\x01\0\0\0\xda\x01a)\x05", "flameprof --format=log"),
        (b"memray\0\x0d\0\0\0\xf0\x07", "memray transform speedscope"),
        (b"\x04\x22\x4d\x18\x40\x40\xc0\x4d\x39\0\0\xf9\x05memray\0\x0d", "memray transform speedscope"),
        (b"go 1.19 trace\0\0\0", "go tool trace -pprof"),
        (b"Nettrace\x14\0\0\0!FastSerialization.1", "dotnet-trace convert"),
        (b"# callgrind format\nversion: 1\npid: 7\nevents: Ir\nfn=main\n16 20\n17 3\n", "callgrind_annotate"),
        (b"version: 1\ncreator: xdebug 3\nevents: Time\n\nfn=main\n16 20\n17 3\n", "callgrind_annotate"),
    ];
    for (start, command) in cases {
        stackmill("fold -").input(start).exits(1).says("it looks like").says(command);
        let folder = Folder::of(&[("in/a".to_owned(), start.into()), ("in/b".to_owned(), "a;b 1\n".into())]);
        folder.stackmill("batch in --manifest manifest").ok();
        assert!(folder.text("manifest").contains(command), "{command}");
    }
}
