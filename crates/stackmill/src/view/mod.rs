//! `view`: reads traces into a timeline, and serves the page that explores it.

mod live;

use std::sync::Arc;
use std::time::Duration;

use stackmill_engine::Delivery;
use stackmill_model::text::percent;
use stackmill_viewer::{Server, SharedState};

use crate::branches::Branches;
use crate::error::{Error, ErrorKind};
use crate::output::Outputs;
use crate::output::about::about;
use crate::output::caption::{caption, title_of};
use crate::pipeline::{Pipeline, on_own_thread};
use crate::plan::Plan;
use crate::query_input::QueryInput;
use crate::report::answer::Report;
use crate::summary::Summary;

/// It serves until it is dropped.
pub struct Viewer {
    plan: Arc<Plan>,
    branches: Branches,
    /// `None` for a trace that is followed.
    input: Option<QueryInput>,
    page: Arc<SharedState>,
    server: Server,
}

impl Viewer {
    /// Port 0 is any free one.
    pub fn start(pipeline: Pipeline, port: u16) -> Result<Self, Error> {
        let (plan, page) = (pipeline.plan, Arc::<SharedState>::default());
        let mut branches = Branches::for_query(&plan)?;
        branches.require_timeline(0)?;
        plan.check_name_sources()?;
        let input = (plan.config.follow.is_none() && plan.config.record.is_none())
            .then(|| QueryInput::new(&plan, &plan.config.traces))
            .transpose()?;
        let progress = plan.progress.clone();
        let activity = move || match progress.bytes_total().filter(|&total| progress.bytes_read() < total) {
            Some(total) => format!("Reading, {:.0}%…", percent(progress.bytes_read(), total)),
            None => format!("Working: {}…", progress.activity()),
        };
        let refuse = |cause| {
            Error::new(ErrorKind::Output, format_args!("cannot listen on port {port} of 127.0.0.1: {cause}"))
        };
        Ok(Self {
            server: Server::start(port, page.clone(), activity).map_err(refuse)?,
            plan,
            branches,
            input,
            page,
        })
    }

    /// The address of the page, with its token.
    pub fn url(&self) -> String {
        self.server.url()
    }

    /// Runs the pipeline's recording, and shows it as it grows.
    pub fn record(&self) -> Result<(Option<Report>, Summary), Error> {
        on_own_thread(|| live::record(&self.plan, &self.branches, &self.page))
    }

    /// Returns when the trace has ended. `announce` is called once it is clear that there will be something to see.
    pub fn read(&self, retention: Duration, announce: impl FnOnce() + Send) -> Result<Summary, Error> {
        let Self { plan, branches, input, page, .. } = self;
        let mut announce = Some(announce);
        let mut announce_once = move || announce.take().map_or((), |announce| announce());
        on_own_thread(|| {
            let outputs = Outputs::for_stats(&plan.config)?;
            let Some(input) = input else {
                announce_once();
                return outputs.finish(&plan.config, live::follow(plan, branches, page, retention)?);
            };
            if input.is_batch {
                announce_once();
            }
            let merged = input.read(plan, branches, &mut |delivery| {
                if matches!(delivery, Delivery::Batch { samples: 1.. }) {
                    announce_once();
                }
                plan.progress.check_not_stopped()
            })?;
            let about =
                about(&plan.config, input.is_batch, &caption(title_of(&plan.config.traces), &merged.log));
            let timeline = merged.profiles[0].timeline(&branches.plans[0].naming_with_cuts());
            let summary = outputs.finish(&plan.config, merged.log)?;
            page.show(timeline, about);
            announce_once();
            Ok(summary)
        })
    }
}
