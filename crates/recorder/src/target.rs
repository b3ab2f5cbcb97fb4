//! What is recorded, and how its events are opened.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Mutex;
use std::time::Duration;

use foldhash::HashMap;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Resource, Rlimit, WaitId, WaitIdOptions, getrlimit, setrlimit, waitid};
use stackmill_sys::perf_event::{PerfEvent, Watched};
use stackmill_sys::process::pass_on_sigpipe;
use stackmill_sys::threads::lock;

use crate::events::Events;
use crate::host::now;
use crate::procfs;
use crate::refusal::{Refusal, yama_level};
use crate::shared::Shared;
use crate::watcher::Watcher;

const CGROUP_ROOT: &str = "/sys/fs/cgroup";
/// A new thread is listed a moment before the record of its fork is written.
const FORK_DELAY: Duration = Duration::from_millis(1);
const MAX_LISTINGS: usize = 20;

#[derive(Clone, Debug)]
pub enum Target {
    Command(Vec<OsString>),
    Processes(Vec<i32>),
    /// A folder, or its path below `/sys/fs/cgroup`.
    Cgroup(PathBuf),
}

enum Members {
    Command(Pid),
    Processes(Vec<i32>),
    /// Only root can watch a cgroup as a whole. For a user, each of its threads gets events.
    Cgroup {
        folder: PathBuf,
        is_watched_whole: bool,
    },
}

/// A target whose events are open.
pub(crate) struct Attachment {
    events: Events,
    members: Members,
    opened: Vec<PerfEvent>,
    /// The events of the processes that were there before.
    by_process: HashMap<i32, Vec<PerfEvent>>,
}

/// Returns the limit as it was.
pub(crate) fn allow_many_files() -> Rlimit {
    let limit = getrlimit(Resource::Nofile);
    // If it stays low, the refusal says so.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    limit
}

impl Attachment {
    /// A command gets `file_limit`, as if we had not raised it.
    pub fn new(
        target: &Target,
        events: Events,
        file_limit: Rlimit,
        watcher: &Mutex<Watcher>,
        shared: &Shared,
    ) -> Result<(Self, Option<Child>), Refusal> {
        let (members, opened, child) = match target {
            Target::Command(words) => {
                let (opened, child) = start_command(words, &events, file_limit)?;
                (Members::Command(Pid::from_child(&child)), opened, Some(child))
            }
            Target::Processes(ids) => {
                let pids = ids.iter().map(|&id| procfs::process_of(id).ok_or(Refusal::NoProcess(id)));
                (Members::Processes(pids.collect::<Result<_, _>>()?), Vec::new(), None)
            }
            Target::Cgroup(path) => {
                let folder = find_cgroup(path)?;
                let whole =
                    File::open(&folder).and_then(|file| events.open(Watched::Cgroup(file.as_fd()), false));
                (Members::Cgroup { folder, is_watched_whole: whole.is_ok() }, whole.unwrap_or_default(), None)
            }
        };
        let mut attachment = Self { events, members, opened, by_process: HashMap::default() };
        let pids = match &attachment.members {
            Members::Command(_) => Vec::new(),
            Members::Processes(pids) => pids.clone(),
            Members::Cgroup { folder, .. } => processes_in(folder),
        };
        for pid in pids {
            match attachment.add_process(pid, watcher, shared) {
                Err(Refusal::NoProcess(_)) if matches!(attachment.members, Members::Cgroup { .. }) => {}
                other => other?,
            }
        }
        Ok((attachment, child))
    }

    fn add_process(&mut self, pid: i32, watcher: &Mutex<Watcher>, shared: &Shared) -> Result<(), Refusal> {
        let settings = self.events.settings;
        let needs_events = !matches!(self.members, Members::Cgroup { is_watched_whole: true, .. });
        for _ in 0..MAX_LISTINGS {
            let mut threads = procfs::threads(pid).map_err(|cause| Refusal::of_process(pid, &cause))?;
            std::thread::sleep(FORK_DELAY);
            let mut watcher = lock(watcher);
            // A thread that was forked by one of ours has inherited its events.
            watcher.drain(shared);
            threads.retain(|&tid| !watcher.knows_thread(pid, tid));
            let mut has_added = false;
            for tid in threads {
                let since = now();
                if needs_events {
                    let opened = self.events.open(Watched::Thread(tid), false);
                    match opened.map_err(|cause| Refusal::of_process(pid, &cause)) {
                        Ok(opened) => self.by_process.entry(pid).or_default().extend(opened),
                        Err(Refusal::NoProcess(_)) => continue,
                        Err(refusal) => return Err(refusal),
                    }
                }
                watcher.introduce_thread((pid, tid), since, shared);
                has_added |= watcher.knows_thread(pid, tid);
            }
            if !has_added {
                break;
            }
        }
        lock(watcher).introduce_mappings(pid, shared);
        let is_denied = || procfs::waiting_at(pid, pid).is_err() && procfs::is_alive(pid);
        match yama_level() {
            level @ 1.. if settings.is_wall && !settings.has_kernel && is_denied() => {
                Err(Refusal::Yama(level))
            }
            _ => Ok(()),
        }
    }

