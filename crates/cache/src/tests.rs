use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;
use std::thread;
use std::time::{Duration, SystemTime};

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::*;

const HOUR: Duration = Duration::from_secs(3600);

struct Fixture {
    parent: TempDir,
    cache: Arc<Cache>,
}

fn key(id: u8) -> Key {
    Key::new("test", &[id])
}

fn set_age(path: &Path, age: Duration) {
    File::open(path).unwrap().set_modified(SystemTime::now() - age).unwrap();
}

impl Fixture {
    fn new(limits: Limits) -> Self {
        let parent = TempDir::new().unwrap();
        Self { cache: Arc::new(Cache::in_folder(Folder::new(parent.path().join("cache"), limits))), parent }
    }

    fn folder(&self) -> PathBuf {
        self.parent.path().join("cache")
    }

    fn path(&self, id: u8) -> PathBuf {
        self.folder().join(key(id).file_name() + ".entry")
    }

    fn put(&self, id: u8, content: &[u8]) {
        let (first, second) = content.split_at(content.len() / 2);
        let parts = Vec::from([first, second].map(Bytes::copy_from_slice));
        self.cache.put(key(id), || parts);
        self.cache.flush();
    }

    fn get(&self, id: u8) -> Option<Vec<u8>> {
        self.cache.get(&key(id)).map(Vec::from)
    }
}

#[test]
fn an_entry_is_found_only_by_its_own_key() {
    let fixture = Fixture::new(Limits::DEFAULT);
    assert_eq!((fixture.get(1), fixture.folder().exists()), (None, false));
    fixture.put(1, b"one");
    fs::copy(fixture.path(1), fixture.path(2)).unwrap();
    assert_eq!([fixture.get(1), fixture.get(2)], [Some(b"one".into()), None]);
    assert_ne!(key(1).with("ab").with("c"), key(1).with("a").with("bc"));
}

#[test]
fn the_least_recently_used_entries_go() {
    for limits in [Limits { bytes: 35_000, entries: 100 }, Limits { bytes: 1 << 20, entries: 3 }] {
        let fixture = Fixture::new(limits);
        for id in 1..=3 {
            fixture.put(id, &[id; 10_000]);
            set_age(&fixture.path(id), HOUR * u32::from(10 - id));
        }
        fixture.get(1).unwrap();
        fixture.put(4, &[4; 10_000]);
        assert_eq!([1, 2, 3, 4].map(|id| fixture.path(id).exists()), [true, false, true, true], "{limits:?}");
    }
}

#[test]
fn an_entry_that_would_displace_most_others_is_not_kept() {
    let fixture = Fixture::new(Limits { bytes: 10_000, entries: 100 });
    fixture.put(1, &[0; 5001]);
    assert_eq!(fixture.folder().read_dir().unwrap().count(), 0);
}

#[test]
fn what_a_killed_run_left_goes_and_other_files_stay() {
    let fixture = Fixture::new(Limits { bytes: 1 << 20, entries: 1 });
    fixture.put(1, b"one");
    let paths = ["killed.staged", "running.staged", "notes"].map(|name| fixture.folder().join(name));
    for (path, age) in paths.iter().zip([HOUR, Duration::ZERO, HOUR]) {
        fs::write(path, "half").unwrap();
        set_age(path, age);
    }
    fixture.put(2, b"two");
    assert_eq!(paths.map(|path| path.exists()), [false, true, true]);
}

#[test]
fn what_others_can_write_is_neither_read_nor_added_to() {
    for (is_folder, mode) in [(true, 0o770), (true, 0o1707), (false, 0o620), (false, 0o602)] {
        let fixture = Fixture::new(Limits::DEFAULT);
        fixture.put(1, b"one");
        let path = if is_folder { fixture.folder() } else { fixture.path(1) };
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
        fixture.put(2, b"two");
        assert_eq!((fixture.get(1), fixture.path(2).exists()), (None, !is_folder), "{mode:o}");
    }
}

#[test]
fn the_folder_of_another_user_is_not_used() {
    let fixture = Fixture::new(Limits::DEFAULT);
    fixture.put(1, b"one");
    // Only root can give a folder away. Anyone else finds one of root's.
    if chown(fixture.folder(), Some(12_345), None).is_err() {
        assert!(Folder::new("/usr".into(), Limits::DEFAULT).prepare().is_err());
        return;
    }
    fixture.put(2, b"two");
    assert_eq!((fixture.get(1), fixture.path(2).exists()), (None, false));
    let inside = fixture.folder().join("inside");
    assert!(Folder::new(inside.clone(), Limits::DEFAULT).prepare().is_err() && !inside.exists());
}

#[test]
fn a_reader_sees_only_whole_entries_while_others_replace_and_remove_them() {
    let fixture = Fixture::new(Limits { bytes: 1 << 20, entries: 1 });
    thread::scope(|scope| {
        for writer in 0..4 {
            let cache =
                Arc::new(Cache::in_folder(Folder::new(fixture.folder(), fixture.cache.folder.limits)));
            scope.spawn(move || {
                for round in 0..20 {
                    cache.put(key(round % 2), move || vec![vec![writer; 20_000].into()]);
                    assert!(cache.get(&key(0)).is_none_or(|content| *content == [content[0]; 20_000]));
                    cache.flush();
                }
            });
        }
    });
    assert!(fixture.folder().read_dir().unwrap().count() <= 1);
}

#[test]
fn a_file_has_a_stamp_only_once_a_change_would_show() {
    let file = tempfile::tempfile().unwrap().metadata().unwrap();
    assert_eq!(
        [-10, 0, 2, 3].map(|age| FileStamp::at(&file, file.ctime() + age).is_some()),
        [false, false, false, true]
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_damaged_entry_is_absent_until_it_is_written_again(content: Vec<u8>, kind in 0..3, at: Index, flips in 1..=255u8) {
        let fixture = Fixture::new(Limits::DEFAULT);
        fixture.put(1, &content);
        let mut bytes = fs::read(fixture.path(1)).unwrap();
        match kind {
            0 => bytes.truncate(at.index(bytes.len())),
            1 => *at.get_mut(&mut bytes) ^= flips,
            _ => bytes.push(flips),
        }
        fs::write(fixture.path(1), bytes).unwrap();
        prop_assert_eq!(fixture.get(1), None);
        fixture.put(1, &content);
        prop_assert_eq!(fixture.get(1), Some(content));
    }
}
