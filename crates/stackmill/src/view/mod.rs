//! `view`: reads traces into a timeline, and serves the page that explores it.

mod details;
mod events;
mod finished;
mod live;
mod status;

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use stackmill_engine::Delivery;
use stackmill_model::text::percent;
use stackmill_sys::FileId;
use stackmill_viewer::{Activity, Server, SharedState};

use self::status::LiveStatus;
use crate::branches::Branches;
use crate::commands::{Pipeline, run_command};
use crate::error::{Error, ErrorKind};
use crate::output::Outputs;
use crate::plan::Plan;
use crate::query_input::QueryInput;
use crate::report::answer::Report;
use crate::store::is_store;
use crate::summary::Summary;

/// How often a trace that has ended is looked at.
const REPLACEMENT_POLL: Duration = Duration::from_millis(100);

/// Serves the page until it is dropped.
pub struct Viewer {
    plan: Arc<Plan>,
    branches: Branches,
    /// `None` for a trace that is followed.
    input: Option<QueryInput>,
    page: Arc<SharedState>,
    status: Arc<LiveStatus>,
    server: Server,
}

fn branches_of(plan: &Plan) -> Result<Branches, Error> {
    let mut branches = Branches::for_query(plan)?;
    branches.require_timeline(0)?;
    Ok(branches)
}

impl Viewer {
    /// Port 0 is any free one.
    pub fn start(pipeline: Pipeline, port: u16) -> Result<Self, Error> {
        let (plan, page) = (pipeline.plan, Arc::<SharedState>::default());
        let branches = branches_of(&plan)?;
        plan.check_name_sources()?;
        let input = (plan.config.follow.is_none() && plan.config.record.is_none())
            .then(|| QueryInput::new(&plan, &plan.config.traces))
            .transpose()?;
        let progress = plan.progress.clone();
        let status = Arc::new(LiveStatus::new(plan.config.traces.clone()));
        let live_status = input.is_none().then(|| status.clone());
        let activity = move || Activity {
            reading: match progress.bytes_total().filter(|&total| progress.bytes_read() < total) {
                Some(total) => format!("Reading, {:.0}%…", percent(progress.bytes_read(), total)),
                None => format!("Working: {}…", progress.activity()),
            },
            live: live_status.as_ref().map(|status| status.words()),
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
            status,
        })
    }

    /// The address of the page, with its token.
    pub fn url(&self) -> String {
        self.server.url()
    }

    /// Runs the pipeline's recording, and shows it as it grows.
    pub fn record(&self) -> Result<(Option<Report>, Summary), Error> {
        run_command(&self.plan, || live::record(&self.plan, &self.branches, &self.page, &self.status))
    }

    /// Returns when the trace has ended. `announce` is called once it is clear that there will be something to see.
    pub fn read(&self, retention: Duration, announce: impl FnOnce() + Send) -> Result<Summary, Error> {
        let Self { plan, branches, input, page, status, .. } = self;
        let mut announce = Some(announce);
        let mut announce_once = move || announce.take().map_or((), |announce| announce());
        run_command(&self.plan, || {
            let outputs = Outputs::for_stats(&plan.config)?;
            let Some(input) = input else {
                announce_once();
                return outputs.finish(&plan.config, live::follow(plan, branches, page, status, retention)?);
            };
            if input.is_batch {
                announce_once();
            }
            if plan.config.traces.iter().all(|path| is_store(path)) {
                finished::preview(plan, input, page)?;
                announce_once();
            }
            let merged = input.read(plan, branches, &mut |delivery| {
                if matches!(delivery, Delivery::Batch { samples: 1.. }) {
                    announce_once();
                }
                plan.progress.check_not_stopped()
            })?;
            let families = merged.events.iter().map(|event| &event.family);
            let events = events::to_offer(plan, branches, &merged.profiles[0], families);
            finished::show(plan, branches, input, &merged, events, page);
            let summary = outputs.finish(&plan.config, merged.log)?;
            announce_once();
            Ok(summary)
        })
    }

    /// After a followed file has ended, waits until another is at its path, as when perf starts again. Returns false
    /// at once for any other input, and when the run is stopped.
    pub fn wait_for_replacement(&self) -> bool {
        let ([path], Some(_)) = (&self.plan.config.traces[..], &self.plan.config.follow) else {
            return false;
        };
        let stamp = || {
            let file = path.metadata().ok().filter(|metadata| metadata.is_file())?;
            Some((FileId::of(&file), file.len()))
        };
        let Some(ended) = stamp() else { return false };
        while !self.plan.progress.is_stop_requested() {
            if stamp().is_some_and(|stamp| stamp != ended) {
                return true;
            }
            thread::sleep(REPLACEMENT_POLL);
        }
        false
    }
}
