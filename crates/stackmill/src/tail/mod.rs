//! `tail`: the same pipeline on a trace that has not ended, with a profile for each window.

mod bookmark;
mod checkpoint;
mod following;
mod opening;
mod resume;
mod windows;

use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};

use stackmill_filter::EventChoice;

use self::bookmark::Mark;
use self::checkpoint::{Checkpoint, Position};
use self::following::Following;
use self::windows::Windows;
use crate::gather::gather_from;
use crate::lane::Lanes;
use crate::open::Opened;
use crate::outputs::Outputs;
use crate::pass::RowSink;
use crate::plan::Plan;
use crate::worker::Needs;
use crate::{Error, Sink, Summary};

pub(crate) fn run(plan: &Arc<Plan>, sink: Option<Box<dyn Sink>>) -> Result<Summary, Error> {
    let (config, follow) = (&plan.config, plan.config.follow.clone().unwrap_or_default());
    let lanes = Lanes::new(plan, sink, true)?;
    let outputs = Outputs::open(config, &[])?;
    plan.check_name_sources()?;
    let checkpoint = follow.checkpoint.as_deref().map(|path| Checkpoint::open(path, config)).transpose()?;
    let (marks, resumed) =
        (channel(), checkpoint.as_ref().and_then(|checkpoint| checkpoint.saved.position.clone()));
    let (events, needs) = (lanes.events(plan), lanes.needs(plan));
    let mut windows = Windows::new(lanes, &follow, checkpoint, marks.1);
    let gathered = self::follow(plan, resumed, events, &needs, marks.0, &mut |result| windows.take(result));
    // After a failure of the input, what was read is still emitted.
    let closed = if gathered.as_ref().is_err_and(|error| error.kind() != crate::ErrorKind::Input) {
        Ok(())
    } else {
        windows.finish()
    };
    let mut summary = gathered.and_then(|summary| closed.map(|()| summary))?;
    summary.absorb(Summary { notices: windows.notices(), ..Summary::default() });
    outputs.finish(config, summary)
}

/// Reads a growing trace to its end. With each batch, `marks` gets where in the input that lies.
fn follow(
    plan: &Arc<Plan>,
    resumed: Option<Position>,
    events: EventChoice,
    needs: &Needs,
    marks: Sender<Mark>,
    rows: RowSink<'_>,
) -> Result<Summary, Error> {
    let open = |_: &_| {
        let (plan, marks, resumed) = (plan.clone(), marks.clone(), resumed.clone());
        move || {
            let decoder = Box::new(Following::new(&plan, marks, resumed)?);
            Ok(Opened { format: "tail", decoder, notices: Vec::new(), lines_before: 0 })
        }
    };
    gather_from(plan, &plan.config.traces, events, needs, open, rows).map(|gathered| gathered.summary)
}

/// The same for a caller that keeps no position.
pub(crate) fn follow_from_start(
    plan: &Arc<Plan>,
    needs: &Needs,
    rows: RowSink<'_>,
) -> Result<Summary, Error> {
    let (marks, _) = channel();
    follow(plan, None, plan.criteria.events.clone(), needs, marks, rows)
}
