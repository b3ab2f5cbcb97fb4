//! One pass over one trace: the threads, and the channels between them.
//!
//! ```text
//! feed ──jobs──▶ workers ──results──▶ collector (the caller's thread) ──▶ sample outputs
//!   └───────────receipts, in order────────▲
//! ```

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use crossbeam_channel::{Receiver, Sender, bounded, select_biased};
use stackmill_filter::Criteria;
use stackmill_model::{Module, Place, Text};
use stackmill_symbolizer::ModuleRegistry;

use crate::error::input_name;
use crate::feed::{Fed, Job, Outlet, feed};
use crate::naming::name_sites;
use crate::open::Opened;
use crate::threads::{builder, panicked, start, unstarted};
use crate::worker::{BatchResult, Harvest, MAX_REJECTIONS, Needs, Worker};
use crate::{Error, ErrorKind};

/// Batches are cut at about 2 MiB, so this budgets the input in flight.
const BATCHES_PER_WORKER: usize = 3;
const MODULES_AHEAD: usize = 256;

pub(crate) type RowSink<'a> = &'a mut dyn FnMut(&BatchResult) -> Result<(), Error>;

pub(crate) struct Pass<'a> {
    pub path: &'a Path,
    pub criteria: Criteria,
    pub needs: &'a Needs,
    pub registry: Arc<ModuleRegistry>,
    pub jobs: usize,
}

pub(crate) struct Passed {
    pub fed: Fed,
    pub harvests: Vec<Harvest>,
    /// The first few records that were rejected.
    pub rejections: Vec<(Place, String)>,
}

impl Pass<'_> {
    pub fn run(
        &self,
        open: impl FnOnce() -> Result<Opened, Error> + Send + 'static,
        rows: RowSink<'_>,
    ) -> Result<Passed, Error> {
        let (job_sender, jobs) = bounded(BATCHES_PER_WORKER * self.jobs);
        let (receipt_sender, receipts) = bounded(BATCHES_PER_WORKER * self.jobs);
        let outlet = Outlet { jobs: job_sender, receipts: receipt_sender };
        let (path, criteria, needs) = (PathBuf::from(self.path), self.criteria.clone(), self.needs.clone());
        let registry = self.registry.clone();
        let decode = move || {
            let mut opened = open()?;
            if let Some(host) = opened.decoder.sampled_kernel() {
                // Only a head start, like the thread below.
                let _ = start("kallsyms", move || registry.expect_kernel(&host));
            }
            feed(&path, opened, criteria, &needs, &outlet)
        };
        // Not scoped: when the run fails, this thread may be waiting on a pipe, and is left behind.
        let (fed_sender, fed) = bounded(1);
        start("decoder", move || _ = fed_sender.send(catch_unwind(AssertUnwindSafe(decode))))?;

        let (module_sender, modules) = bounded::<Arc<Module>>(MODULES_AHEAD);
        let registry = self.registry.clone();
        // Naming waits for whatever this thread is in the middle of, so nobody has to join it.
        let prepare = move || modules.iter().for_each(|module| registry.prepare(&module));
        start("debuginfo", prepare)?;

        let (rejections, harvests) = thread::scope(|scope| {
            let (stop, stopped) = bounded::<()>(0);
            let spawn = |_| {
                let (jobs, stopped, modules) = (jobs.clone(), stopped.clone(), module_sender.clone());
                builder("worker")
                    .spawn_scoped(scope, move || self.work(&jobs, &stopped, &modules))
                    .map_err(unstarted)
            };
            let workers = (0..self.jobs).map(spawn).collect::<Result<Vec<_>, _>>()?;
            drop(jobs);
            let rejections = collect(receipts, rows);
            drop(stop);
            let harvests: Vec<_> =
                workers.into_iter().map(|worker| worker.join().map_err(panicked)?).collect();
            let harvests = harvests.into_iter().collect::<Result<Vec<_>, _>>()?;
            Ok((rejections?, harvests))
        })?;
        let fed = fed.recv().map_err(|cause| Error::new(ErrorKind::Internal, cause))?.map_err(panicked)??;
        let rejections = rejections
            .into_iter()
            .map(|(place, cause)| (place.after_lines(fed.lines_before), cause))
            .collect();
        Ok(Passed { fed, harvests, rejections })
    }

    fn work(
        &self,
        jobs: &Receiver<Job>,
        stopped: &Receiver<()>,
        modules: &Sender<Arc<Module>>,
    ) -> Result<Harvest, Error> {
        let new_worker =
            || Worker::new(self.needs, &self.registry, Text::from(input_name(self.path).as_bytes()));
        let mut worker = new_worker();
        while let Some(job) = select_biased!(recv(stopped) -> _ => None, recv(jobs) -> job => job.ok()) {
            // Preparing is only a head start, so it does not matter if that thread is busy or gone.
            worker.run(job).into_iter().for_each(|module| _ = modules.try_send(module));
            if worker.is_stale() {
                let mut harvest = std::mem::replace(&mut worker, new_worker()).finish();
                let named = name_sites(std::slice::from_ref(&harvest), &self.registry, 1)?;
                harvest.counts.retired.absorb(named);
                worker.succeed(harvest.counts);
            }
        }
        Ok(worker.finish())
    }
}

