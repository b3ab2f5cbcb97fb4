//! Logs that the real logrotate rotates.

use std::fs::{self, File};
use std::io::Write;
use std::thread;
use std::time::Duration;

use stackmill_testkit::{Folder, Random, Running, Stacks, wait_until};

const FORMS: [(&str, &str); 16] = [
    ("create", "create"),
    ("nocreate", "nocreate"),
    ("compress", "create\ncompress"),
    ("delayed", "create\ncompress\ndelaycompress"),
    ("xz", "create\ncompress\ncompresscmd /usr/bin/xz\ncompressext .xz"),
    ("dated", "create\ncompress\ndateext\ndateformat -%Y%m%d-%s"),
    ("olddir", "create\ncompress\nolddir old\ncreateolddir"),
    ("extension", "create\ncompress\ndelaycompress\nextension .log"),
    ("added", "create\ncompress\naddextension .bak"),
    ("added-copytruncate", "copytruncate\naddextension .txt"),
    ("bare-date", "create\ncompress\ndateext\ndateformat %s"),
    ("renamecopy", "create\nrenamecopy\nolddir archive\ncreateolddir"),
    ("copy", "copy\ncompress"),
    ("copytruncate", "copytruncate"),
    ("copytruncate-compress", "copytruncate\ncompress"),
    ("hole", "copytruncate\ncompress\ndelaycompress"),
];
const OPTIONS: &str = "--window 1s --path-labels {form}/app.log --by form --checkpoint state";

struct Logs {
    folder: Folder,
    /// It keeps its offset, since it lacks `O_APPEND`.
    plain_writer: File,
    written: Stacks,
}

impl Logs {
    fn new(kept: u32) -> Self {
        let (folder, mut configuration) = (Folder::empty(), String::new());
        for (form, directives) in FORMS {
            folder.write(&format!("logs/{form}/app.log"), "");
            let log = folder.path(format!("logs/{form}/app.log"));
            configuration += &format!("{} {{\nmissingok\nrotate {kept}\n{directives}\n}}\n", log.display());
        }
        folder.write("logrotate.conf", configuration);
        Self {
            plain_writer: File::create(folder.path("logs/hole/app.log")).unwrap(),
            folder,
            written: Stacks::new(),
        }
    }

    fn write(&mut self, count: u64) {
        for (form, _) in FORMS {
            let mut text = String::new();
            for _ in 0..count {
                let number = self.written.len();
                text += &format!(
                    "app 7 {}.{:03}000: 1 cycles:\n\t10 s{number} (/app)\n\n",
                    number / 1000,
                    number % 1000
                );
                self.written.insert(format!("{form};s{number}"), 1);
            }
            match form {
                "hole" => self.plain_writer.write_all(text.as_bytes()).unwrap(),
                _ => self.folder.append(&format!("logs/{form}/app.log"), text),
            }
        }
    }

    fn rotate(&self) {
        // A dated name has to differ from the last.
        thread::sleep(Duration::from_millis(1010));
        self.folder.sh("logrotate --force --state logrotate.state logrotate.conf");
    }
}

fn assert_all_is_read_once(inputs: &str, seed: u64) {
    let (mut logs, mut random) = (Logs::new(50), Random::new(seed));
    let options = format!("{inputs} {OPTIONS}");
    logs.write(1);
    let mut tail = logs.folder.start_tail(&options);
    wait_until(|| logs.folder.sum_of_windows() == logs.written);
    for trouble in [None, Some("STOP"), Some("KILL"), None, Some("TERM")] {
        logs.write(1 + random.below(200));
        thread::sleep(Duration::from_millis(random.below(100)));
        trouble.into_iter().for_each(|signal| tail.signal(signal));
        for _ in 0..2 {
            logs.write(1 + random.below(200));
            logs.rotate();
        }
        logs.write(1);
        match trouble {
            None => {}
            Some("STOP") => tail.signal("CONT"),
            Some(signal) => {
                assert_eq!(tail.0.wait().unwrap().success(), signal == "TERM");
                tail = logs.folder.start_tail(&options);
            }
        }
    }
    wait_until(|| logs.folder.sum_of_windows().len() >= logs.written.len());
    tail.stops_on("TERM");
    logs.folder.tail(&options).arg("--idle-exit=1s").ok();
    let found = logs.folder.sum_of_windows();
    let wrong = Vec::from_iter(logs.written.keys().filter(|&stack| found.get(stack) != Some(&1)).take(20));
    assert!(wrong.is_empty() && found.len() == logs.written.len(), "{wrong:?}");
}

#[test]
fn a_pattern_for_the_live_logs_finds_all_that_is_rotated() {
    assert_all_is_read_once("logs/*/app.log", 1);
}

#[test]
fn a_folder_counts_no_rotated_copy_again() {
    assert_all_is_read_once("logs", 2);
}

#[test]
fn what_logrotate_removes_while_tail_is_down_is_a_gap() {
    let mut logs = Logs::new(1);
    let options = format!("logs/*/app.log {OPTIONS} --idle-exit 200ms");
    logs.write(5);
    logs.folder.tail(&options).ok();
    for _ in 0..2 {
        logs.write(5);
        logs.rotate();
    }
    let outcome = logs.folder.tail(&options).exits(3);
    let found = logs.folder.sum_of_windows();
    for (form, _) in FORMS {
        let samples: u64 = found
            .iter()
            .filter(|(stack, _)| stack.starts_with(&format!("{form};")))
            .map(|(_, count)| count)
            .sum();
        let gaps = outcome.stderr.matches(&format!("logs/{form}/app.log: a gap")).count();
        assert_eq!(
            (samples, gaps),
            if form == "copy" { (15, 0) } else { (10, 1) },
            "{form}: {}",
            outcome.stderr
        );
    }
}

#[test]
fn the_errors_of_a_running_service_are_all_counted() {
    let folder = Folder::empty().with("service.py", include_str!("service.py"));
    folder.write(
        "logrotate.conf",
        format!("{} {{\ncreate\nrotate 99\ncompress\ndelaycompress\n}}\n", folder.path("app.log").display()),
    );
    let options = "app.log --window 1s --checkpoint state --by exception --hide .";
    let service = Running(folder.shell("exec python3 service.py").spawn().unwrap());
    for _ in 0..6 {
        let (before, _killed) = (folder.windows().len(), folder.start_tail(options));
        wait_until(|| folder.windows().len() > before);
        folder.sh("logrotate --force --state logrotate.state logrotate.conf");
    }
    fs::write(folder.path("stop"), "").unwrap();
    service.succeeds();
    folder.tail(options).arg("--idle-exit=1s").ok();
    let logged: u64 = folder.text("count").parse().unwrap();
    assert_eq!(folder.sum_of_windows(), [("KeyError;[unknown]".to_owned(), logged)].into());
}
