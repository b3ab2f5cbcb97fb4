//! `view`: reads a trace into a timeline, and serves the page that explores it.

pub(crate) mod about;
mod live;

use std::sync::Arc;
use std::time::Duration;

use stackmill_model::text::percent;
use stackmill_viewer::{Server, SharedState};

use crate::caption::caption;
use crate::gather::gather;
use crate::outputs::Outputs;
use crate::plan::{Plan, check_events};
use crate::worker::Needs;
use crate::{Error, ErrorKind, Pipeline, Summary};

/// It serves until it is dropped.
pub struct Viewer {
    plan: Arc<Plan>,
    stage: Arc<SharedState>,
    server: Server,
}

impl Viewer {
    /// Port 0 is any free one.
    pub fn start(pipeline: Pipeline, port: u16) -> Result<Self, Error> {
        let (plan, stage) = (pipeline.plan, Arc::<SharedState>::default());
        check_events(&plan, Some(&plan.naming.roots))?;
        if plan.config.follow.is_some() { plan.check_name_sources() } else { plan.check_inputs() }?;
        let progress = plan.progress.clone();
        let activity = move || match progress.bytes_total().filter(|&total| progress.bytes_read() < total) {
            Some(total) => format!("Reading, {:.0}%…", percent(progress.bytes_read(), total)),
            None => format!("Working: {}…", progress.activity()),
        };
        let refuse = |cause| {
            Error::new(ErrorKind::Output, format_args!("cannot listen on port {port} of 127.0.0.1: {cause}"))
        };
        Ok(Self { server: Server::start(port, stage.clone(), activity).map_err(refuse)?, plan, stage })
    }

    /// The address of the page, with its token.
    pub fn url(&self) -> String {
        self.server.url()
    }

    /// Returns when the trace has ended. `announce` is called once it is clear that there will be something to see.
    pub fn read(&self, retention: Duration, announce: impl FnOnce()) -> Result<Summary, Error> {
        let (plan, mut announce) = (&self.plan, Some(announce));
        let outputs = Outputs::open(&plan.config, &[])?;
        let mut announce = || announce.take().map_or((), |announce| announce());
        if plan.config.follow.is_some() {
            announce();
            return outputs.finish(&plan.config, live::follow(plan, &self.stage, retention)?);
        }
        let needs =
            Needs { tree: Some(plan.naming.roots.clone()), timeline: true, lines: true, ..plan.needs() };
        let mut gathered =
            gather(plan, &plan.config.traces, plan.criteria.events.clone(), &needs, &mut |result| {
                (result.samples > 0).then(&mut announce);
                plan.progress.check_not_stopped()
            })?;
        let timeline = gathered.take_aggregate()?.timeline(&plan.naming);
        let summary = outputs.finish(&plan.config, gathered.summary)?;
        self.stage.show(timeline, about::about(&plan.config, &caption(&plan.config.traces, &summary)));
        announce();
        Ok(summary)
    }
}
