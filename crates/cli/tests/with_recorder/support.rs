//! Programs to record, and the two kinds of user who record them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Output};
use std::sync::{Mutex, MutexGuard, PoisonError};

use stackmill_testkit::{Folder, Stacks, binary, output_of, testdata};

const NOBODY: u32 = 65_534;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum User {
    Root,
    Plain,
}

/// Recordings take turns, since they share one user's locked memory, and some measure time.
pub struct Bench {
    pub folder: Folder,
    _turn: MutexGuard<'static, ()>,
}

impl Bench {
    /// A folder that anyone may use, with stackmill and `states`.
    pub fn new(flags: &str) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let bench =
            Self { _turn: TURN.lock().unwrap_or_else(PoisonError::into_inner), folder: Folder::empty() };
        fs::set_permissions(bench.folder.root(), fs::Permissions::from_mode(0o777)).unwrap();
        fs::copy(binary(), bench.folder.path("stackmill")).unwrap();
        bench.compile("states", flags);
        bench
    }

    pub fn compile(&self, name: &str, flags: &str) {
        let mut compiler = Command::new("cc");
        compiler.args(["-g", "-pthread", "-o"]).arg(self.folder.path(name)).args(flags.split(' '));
        output_of(compiler.arg(testdata("recordings/states.c")));
    }

    pub fn command(&self, user: User, program: &str, words: &[&str]) -> Command {
        let mut command = Command::new(self.folder.path(program));
        command
            .args(words)
            .current_dir(self.folder.root())
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap());
        if user == User::Plain {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// `options` come before `--`.
    pub fn recorder(&self, user: User, options: &str, command: &[&str]) -> Command {
        let words = Vec::from_iter(["record"].into_iter().chain(options.split_whitespace()).chain(["--"]));
        self.command(user, "stackmill", &[&words, command].concat())
    }

    /// Writes `out.parquet`.
    pub fn record(&self, user: User, options: &str, command: &[&str]) -> Output {
        let _ = fs::remove_file(self.folder.path("out.parquet"));
        let output = self.recorder(user, &format!("-o out.parquet {options}"), command).output().unwrap();
        assert!(output.status.success(), "{}", messages(&output));
        output
    }

    pub fn stacks(&self, options: &str) -> Stacks {
        self.folder.stackmill(format!("fold out.parquet {options}").trim()).ok().stacks()
    }
}

pub fn messages(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

pub fn weight_under(stacks: &Stacks, frames: &str) -> f64 {
    stackmill_testkit::weight_under(stacks, frames) as f64
}
