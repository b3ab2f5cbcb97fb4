//! `annotate` beside `perf annotate` and `go tool pprof -list`.

use std::collections::BTreeMap;
use std::fs::File;
use std::process::Command;
use std::time::{Duration, SystemTime};

use serde_json::Value;
use stackmill_testkit::{Folder, output_of};

const C: &str = "volatile unsigned long sum;
static inline void add(unsigned long i) { sum += i * i % 7; }
__attribute__((noinline)) void churn(void) {
  for (unsigned long i = 0; i < 150000000; i++) {
    add(i);
    sum ^= i >> 3;
  }
}
int main(void) { churn(); }
";
const RUST: &str = "#[inline(never)]
fn churn() {
    let mut sum = 0u64;
    for i in 0..150_000_000u64 {
        sum = std::hint::black_box(sum + i * i % 7);
        sum ^= i >> 3;
    }
}
fn main() { churn() }
";
const GO: &str = "package main
var sum uint64
func add(i uint64) { sum += i * i % 7 }
//go:noinline
func churn() {
	for i := uint64(0); i < 150000000; i++ {
		add(i)
		sum ^= i >> 3
	}
}
func main() { churn() }
";

fn recorded(file: &str, source: &str, compiler: &str) -> Folder {
    let folder = Folder::empty().with(file, source);
    let mut words = compiler.split(' ');
    output_of(
        Command::new(words.next().unwrap()).args(words).args(["-o", "app", file]).current_dir(folder.root()),
    );
    folder.perf_record("-e cpu-clock:u -c 500000 --call-graph dwarf ./app");
    folder
}

/// The weights that are not 0, by one key of the rows.
fn weights(rows: &Value, key: &str, weight: &str) -> BTreeMap<String, u64> {
    let pairs = rows
        .as_array()
        .unwrap()
        .iter()
        .map(|row| (row[key].to_string().replace('"', ""), row[weight].as_u64().unwrap()));
    pairs.filter(|(_, weight)| *weight > 0).collect()
}

#[test]
fn instructions_agree_with_perf_and_lines_with_pprof() {
    for (file, source, compiler) in [
        ("app.c", C, "cc -O2 -g"),
        ("app.cc", C, "clang++-19 -O2 -g"),
        ("app.rs", RUST, "rustc -O -g"),
        ("app.go", GO, "go build"),
    ] {
        let folder = recorded(file, source, compiler);
        let own =
            &folder.stackmill("annotate churn$ --asm --weight samples --json").ok().json()["functions"][0];

        let text =
            String::from_utf8(output_of(&mut folder.perf("annotate --stdio -n --no-source -d app"))).unwrap();
        let hottest = text.split("Source code & Disassembly").nth(1).unwrap();
        let of_perf = BTreeMap::from_iter(hottest.lines().filter_map(|line| {
            let mut fields = line.splitn(3, ':').map(str::trim);
            let (count, address) =
                (fields.next()?.parse::<u64>().ok()?, u64::from_str_radix(fields.next()?, 16).ok()?);
            (count > 0).then(|| (format!("{address:#x}"), count))
        }));
        assert!(of_perf.len() > 2, "{text}");
        assert_eq!(weights(&own["instructions"], "address", "self"), of_perf, "{file}");

        // pprof counts the lines of the stored profile by itself.
        folder.stackmill("fold --weight samples -o app.pb.gz").ok();
        let mut pprof = Command::new("go");
        pprof
            .args(["tool", "pprof", "-symbolize=none", "-list", "churn", "app.pb.gz"])
            .current_dir(folder.root());
        let text = String::from_utf8(output_of(&mut pprof)).unwrap();
        for (column, weight) in ["self", "total"].into_iter().enumerate() {
            let of_pprof = BTreeMap::from_iter(text.lines().filter_map(|line| {
                let fields = Vec::from_iter(line.split_once(':')?.0.split_whitespace());
                Some((
                    fields.get(2).filter(|_| fields.len() == 3)?.to_string(),
                    fields[column].parse::<u64>().ok()?,
                ))
            }));
            let mut lines = weights(&own["lines"], "line", weight);
            lines.remove("0");
            assert!(column == 0 || !lines.is_empty());
            assert_eq!(lines, of_pprof, "{file}, {weight}:\n{text}");
        }
    }
}

#[test]
fn a_changed_source_is_known_by_its_checksum_or_else_by_its_time() {
    for (compiler, words, minds_a_touch) in
        [("clang-19 -O2 -g", "as its checksum shows", false), ("cc -O2 -gdwarf-4", "is newer than", true)]
    {
        let folder = recorded("app.c", C, compiler);
        let warns = || folder.stackmill("annotate churn").ok().stderr.contains(words);
        let touch = || {
            File::open(folder.path("app.c"))
                .unwrap()
                .set_modified(SystemTime::now() + Duration::from_secs(9))
                .unwrap()
        };
        assert!(!warns());
        touch();
        assert_eq!(warns(), minds_a_touch);
        folder.write("app.c", format!("\n{C}"));
        touch();
        assert!(warns(), "{compiler}");
    }
}

#[test]
fn a_source_comes_from_debuginfod() {
    let folder = recorded("app.c", C, "cc -O2 -g -Wl,--build-id=0x0123456789abcdef0123456789abcdef01234567");
    let recorded_path = folder.path("app.c").canonicalize().unwrap();
    folder.write(
        &format!("server/buildid/0123456789abcdef0123456789abcdef01234567/source{}", recorded_path.display()),
        C,
    );
    std::fs::remove_file(recorded_path).unwrap();
    assert!(!folder.stackmill("annotate churn").ok().says("found no source").text().contains("add(i);"));
    let run = folder
        .stackmill("annotate churn")
        .env("DEBUGINFOD_URLS", format!("file://{}", folder.path("server").display()));
    assert!(run.env("DEBUGINFOD_CACHE_PATH", folder.path("cache")).ok().text().contains("add(i);"));
}
