//! Child processes.

use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

/// The standard output of a command that has to succeed. A missing program fails the test.
#[track_caller]
pub fn output_of(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|cause| panic!("cannot run {command:?}: {cause}"));
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?}: {}\n{stdout:.4000}{stderr}", output.status);
    output.stdout
}

/// [`output_of`], which has to be UTF-8.
#[track_caller]
pub fn text_of(command: &mut Command) -> String {
    String::from_utf8(output_of(command)).unwrap()
}

#[track_caller]
pub fn wait_until(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(30), "waited in vain");
        thread::sleep(Duration::from_millis(5));
    }
}

/// A process that does not outlive its test.
pub struct Running(pub Child);

impl Running {
    #[track_caller]
    pub fn succeeds(self) {
        self.exits(0);
    }

    #[track_caller]
    pub fn exits(mut self, code: i32) {
        wait_until(|| self.0.try_wait().unwrap().is_some());
        assert_eq!(self.0.wait().unwrap().code(), Some(code));
    }

    #[track_caller]
    pub fn signal(&self, signal: &str) {
        output_of(Command::new("sh").args(["-c", &format!("kill -{signal} {}", self.0.id())]));
    }

    #[track_caller]
    pub fn stops_on(self, signal: &str) {
        self.signal(signal);
        self.succeeds();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
