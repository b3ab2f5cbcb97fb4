//! The threads of one pass over one trace, and the channels between them.

use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use crossbeam_channel::{Receiver, Sender, bounded, select_biased};
use stackmill_model::Module;
use stackmill_symbolizer::ModuleRegistry;
use stackmill_sys::threads::{self, ThreadError, lock};

use crate::builder::Builder;
use crate::collector::Collector;
use crate::dispatcher::{Dispatch, Dispatcher, InputEnd};
use crate::input::OpenTrace;
use crate::job::{Job, JobResult};
use crate::live::{LiveDispatcher, LiveInput};
use crate::requirements::Requirements;
use crate::result::{Delivery, Failure, TraceResult};

/// Batches are cut at about 2 MiB, so these budget the input in flight.
const BATCHES_PER_WORKER: usize = 2;
const SPARE_BATCHES: usize = 2;
const MODULES_AHEAD: usize = 256;

pub struct Engine {
    pub requirements: Arc<Requirements>,
    pub registry: Arc<ModuleRegistry>,
    pub jobs: usize,
    /// Whether the trace is so small that threads would cost more than they give. Never for one that can block.
    pub is_small: bool,
}

/// A builder that its worker and the collector take turns with.
struct SharedBuilder<'a> {
    builder: Mutex<Builder<'a>>,
    /// Held while waiting for the builder, so that a busy worker cannot keep the collector out.
    queue: Mutex<()>,
}

impl<'a> SharedBuilder<'a> {
    fn lock(&self) -> MutexGuard<'_, Builder<'a>> {
        let _waiting = lock(&self.queue);
        lock(&self.builder)
    }
}

/// A job, and where its result goes.
type Task = (Job, Sender<JobResult>);

impl Engine {
    /// `open` runs on the thread that will run the decoder, and `deliver` on this one.
    pub fn run<E: Send + 'static>(
        &self,
        open: impl FnOnce() -> Result<OpenTrace, E> + Send + 'static,
        deliver: &mut dyn FnMut(Delivery<'_>) -> Result<(), E>,
    ) -> Result<TraceResult, Failure<E>> {
        let (requirements, workers) = (self.requirements.clone(), self.workers());
        let open = move || Ok(Dispatcher::new(open().map_err(Failure::Caller)?, requirements, workers)?);
        self.run_dispatcher(open, deliver)
    }

    /// Like [`Self::run`], for an input that closes windows as it goes.
    pub fn run_live<E: Send + 'static>(
        &self,
        open: impl FnOnce() -> Result<Box<dyn LiveInput>, E> + Send + 'static,
        deliver: &mut dyn FnMut(Delivery<'_>) -> Result<(), E>,
    ) -> Result<TraceResult, Failure<E>> {
        let (requirements, workers) = (self.requirements.clone(), self.workers());
        let open = move || Ok(LiveDispatcher::new(open().map_err(Failure::Caller)?, &requirements, workers));
        self.run_dispatcher(open, deliver)
    }

    fn workers(&self) -> usize {
        if self.is_small { 1 } else { self.jobs }
    }

    fn run_dispatcher<D: Dispatch, E: Send + 'static>(
        &self,
        open: impl FnOnce() -> Result<D, Failure<E>> + Send + 'static,
        deliver: &mut dyn FnMut(Delivery<'_>) -> Result<(), E>,
    ) -> Result<TraceResult, Failure<E>> {
        threads::catch(|| {
            if self.is_small { self.run_here(open, deliver) } else { self.run_threads(open, deliver) }
        })?
    }

