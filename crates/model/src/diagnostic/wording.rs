//! The words for each diagnostic: what is missing, and what to do about it.

use std::fmt;

use super::{Diagnostic, Fallback, Interpreter, JitRuntime, NamedCount, Remedy, Share, Suggestion};
use crate::DEFAULT_CHAIN_LIMIT;
use crate::text::{Grouped, counted, percent, share};

const MAX_LISTED: usize = 12;
/// perf copies up to 65528 bytes of a stack, and a little less than that is no worse.
const LARGEST_COPY: u32 = 60_000;
const RECORD_SWITCHES: &str = "record with `perf record -g -e context-switches -c 1 --switch-events`";
const PRESERVE_FRAME_POINTER: &str = "-XX:+PreserveFramePointer";
const JVM_FRAME_POINTERS: &str = "a JVM needs `-XX:+PreserveFramePointer`";
const SAMPLE_KERNEL: &str = "record without `:u`, as root or after `sysctl kernel.perf_event_paranoid=1`";
const GET_DEBUG_INFO: &str =
    "install its debug package, use --debug-dir, or add a server that has its debug file to DEBUGINFOD_URLS";

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&share(self.part, self.whole))
    }
}

/// A small share of the frames can still be in many stacks.
fn extent(frames: Share, samples: u64) -> String {
    if percent(frames.part, frames.whole) >= 1.0 || samples == 0 {
        return format!("{frames} of frames");
    }
    format!("{frames} of frames, in up to {} of stacks", share(frames.part, samples))
}

impl NamedCount {
    /// As in `cycles (3 samples), faults (1 sample)`.
    pub fn list(all: &[Self], noun: &str) -> String {
        let shown = all.iter().take(MAX_LISTED);
        let mut listed: Vec<_> =
            shown.map(|each| format!("{} ({})", each.name, counted(each.count, noun))).collect();
        if all.len() > MAX_LISTED {
            listed.push(format!("and {} more", all.len() - MAX_LISTED));
        }
        listed.join(", ")
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SupplyFile => {
                f.write_str("put the recorded file beside the trace, or use --debug-dir or --sysroot")
            }
            Self::SupplyKernel => f.write_str("pass --kallsyms or --vmlinux"),
            Self::ArchiveVdso => f.write_str("`perf archive` on the recording machine packs it"),
            Self::WriteJitMap { pid } => write!(
                f,
                "have the runtime write a perf map or a jitdump, or put its map beside the trace as perf-{pid}.map"
            ),
            Self::DisableReadyToRun => {
                f.write_str("record .NET with DOTNET_ReadyToRun=0, so that its JIT names this code")
            }
        }
    }
}

