//! Opens a file, and each member of it if it is an archive, and so on inwards.
//!
//! An archive can only be read from front to back. So each member gets a thread, and the walk feeds
//! it and moves on as soon as the member has been taken on.

use std::io;
use std::ops::ControlFlow;
use std::thread;
use std::time::SystemTime;

use crossbeam_channel::{Sender, bounded};
use stackmill_reader::{Archive, Content, Input, Member, PipeWriter, Progress};
use stackmill_sys::threads;

use super::entry::Kind;

const MAX_NESTING: usize = 8;

/// A file, or a member of an archive.
#[derive(Clone, Debug)]
pub(super) struct Found {
    /// The file's number in each archive around it, outermost first.
    pub position: Vec<u64>,
    /// The file's name in each of those archives.
    pub names: Vec<String>,
    pub size: u64,
    /// The time that its archive gives it.
    pub modified: Option<SystemTime>,
}

/// The archive's walk waits until this is dropped.
pub(super) type MemberGuard = Option<Sender<()>>;

pub(super) trait Visitor: Sync {
    /// Whether to open what is at a position. `Break` if nothing after it is wanted either.
    fn wants(&self, position: &[u64]) -> ControlFlow<(), bool>;

    /// Takes anything that is no archive.
    fn file(&self, found: Found, input: Input, guard: MemberGuard);

    /// Takes what cannot be opened, and an archive that cannot be read to its end.
    fn note(&self, found: Found, kind: Kind);
}

pub(super) fn walk(size: u64, input: io::Result<Input>, progress: &Progress, visitor: &impl Visitor) {
    enter(
        Found { position: Vec::new(), names: Vec::new(), size, modified: None },
        input,
        progress,
        None,
        visitor,
    );
}

fn enter(
    found: Found,
    input: io::Result<Input>,
    progress: &Progress,
    guard: MemberGuard,
    visitor: &impl Visitor,
) {
    let input = match input {
        Ok(input) => input,
        Err(cause) => return visitor.note(found, Kind::Failed(cause.to_string())),
    };
    let Some(archive) = Archive::of(input.head()) else { return visitor.file(found, input, guard) };
    if found.position.len() == MAX_NESTING {
        let cause = format!("archives are nested more than {MAX_NESTING} deep, which is the limit");
        return visitor.note(found, Kind::Failed(cause));
    }
    let (mut members, inner) = (0, progress.for_member());
    let walked = thread::scope(|scope| {
        let walked = archive.walk(input, progress, &mut |Member { name, size, modified, content }| {
            let position = [&found.position[..], &[members]].concat();
            members += 1;
            if !visitor.wants(&position)? {
                return ControlFlow::Continue(());
            }
            let member = Found { position, names: [&found.names[..], &[name]].concat(), size, modified };
            match content {
                Content::Special => {
                    visitor.note(member, Kind::Skipped("it is a link or a device".to_owned()))
                }
                Content::Unreadable(cause) => visitor.note(member, Kind::Failed(cause)),
                Content::File(content) => {
                    let ((pipe, reader), (guard, taken)) = (PipeWriter::new(), bounded(0));
                    let (own, inner) = (member.clone(), &inner);
                    let read =
                        move || enter(own, Input::from_reader(reader, inner), inner, Some(guard), visitor);
                    if let Err(cause) = threads::spawn_in(scope, "member", read) {
                        visitor.note(member, Kind::Failed(format!("cannot start a thread: {cause}")));
                    }
                    pipe.carry(content, size);
                    // Nothing is ever sent.
                    let _ = taken.recv();
                }
            }
            ControlFlow::Continue(())
        });
        // The archive around this one need not wait for the last members.
        drop(guard);
        walked
    });
    if let Err(cause) = walked {
        let kind = if members == 0 { Kind::Failed } else { Kind::CutOff };
        visitor.note(found, kind(format!("the archive cannot be read to its end: {cause}")));
    }
}