fn collect(
    receipts: Receiver<Receiver<BatchResult>>,
    rows: RowSink<'_>,
) -> Result<Vec<(Place, String)>, Error> {
    let (mut rejections, mut lines) = (Vec::new(), 0);
    for receipt in receipts {
        let result = receipt.recv().map_err(|_| Error::new(ErrorKind::Internal, "a worker has stopped"))?;
        rows(&result)?;
        let room = MAX_REJECTIONS - rejections.len();
        rejections.extend(
            result.rejections.into_iter().take(room).map(|(place, cause)| (place.after_lines(lines), cause)),
        );
        lines += result.lines;
    }
    Ok(rejections)
}

#[cfg(test)]
mod tests {
    use stackmill_decoder::{DecodeError, Decoder, Findings, Step};
    use stackmill_model::{Batch, Event, Sample, Stack, Visitor};

    use super::*;

    /// A stream that never ends, and panics in the stage named.
    struct Endless(&'static str);

    impl Decoder for Endless {
        fn step(&mut self) -> Result<Step, DecodeError> {
            assert_ne!(self.0, "decoder", "planted fault");
            Ok(Step::Batch(Box::new(Self(self.0))))
        }

        fn finish(self: Box<Self>) -> Findings {
            Findings::default()
        }
    }

    impl Batch for Endless {
        fn byte_size(&self) -> usize {
            1
        }

        fn decode(&self, visitor: &mut dyn Visitor) {
            let event = Arc::new(Event::unnamed());
            let mut sample = Sample::new(&event, 1);
            if visitor.admit(&mut sample) {
                assert_ne!(self.0, "worker", "planted fault");
                visitor.keep(&sample, Stack::Sites(&[]));
            }
        }
    }

    #[test]
    fn a_failure_in_any_stage_ends_an_endless_run_with_its_message() {
        for (stage, jobs) in [("decoder", 2), ("worker", 1), ("worker", 4), ("sink", 2)] {
            let registry = Arc::new(ModuleRegistry::new(Default::default(), Arc::default()));
            let needs = Needs { rows: true, ..Needs::default() };
            let pass =
                Pass { path: Path::new("-"), criteria: Criteria::default(), needs: &needs, registry, jobs };
            let open = move || {
                Ok(Opened {
                    format: "test",
                    decoder: Box::new(Endless(stage)),
                    notices: Vec::new(),
                    lines_before: 0,
                })
            };
            let error = pass.run(open, &mut |_| Err(Error::usage("planted fault"))).err().unwrap();
            assert!(error.to_string().contains("planted fault"), "{stage}: {error}");
        }
    }
}