impl fmt::Display for Fallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::GoTable => "Go's own table is used, which lists only real functions",
            Self::Symbols => "the symbol table is used, without inlined functions or lines",
            Self::ExportedSymbols => "only the exported part of the symbol table is used",
            Self::Nothing => "with no symbol table either, nothing has a name",
        })
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InTrace { path, inner } => write!(f, "{path}: {inner}"),
            Self::InTraces { count, first } => write!(f, "in {}, first as: {first}", counted(*count, "trace")),
            Self::Inherited { inner } => write!(f, "when this profile was made: {inner}"),

            Self::Damaged { place: Some(place), cause } => write!(f, "{place}: {cause}"),
            Self::Damaged { place: None, cause } | Self::Unfinished { cause } => f.write_str(cause),
            Self::MoreDamage { places: Some(places) } => write!(f, "there is damage in {}", counted(*places, "more place")),
            Self::MoreDamage { places: None } => f.write_str("there is more damage further on"),
            Self::MoreRejected { records } => write!(f, "{} more records were rejected", Grouped(*records)),
            Self::MoreDamagedFiles { files } => {
                write!(f, "{} are damaged or unreadable; batch --manifest lists them all", counted(*files, "more file"))
            }
            Self::TooDeepCalls { calls, limit } => write!(
                f,
                "{} lay deeper than the limit of {limit} frames, and count as their callers' time",
                counted(*calls, "call")
            ),

            Self::LostSamples { samples } => write!(
                f,
                "the recorder lost {}; record with a larger buffer (`-m`) or a lower rate (`-F`)",
                counted(*samples, "sample")
            ),
            Self::Throttled { times } => write!(
                f,
                "the kernel paused sampling {}, so busy stretches weigh too little; record at a lower rate (`-F`)",
                counted(*times, "time")
            ),
            Self::MapTimeout => f.write_str(
                "perf gave up reading the mappings of a running process; record with a larger `--proc-map-timeout`",
            ),
            Self::HiddenSystemTime { event, time } => write!(
                f,
                "about {time} of the CPU time seems to have been system time, which is missing, since {event} samples only user space; \
                 {SAMPLE_KERNEL}"
            ),
            Self::UserSpaceOnly { event } => {
                write!(f, "{event} samples only user space, so system time is not shown; to see it, {SAMPLE_KERNEL}")
            }
            Self::FewSamples { samples, is_user_only } => {
                // Two standard errors of a share of one half.
                let error = 100.0 / (*samples.max(&1) as f64).sqrt();
                write!(f, "too few samples to mean much: with {samples}, a share can be off by {error:.0} points; ")?;
                if *is_user_only {
                    write!(f, "system time is not sampled, so if the program has much of it, {SAMPLE_KERNEL}; else ")?;
                }
                f.write_str("record for longer, or at a higher rate (`-F`)")
            }
            Self::ConsoleText { place } => write!(f, "{place}: perf's own messages lie among the records, and were skipped"),
            Self::WaitsWithoutEnd { waits } => {
                write!(f, "left out {} whose end was not recorded; {RECORD_SWITCHES}", counted(*waits, "wait"))
            }
            Self::WaitsWithoutStack { waits } => {
                write!(f, "left out {} whose stack was not recorded; {RECORD_SWITCHES}", counted(*waits, "wait"))
            }
            Self::ClippedWaits { waits } => write!(
                f,
                "clipped {} at the recording's last record, when the thread had not run again yet",
                counted(*waits, "wait")
            ),
            Self::BlockedWithoutStack { time } => {
                write!(f, "{time} of the blocked time has no stack; add `-e context-switches/period=1/` to the recording")
            }
            Self::DroppedSamples { samples } => {
                write!(f, "dropped {}, which came faster than they could be read; use a lower --frequency", counted(*samples, "sample"))
            }
            Self::HighFrequency => f.write_str("above 10,000 Hz, the sampling itself takes much of the time, and distorts the totals"),
            Self::UnreadWaits { time } => write!(f, "{time} of the blocked time has no stack, since those waits could not be read"),
            Self::LostMappings => f.write_str(
                "processes started faster than the kernel could tell of them, so some that have ended may lack their names",
            ),
            Self::KernelAsOneFrame => f.write_str(
                "the time in the kernel is the one frame [kernel]; to see its stacks, record as root or after `sysctl kernel.perf_event_paranoid=1`",
            ),
            Self::UnreadDeepStacks { stacks } => write!(
                f,
                "{stacks} of stacks were cut short, since their threads ran on before the rest was read, or since they are not \
                 a thread's own stacks"
            ),
            Self::UnknownPython { version } => write!(
                f,
                "this Python{}{version} shows only its native frames; stackmill reads the usual builds of 3.11 to 3.14",
                if version.is_empty() { "" } else { " " }
            ),
            Self::PythonFramesMissed { samples, is_forbidden: true } => write!(
                f,
                "{samples} of Python's samples have only native frames, since Yama or seccomp forbids reading its memory; run \
                 `sudo sysctl kernel.yama.ptrace_scope=0`, or record as root"
            ),
            Self::PythonFramesMissed { samples, is_forbidden: false } => write!(
                f,
                "{samples} of Python's samples have only native frames, since their threads ran on before they were read, or \
                 since this build keeps its frames in another way"
            ),
            Self::MissingJitFlags { runtime, lacks_names, lacks_frame_pointers } => {
                let (subject, for_names) = match runtime {
                    JitRuntime::Jvm => ("the JVM", "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit"),
                    JitRuntime::Node => ("Node", "--perf-basic-prof --interpreted-frames-native-stack"),
                    JitRuntime::Dotnet => (".NET", "DOTNET_PerfMapEnabled=1"),
                };
                let (what, flags) = match (lacks_names, lacks_frame_pointers) {
                    (true, true) => ("names and no callers", format!("{for_names} {PRESERVE_FRAME_POINTER}")),
                    (true, false) => ("names", for_names.to_owned()),
                    (false, _) => ("callers", PRESERVE_FRAME_POINTER.to_owned()),
                };
                write!(f, "the code that {subject} compiles has no {what}; start it with `{flags}`")?;
                if *runtime == JitRuntime::Jvm && *lacks_names {
                    f.write_str(", or run `jcmd PID Compiler.perfmap` before the recording ends")?;
                }
                Ok(())
            }
            Self::HardwareTrace { bytes } => write!(
                f,
                "stepped over {} of hardware trace; `perf inject --itrace` turns it into samples",
                counted(*bytes, "byte")
            ),
            Self::UnknownRecords { records } => write!(f, "skipped {} of unknown type", counted(*records, "record")),
            Self::UnknownFeatures { features } => write!(f, "skipped {} of unknown type", counted(*features, "feature section")),
            Self::LateRecords { records } => {
                write!(f, "{} came too late for time order, and were taken as they came", counted(*records, "record"))
            }
            Self::UnfinishedRecord { bytes } => write!(f, "the last {bytes} bytes are an unfinished record, and were not read"),
            Self::Counted { what, count } => write!(f, "{what}: {}", Grouped(*count)),
            Self::UnreadFrames { lines, first, first_text } => write!(
                f,
                "could not read {} of what looks like a stack, so errors may be missing; the first is {first}: `{}`",
                counted(*lines, "line"),
                crate::text::printable(first_text.as_bytes())
            ),
            Self::SkippedLines { lines } => write!(f, "skipped {} outside any stack", counted(*lines, "line")),

            Self::TruncatedStacks { stacks, copied_bytes } => {
                let remedy = match copied_bytes {
                    Some(LARGEST_COPY..) => {
                        "no larger copy of the stack can be had, so build with frame pointers and record with `-g`"
                    }
                    Some(32768..) => "record with the largest copy of the stack, `--call-graph dwarf,65528`",
                    _ => "record with a larger copy of the stack, such as `--call-graph dwarf,32768`, or up to 65528",
                };
                write!(f, "{stacks} of stacks were cut short: {remedy}; without a new recording, only --join-stacks can complete some")
            }
            Self::ChainsAtLimit { stacks, limit } => {
                write!(f, "{stacks} of stacks stop at the limit of {limit} frames, and lack their outer callers; ")?;
                if *limit < DEFAULT_CHAIN_LIMIT {
                    return f.write_str("record with `-g`, without a number of frames");
                }
                let more = limit.saturating_add(1).saturating_mul(8).min(8000);
                write!(
                    f,
                    "raise it with `sysctl kernel.perf_event_max_stack={more}` and record again, or use \
                     `--call-graph dwarf,65528`"
                )
            }
            Self::NoFramePointers { stacks } => write!(
                f,
                "{stacks} of stacks have no callers, as happens in code without frame pointers; build with \
                 `-fno-omit-frame-pointer`, or record with `--call-graph dwarf`; {JVM_FRAME_POINTERS}"
            ),
            Self::HiddenInterpreter { interpreter } => {
                let remedy = match interpreter {
                    Interpreter::Python => {
                        "Python; record with `stackmill record`, run 3.12 or later with `-X perf`, or record with `py-spy record --format raw`"
                    }
                    Interpreter::Jvm => "Java; let the JVM warm up first, or record with async-profiler",
                    Interpreter::V8 => "JavaScript; run Node with `--perf-basic-prof --interpreted-frames-native-stack`",
                    Interpreter::Ruby => "Ruby; record with `rbspy record --format collapsed`",
                    Interpreter::Php => "PHP; record with a profiler of PHP that writes folded stacks, such as Excimer",
                    Interpreter::Perl => "Perl; record with Devel::NYTProf, whose `nytprofcalls` writes folded stacks",
                    Interpreter::Lua => "Lua; record with a profiler of Lua that writes folded stacks",
                };
                write!(f, "the stacks show the interpreter's own functions, and not those written in {remedy}")
            }
            Self::BrokenStacks { stacks } => write!(
                f,
                "{stacks} of stacks end early, in code without unwind information: JIT code, or a binary that is \
                 missing, was built without it, or is not x86-64 or aarch64; {JVM_FRAME_POINTERS}"
            ),
            Self::NoCallers => f.write_str("the samples have no callers; record with `-g` or `--call-graph dwarf` to get stacks"),

            Self::ModuleNotFound { module, frames, refusal, remedy } => {
                let refusal = refusal.as_deref().unwrap_or("not found");
                write!(f, "no names for {module} ({frames} of frames): {refusal}; {remedy}")
            }
            Self::ModuleStripped { module, frames, samples, refusal } => {
                let frames = extent(*frames, *samples);
                let refusal = refusal.as_ref().map(|refusal| format!(" ({refusal})")).unwrap_or_default();
                write!(f, "no names for {module} ({frames}): it is stripped{refusal}; {GET_DEBUG_INFO}; or tell its functions apart with --split-unnamed")
            }
            Self::ModuleUnnamedInTrace { module, frames, samples } => {
                let frames = extent(*frames, *samples);
                write!(f, "no names for {module} ({frames}): the trace has none")
            }
            Self::MoreModules { modules } => {
                write!(f, "{} lack names; `stackmill info` lists them all", counted(*modules, "more module"))
            }
            Self::FramesOutsideModules { frames } => write!(
                f,
                "{frames} of frames lie in no known module, as happens in assembly and other code without frame pointers; \
                 build with them, or record with `--call-graph dwarf`; {JVM_FRAME_POINTERS}"
            ),
            Self::UnverifiedBinaries { first, others, is_from_perf } => {
                let others = if *others == 0 { " is".to_owned() } else { format!(" and {others} more are") };
                let remedy = if *is_from_perf { "; record with `--buildid-mmap`" } else { "" };
                write!(f, "the trace has no build ID to confirm that {first}{others} what was recorded{remedy}")
            }
            Self::JitOnOtherClock => f.write_str(
                "JIT code was replaced during the recording, and its times are on another clock; record with `-k mono`",
            ),
            Self::DamagedJitFile { file } => {
                write!(f, "{file} is damaged, as by a run of NUL bytes, so some JIT code lacks its name or has an older one")
            }
            Self::UnnamedJitCode { file, frames } => write!(
                f,
                "{file} lacks the JIT code of {frames} of frames, so it is older than that code or of another run; have \
                 it written after the recording, as with `jcmd PID Compiler.perfmap`"
            ),
            Self::MissingDebugFiles { module, files, first } => write!(
                f,
                "{module} lacks inlined frames: {} not found, such as {first}; use --debug-dir",
                counted(*files, "debug file")
            ),
            Self::DamagedDebugInfo { module } => {
                write!(f, "{module} may lack inlined frames: its debug information is damaged, or past a limit")
            }
            Self::RefusedFile { module, refusal } => write!(f, "{module}: did not use {refusal}"),
            Self::NoDebugInfo { binary, refusal, fallback } => {
                let refusal = refusal.as_ref().map(|refusal| format!(" (did not use {refusal})")).unwrap_or_default();
                write!(f, "{binary} has no debug information{refusal}, so {fallback}; {GET_DEBUG_INFO}")
            }
            Self::Debuginfod { complaint } => write!(f, "debuginfod: {complaint}"),
            Self::ProbeCaveat { spec, caveat } => write!(f, "`{spec}`: {caveat}"),

            Self::OtherEvents { shown, others } => write!(
                f,
                "showing the event {shown}; --event chooses among the others: {}",
                NamedCount::list(others, "sample")
            ),
            Self::TraceLeftOut { events } => {
                write!(f, "left out, since it has only other events: {}", NamedCount::list(events, "sample"))
            }
            Self::TracesLeftOut { merged, left_out } => write!(
                f,
                "merged {}, and left out {}; --event chooses another, and `--by event` gives each a root",
                NamedCount::list(std::slice::from_ref(merged), "trace"),
                NamedCount::list(left_out, "trace")
            ),
            Self::SomeHaveOtherEvents { merged } => {
                write!(f, "merged {merged}; some traces have other events too, which batch --manifest lists")
            }
            Self::AbsentRoot { key } => write!(f, "--by {key} adds no root, since the samples have no {key}"),
            Self::UnmatchedPaths { files, first } => write!(
                f,
                "--path-labels does not match {}, read without those labels; the first is {first}",
                counted(*files, "file")
            ),
            Self::EstimatedDates => f.write_str(
                "dates are estimated from paths or from the times of files, since the input has none; perf records \
                 them with `-k mono`",
            ),
            Self::NoSamples => f.write_str("there are no samples"),
            Self::AlreadyStored { traces } => write!(f, "the store already had {}", counted(*traces, "trace")),
            Self::StoredInPart { traces } => {
                write!(f, "the store had the start of {}, and got only the rest", counted(*traces, "log"))
            }
            Self::OutsideStore { days: Some((first, last)) } => write!(f, "the store has samples from {first} to {last}"),
            Self::OutsideStore { days: None } => f.write_str("the store is empty"),
            Self::TooOldToKeep { dates } => {
                write!(f, "--keep dropped the samples of {} that had just been added", counted(*dates, "date"))
            }
            Self::StoreWithoutCheckpoint => {
                f.write_str("without --checkpoint, another run adds the same samples to the store again")
            }
            Self::CompactionFailed { cause } => write!(f, "the store's small files were not merged: {cause}"),
            Self::LostNames { before, after } => write!(
                f,
                "one side has lost its names, so its functions only seem to change: {before} of frames are unnamed before, and {after} after; store each run as pprof while its binary exists"
            ),
            Self::NothingPassed => f.write_str("no sample passed the filters"),
            Self::MoreWarnings { has_manifest: true } => f.write_str("there are more warnings; batch --manifest lists them all"),
            Self::MoreWarnings { has_manifest: false } => f.write_str("there are more warnings"),

            Self::UnlikeEvents { before, after } => write!(f, "the traces weigh different things, {before} and {after}"),
            Self::CountsArePeriods { period } => write!(f, "all counts are multiples of {period}, which is taken for one sample"),
            Self::CountsMayBePeriods => f.write_str(
                "its counts are taken for samples; if they are periods, noise will look significant: fold with \
                 `--weight samples`, or keep pprof files",
            ),
            Self::NoSampleCounts => f.write_str(
                "no count of samples stands behind its figures, so noise cannot be tested for, and every change is \
                 taken as real",
            ),

            Self::MissingInput { path } => write!(f, "{path} does not exist"),
            Self::LateSamples { samples } => {
                write!(f, "{} came after their window had closed, and went into extra parts", counted(*samples, "sample"))
            }
            Self::Gap { path, bytes: Some(bytes) } => write!(
                f,
                "{path}: a gap of at least {}, which were removed or truncated before they were read",
                counted(*bytes, "byte")
            ),
            Self::Gap { path, bytes: None } => write!(
                f,
                "{path}: a gap of unknown size, since a file was removed or truncated and may not have been read to its end"
            ),
            Self::Truncated { path } => write!(
                f,
                "{path} was truncated with no copy beside it, so what was written just before that may be missing"
            ),
            Self::TakenAsRotated { path, origin } => write!(
                f,
                "{path} is taken for a rotated file of {origin}, and has its labels; give a log of its own as a PATH"
            ),
            Self::LeftUnread { files, bytes, has_checkpoint } => write!(
                f,
                "stopped with about {} unread in {}; {}",
                counted(*bytes, "byte"),
                counted(*files, "file"),
                if *has_checkpoint { "the next run goes on there" } else { "with --checkpoint, a restart would go on there" }
            ),
            Self::AbsentNameKey { key } => {
                write!(f, "an output's name has {{{key}}}, but no sample had such a label")
            }
            Self::NameTaken { path } => {
                write!(f, "{path} exists already, and is left as it is; such windows go into extra parts")
            }
            Self::WindowRemoved { path } => write!(f, "{path} was removed while it was being written"),
            Self::MixedEvents { first, other } => write!(
                f,
                "{other} does not add up with {first}, and is written apart where a window has both; put {{event}} into \
                 the output's name, or use `--by event` or --event"
            ),
            Self::ServingMetrics { address } => write!(f, "the metrics are at http://{address}/metrics"),
            Self::PushFailed { cause } => write!(f, "a push failed, and will be tried again: {cause}"),
            Self::PushesDropped { profiles, cause } => {
                write!(f, "{} could not be pushed: {cause}", counted(*profiles, "profile"))
            }
            Self::PushesLeft { profiles, spool } => {
                write!(f, "the next run will push the {} left in {spool}", counted(*profiles, "profile"))
            }
            Self::Retention { seconds } => write!(f, "only the last {seconds} s are shown"),
            Self::NoMatch => f.write_str("no function matches the pattern"),
            Self::SourcesRead { paths } => write!(f, "read {}", paths.join(", ")),
            Self::SourceNotFound { paths } => {
                let others = if paths.len() > 1 { format!(" and {} more", paths.len() - 1) } else { String::new() };
                let first = paths.first().map_or("", String::as_str);
                write!(f, "found no source for {first}{others}; use --source-dir or --source-map")
            }
            Self::SourceChanged { path, has_other_checksum: true } => {
                write!(f, "{path} has changed since it was compiled, as its checksum shows, so its lines may be the wrong ones")
            }
            Self::SourceChanged { path, has_other_checksum: false } => {
                write!(f, "{path} is newer than the code that ran, so it may have changed, and its lines may be the wrong ones")
            }
            Self::NoCode { module } => write!(
                f,
                "no instructions for {module}: the recorded build was not found, or is not x86-64 or aarch64; use --debug-dir or --sysroot"
            ),
            Self::Suggestion { option, stacks } => {
                let words = match option {
                    Suggestion::SplitUnnamed => "end in unnamed code; --split-unnamed tells its functions apart",
                    Suggestion::HideStd => "end in a runtime or a standard library; --hide-std counts that to its callers",
                    Suggestion::CollapseCycles => "are deeply recursive; --collapse-cycles merges the repeats",
                };
                write!(f, "{stacks} of stacks {words}")
            }
            Self::UnknownExtension { path } => {
                write!(f, "{path} has the extension of no format, and is folded text; --format chooses")
            }
            Self::ReversedInlineMarks => f.write_str("pprof tells inlined frames by their position, so --reverse marks the wrong ones"),
            Self::ThinnedPage { parts, stand_in, affects_self } => write!(
                f,
                "to keep this page small, call paths under {}% are drawn as {stand_in}, so totals of functions can be \
                 too low{}; `stackmill view` shows all",
                percent(1, *parts),
                if *affects_self { ", as can their self" } else { "" }
            ),

            Self::Worded { message } => f.write_str(message),
        }
    }
}
