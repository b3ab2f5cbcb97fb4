//! The running kernel's symbols. Linux is slow to print them, so a copy is kept in the cache on disk.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;

use bstr::ByteSlice;
use stackmill_cache::{Cache, Key};
use stackmill_debuginfo::Refusal;

use super::Kallsyms;

pub(super) const RUNNING: &str = "/proc/kallsyms";
const HEAD_BYTES: u64 = 4096;

pub(super) fn symbols(cache: Option<&Arc<Cache>>) -> Result<Kallsyms, Refusal> {
    symbols_under(Path::new("/"), cache)
}

fn symbols_under(root: &Path, cache: Option<&Arc<Cache>>) -> Result<Kallsyms, Refusal> {
    let path = root.join(&RUNNING[1..]);
    let Some((cache, key)) = cache.and_then(|cache| Some((cache, key_of(root, &path)?))) else {
        return Kallsyms::read(&path);
    };
    if let Some(copy) = cache.get(&key).and_then(|entry| Kallsyms::from_cache_entry(entry, &path)) {
        return Ok(copy);
    }
    let table = Kallsyms::read(&path)?;
    // A module may have come or gone during the reading.
    if key_of(root, &path).as_ref() == Some(&key) {
        let parts = table.to_cache_entry();
        cache.put(key, || parts);
    }
    Ok(table)
}

/// `None` if the addresses are hidden from this process, or if nothing tells when they change.
fn key_of(root: &Path, kallsyms: &Path) -> Option<Key> {
    // The rules for who sees addresses are many, so the file itself is asked.
    let mut head = Vec::new();
    File::open(kallsyms).ok()?.take(HEAD_BYTES).read_to_end(&mut head).ok()?;
    Kallsyms::parse(head.clone(), String::new()).ok()?;
    let boot = fs::read(root.join("proc/sys/kernel/random/boot_id")).ok()?;
    let key = Key::new("kallsyms", &[]).with(boot).with(head);
    let modules = match fs::read(root.join("proc/modules")) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Some(key),
        modules => modules.ok()?,
    };
    // Another build of a module can take the same place. Each load counts as an event of a device.
    let key = key.with(fs::read(root.join("sys/kernel/uevent_seqnum")).ok()?);
    // The third and the fourth field are the module's users, which come and go.
    let fields = modules.lines().flat_map(|line| line.split_str(" ").enumerate());
    Some(fields.filter(|(index, _)| !matches!(index, 2 | 3)).fold(key, |key, (_, field)| key.with(field)))
}

#[cfg(test)]
mod tests {
    use stackmill_testkit::Folder;

    use super::*;

    const MODULES: &str = "ext4 8192 1 - Live 0xffffffffc0001000\n";

    /// Only `probe` is past the head, so a change to it alone shows whether the copy is used.
    fn listing(probe: &str, dynamic: &str) -> String {
        let start = "ffffffff81000000 T _text\n".repeat(200);
        format!(
            "{start}ffffffff81000100 T {probe}\nffffffff81000200 T _etext\n\
             ffffffffc0001000 t {probe}\t[ext4]\nffffffffc0001100 t last\t[ext4]\n{dynamic}"
        )
    }

    fn machine_with_cached_symbols(dynamic: &str) -> (Folder, Arc<Cache>) {
        let root = Folder::empty()
            .with("proc/kallsyms", listing("old", dynamic))
            .with("proc/modules", MODULES)
            .with("proc/sys/kernel/random/boot_id", "1\n")
            .with("sys/kernel/uevent_seqnum", "10\n");
        let cache = Arc::new(Cache::at(root.path("cache")));
        symbols_under(root.root(), Some(&cache)).unwrap();
        cache.flush();
        (root, cache)
    }

    #[test]
    fn the_copy_serves_until_a_boot_or_a_module_changes_the_symbols() {
        let cases = [
            ("proc/modules", MODULES.to_owned(), "old"),
            ("proc/modules", MODULES.replace("1 -", "2 jbd2,"), "old"),
            ("proc/modules", MODULES.replace("c0001", "c0009"), "new"),
            ("proc/modules", String::new(), "new"),
            ("sys/kernel/uevent_seqnum", "12\n".to_owned(), "new"),
            ("proc/sys/kernel/random/boot_id", "2\n".to_owned(), "new"),
        ];
        for (file, content, expected) in cases {
            let (root, cache) = machine_with_cached_symbols("");
            root.write("proc/kallsyms", listing("new", ""));
            root.write(file, &content);
            let table = symbols_under(root.root(), Some(&cache)).unwrap();
            let found = [table.find(0xffff_ffff_8100_0110), table.find_in(b"ext4", 0xffff_ffff_c000_1010)];
            assert_eq!(
                found.map(|symbol| symbol.unwrap().name.as_bstr()),
                [expected; 2],
                "{file}: {content}"
            );
            cache.flush();
        }
    }

    #[test]
    fn code_that_comes_and_goes_is_named_from_the_kernel_itself() {
        let programs = |name| format!("ffffffffc0002000 t {name}\t[bpf]\nffffffffc0002100 t other\t[bpf]\n");
        for before in [String::new(), programs("gone")] {
            let (root, cache) = machine_with_cached_symbols(&before);
            root.write("proc/kallsyms", listing("old", &programs("loaded")));
            let table = symbols_under(root.root(), Some(&cache)).unwrap();
            assert_eq!(table.find(0xffff_ffff_c000_2010).unwrap().name, b"loaded");
            assert_eq!(table.find_in(b"bpf", 0xffff_ffff_c000_2010).unwrap().name, b"loaded");
        }
    }

    #[test]
    fn the_copy_does_not_show_addresses_that_are_now_hidden() {
        let (root, cache) = machine_with_cached_symbols("");
        root.write("proc/kallsyms", "0000000000000000 T _text\n".repeat(200));
        assert!(matches!(symbols_under(root.root(), Some(&cache)), Err(Refusal::HiddenAddresses)));
    }
}