    fn run_here<D: Dispatch, E>(
        &self,
        open: impl FnOnce() -> Result<D, Failure<E>>,
        deliver: &mut dyn FnMut(Delivery<'_>) -> Result<(), E>,
    ) -> Result<TraceResult, Failure<E>> {
        let mut dispatcher = open()?;
        let builder = self.new_builder();
        let mut collector = Collector::new(&self.requirements, &self.registry, self.jobs);
        while let Some(job) = dispatcher.next_job() {
            let result = builder.lock().run(job);
            let take_epochs = |last, is_end| builder.lock().take_epochs_through(last, is_end);
            collector.take(result, take_epochs, deliver).map_err(Failure::Caller)?;
        }
        Ok(collector.finish(dispatcher.finish()?))
    }

    fn run_threads<D: Dispatch, E: Send + 'static>(
        &self,
        open: impl FnOnce() -> Result<D, Failure<E>> + Send + 'static,
        deliver: &mut dyn FnMut(Delivery<'_>) -> Result<(), E>,
    ) -> Result<TraceResult, Failure<E>> {
        // A piece takes many times the memory of its batch.
        let in_flight =
            if self.requirements.pieces { self.jobs } else { BATCHES_PER_WORKER * self.jobs + SPARE_BATCHES };
        let (task_sender, tasks) = bounded(in_flight);
        // The receipts let the collector take results in order. Since they are bounded, a slow output stops the reader.
        let (receipt_sender, receipts) = bounded(in_flight);
        let (end_sender, end) = bounded(1);
        let registry = self.registry.clone();
        let dispatch = move || {
            let mut dispatcher = open()?;
            if let Some(host) = dispatcher.sampled_kernel() {
                // Only a head start, so it does not matter if the thread cannot be started.
                let _ = threads::spawn("kallsyms", move || registry.expect_kernel(&host));
            }
            dispatch(dispatcher, &task_sender, &receipt_sender)
        };
        // Not scoped: when the run fails, this thread may be waiting on a pipe, and is left behind.
        threads::spawn("decoder", move || _ = end_sender.send(threads::catch(dispatch)))
            .map_err(ThreadError::Unstarted)?;

        let (module_sender, modules) = bounded::<Arc<Module>>(MODULES_AHEAD);
        let registry = self.registry.clone();
        // Naming waits for whatever this thread is in the middle of, so nobody has to join it.
        threads::spawn("debuginfo", move || modules.iter().for_each(|module| registry.prepare(&module)))
            .map_err(ThreadError::Unstarted)?;

        let builders: Vec<_> = (0..self.jobs).map(|_| self.new_builder()).collect();
        let mut collector = Collector::new(&self.requirements, &self.registry, self.jobs);
        thread::scope(|scope| {
            let (stop, stopped) = bounded::<()>(0);
            let mut workers = Vec::new();
            for builder in &builders {
                let (tasks, stopped, modules) = (tasks.clone(), stopped.clone(), &module_sender);
                workers.push(threads::spawn_joinable(scope, "worker", move || {
                    work(builder, &tasks, &stopped, modules)
                })?);
            }
            drop(tasks);
            let collected = self.collect(&mut collector, &builders, receipts, deliver);
            drop(stop);
            let joined: Vec<_> = workers.into_iter().map(threads::join).collect();
            joined.into_iter().collect::<Result<(), _>>()?;
            collected
        })?;
        let end = end.recv().map_err(|_| ThreadError::Panicked(None))???;
        Ok(collector.finish(end))
    }

    fn new_builder(&self) -> SharedBuilder<'_> {
        SharedBuilder {
            builder: Mutex::new(Builder::new(&self.requirements, &self.registry)),
            queue: Mutex::new(()),
        }
    }

    fn collect<E>(
        &self,
        collector: &mut Collector<'_>,
        builders: &[SharedBuilder<'_>],
        receipts: Receiver<Receiver<JobResult>>,
        deliver: &mut dyn FnMut(Delivery<'_>) -> Result<(), E>,
    ) -> Result<(), Failure<E>> {
        let take_epochs = |last, is_end| {
            let take = |builder: &SharedBuilder<'_>| builder.lock().take_epochs_through(last, is_end);
            threads::map(self.jobs, builders.iter().collect(), take).into_iter().flatten().collect()
        };
        for receipt in receipts {
            let result = receipt.recv().map_err(|_| ThreadError::Panicked(None))?;
            collector.take(result, take_epochs, deliver).map_err(Failure::Caller)?;
        }
        Ok(())
    }
}

fn dispatch<E>(
    mut dispatcher: impl Dispatch,
    tasks: &Sender<Task>,
    receipts: &Sender<Receiver<JobResult>>,
) -> Result<InputEnd, Failure<E>> {
    while let Some(job) = dispatcher.next_job() {
        let (reply, receipt) = bounded(1);
        if receipts.send(receipt).is_err() || tasks.send((job, reply)).is_err() {
            // A later stage has failed, and reports that itself.
            return Err(ThreadError::Panicked(None).into());
        }
    }
    Ok(dispatcher.finish()?)
}

fn work(
    builder: &SharedBuilder<'_>,
    tasks: &Receiver<Task>,
    stopped: &Receiver<()>,
    modules: &Sender<Arc<Module>>,
) {
    while let Some((job, reply)) =
        select_biased!(recv(stopped) -> _ => None, recv(tasks) -> task => task.ok())
    {
        let mut builder = builder.lock();
        // The collector is gone only if the run has failed.
        let _ = reply.send(builder.run(job));
        for module in builder.take_new_modules() {
            // Preparing is only a head start, so it does not matter if that thread is busy or gone.
            let _ = modules.try_send(module);
        }
    }
}