    /// Takes in the processes that have been moved into the cgroup.
    pub fn refresh(&mut self, watcher: &Mutex<Watcher>, shared: &Shared) {
        let Members::Cgroup { folder, .. } = &self.members else { return };
        let pids = processes_in(folder);
        lock(watcher).drain(shared);
        for pid in pids {
            if !lock(watcher).knows_process(pid) {
                // A process that has gone again, or is another user's, is left out.
                let _ = self.add_process(pid, watcher, shared);
            }
        }
        // Children keep the events that they have inherited in use after their parent's end.
        self.by_process.retain(|&pid, events| procfs::is_alive(pid) || !events.iter().all(has_no_threads));
    }

    /// A command is left for its caller to wait for.
    pub fn has_ended(&self) -> bool {
        match &self.members {
            Members::Command(pid) => !matches!(
                waitid(
                    WaitId::Pid(*pid),
                    WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT
                ),
                Ok(None)
            ),
            Members::Processes(pids) => !pids.iter().any(|&pid| procfs::is_alive(pid)),
            Members::Cgroup { folder, .. } => !folder.exists(),
        }
    }

    pub fn detach(&mut self) {
        for event in self.opened.iter().chain(self.by_process.values().flatten()) {
            // Closing it has the same effect, only later.
            let _ = event.set_enabled(false);
        }
    }
}

fn has_no_threads(event: &PerfEvent) -> bool {
    let mut file = [PollFd::new(event, PollFlags::empty())];
    poll(&mut file, Some(&Timespec::default())).is_ok() && file[0].revents().contains(PollFlags::HUP)
}

/// The command inherits this thread's events, which start when it calls exec. So they are known to work before it runs.
fn start_command(
    words: &[OsString],
    events: &Events,
    file_limit: Rlimit,
) -> Result<(Vec<PerfEvent>, Child), Refusal> {
    if let level @ 2.. = yama_level()
        && events.settings.is_wall
        && !events.settings.has_kernel
    {
        return Err(Refusal::Yama(level));
    }
    let (program, arguments) =
        words.split_first().ok_or_else(|| Refusal::Other("there is no command".to_owned()))?;
    let opened = events.open(Watched::Thread(0), true).map_err(|cause| Refusal::of_event(&cause))?;
    let _ = setrlimit(Resource::Nofile, file_limit);
    let child = pass_on_sigpipe(Command::new(program).args(arguments)).spawn();
    allow_many_files();
    Ok((opened, child.map_err(|cause| Refusal::Command { program: program.display().to_string(), cause })?))
}

fn find_cgroup(path: &Path) -> Result<PathBuf, Refusal> {
    let below_root = Path::new(CGROUP_ROOT).join(path.strip_prefix("/").unwrap_or(path));
    let found =
        [path.to_owned(), below_root].into_iter().find(|folder| folder.join("cgroup.procs").is_file());
    found.ok_or_else(|| {
        Refusal::Other(format!("{} is no cgroup; /proc/PID/cgroup tells that of a process", path.display()))
    })
}

/// The processes of a cgroup and of those below it, without this one.
fn processes_in(folder: &Path) -> Vec<i32> {
    let mut pids = Vec::new();
    let mut folders = vec![folder.to_owned()];
    while let Some(folder) = folders.pop() {
        let list = fs::read_to_string(folder.join("cgroup.procs")).unwrap_or_default();
        pids.extend(list.lines().filter_map(|line| line.parse::<i32>().ok()));
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        folders.extend(
            entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|entry| entry.path()),
        );
    }
    pids.retain(|&pid| pid > 0 && pid.cast_unsigned() != std::process::id());
    pids
}
