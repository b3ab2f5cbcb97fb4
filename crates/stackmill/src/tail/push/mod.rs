//! `--push`: sends each window to Pyroscope.
//!
//! A window goes into the spool as it goes into any output, exactly once. A thread sends what is there, and removes a
//! request only when the server has answered. So a request can arrive twice, but is never lost in silence.

mod request;
mod spool;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;
use std::{env, fs, io};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use stackmill_aggregator::Profile;
use stackmill_http::{Endpoint, Reply};
use stackmill_model::{Diagnostic, LabelKey, LabelSelection, LabelSet};
use stackmill_sys::threads::{self, ThreadError, lock};

use self::spool::Spool;
use super::publisher::Publisher;
use crate::error::Error;
use crate::plan::Plan;
use crate::progress::Progress;

const PATH: &str = "/push.v1.PusherService/Push";
/// Besides those that the user gives, these labels tell series apart.
const SERIES_KEYS: [&str; 3] = ["container", "host", "service"];
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(60);
/// How long the end of a run waits for the spool to empty.
const LAST_WAIT: Duration = Duration::from_secs(10);

struct State {
    spool: Spool,
    /// Set when the run is over, so that the next failure is the last.
    is_ending: bool,
    has_ended: bool,
    dropped: u64,
    /// Why the first of them was.
    drop_cause: Option<String>,
    /// Why the last attempt failed, if it did.
    failure: Option<String>,
}

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    progress: Progress,
}

pub(super) struct Pusher {
    shared: Arc<Shared>,
    pub folder: PathBuf,
    /// The labels of a series.
    pub selection: LabelSelection,
    has_new_requests: bool,
}

impl Pusher {
    pub fn start(plan: &Plan, url: &str) -> Result<Self, Error> {
        let endpoint = Endpoint::new(url, PATH, &headers()).map_err(Error::in_option("--push"))?;
        let spool = Spool::open(&plan.config, url)?;
        let mut selection = LabelSelection::of(&SERIES_KEYS.map(|key| LabelKey::named(key.as_bytes())));
        selection.add(&Vec::from_iter(plan.labelling.keys().cloned()));
        let folder = spool.folder.clone();
        let state =
            State { spool, is_ending: false, has_ended: false, dropped: 0, drop_cause: None, failure: None };
        let shared = Arc::new(Shared {
            state: Mutex::new(state),
            changed: Condvar::new(),
            progress: plan.progress.clone(),
        });
        let own = shared.clone();
        threads::spawn("push", move || own.send_all(&endpoint)).map_err(ThreadError::Unstarted)?;
        Ok(Self { shared, folder, selection, has_new_requests: true })
    }

    /// Stages a request, which gets into the spool with the next commit.
    pub fn stage(
        &mut self,
        profile: &Profile,
        labels: &LabelSet,
        roots: &[LabelKey],
        publisher: &mut Publisher,
    ) -> Result<(), Error> {
        let request =
            request::encode(profile, labels, roots).map_err(|cause| Error::output(&self.folder, cause))?;
        publisher.stage(&self.folder, Spool::new_name(), &request)?;
        self.has_new_requests = true;
        Ok(())
    }

    /// To be called after a commit.
    pub fn send_new(&mut self) {
        if !std::mem::take(&mut self.has_new_requests) {
            return;
        }
        let mut state = lock(&self.shared.state);
        let dropped = state.spool.refresh();
        if dropped > 0 {
            self.shared.note_dropped(
                &mut state,
                dropped,
                format!(
                    "the spool is full at {} MiB or {} profiles",
                    spool::MAX_BYTES >> 20,
                    spool::MAX_FILES
                ),
            );
        }
        self.shared.note_change(&state);
    }

    /// Gives the server a last chance to take what is left.
    pub fn finish(mut self) -> Vec<Diagnostic> {
        self.send_new();
        let mut state = lock(&self.shared.state);
        state.is_ending = true;
        self.shared.changed.notify_all();
        let waited = self.shared.changed.wait_timeout_while(state, LAST_WAIT, |state| !state.has_ended);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);

        let mut diagnostics = Vec::new();
        if let Some(cause) = state.drop_cause.take() {
            diagnostics.push(Diagnostic::PushesDropped { profiles: state.dropped, cause });
        }
        if state.spool.len() > 0 {
            diagnostics.extend(state.failure.take().map(|cause| Diagnostic::PushFailed { cause }));
            let (profiles, spool) = (state.spool.len() as u64, self.folder.display().to_string());
            diagnostics.push(Diagnostic::PushesLeft { profiles, spool });
        }
        diagnostics
    }
}

impl Drop for Pusher {
    fn drop(&mut self) {
        lock(&self.shared.state).has_ended = true;
        self.shared.changed.notify_all();
    }
}

/// The variables have the names that Pyroscope's own agents read.
fn headers() -> Vec<(&'static str, String)> {
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let mut headers =
        vec![("content-type", "application/proto".to_owned()), ("content-encoding", "gzip".to_owned())];
    if let Some(user) = variable("PYROSCOPE_BASIC_AUTH_USER") {
        let password = variable("PYROSCOPE_BASIC_AUTH_PASSWORD").unwrap_or_default();
        headers.push((
            "authorization",
            format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))),
        ));
    } else if let Some(token) = variable("PYROSCOPE_AUTH_TOKEN") {
        headers.push(("authorization", format!("Bearer {token}")));
    }
    headers.extend(variable("PYROSCOPE_TENANT_ID").map(|tenant| ("x-scope-orgid", tenant)));
    headers
}

enum Attempt {
    Taken,
    /// Asking again would not help.
    Refused(String),
    Failed(String),
}

fn attempt(endpoint: &Endpoint, path: &Path) -> Attempt {
    let body = match fs::read(path) {
        Ok(body) => body,
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Attempt::Refused("it has gone from the spool".to_owned());
        }
        Err(error) => return Attempt::Failed(format!("cannot read {}: {error}", path.display())),
    };
    let Reply { status, text } = match endpoint.post(body) {
        Ok(reply) => reply,
        Err(cause) => return Attempt::Failed(cause),
    };
    let answer = format!("the server answered {status} {text}").trim_end().to_owned();
    match status {
        200..300 => Attempt::Taken,
        // Only these are about the profile itself. A wrong URL or password can be put right.
        400 | 413 | 422 => Attempt::Refused(answer),
        401 | 403 => Attempt::Failed(format!(
            "{answer}; set PYROSCOPE_BASIC_AUTH_USER and PYROSCOPE_BASIC_AUTH_PASSWORD"
        )),
        _ => Attempt::Failed(answer),
    }
}

impl Shared {
    fn send_all(&self, endpoint: &Endpoint) {
        let mut pause = FIRST_PAUSE;
        while let Some((path, is_last_chance)) = self.next_request() {
            let result = attempt(endpoint, &path);
            let mut state = lock(&self.state);
            let remove = |state: &mut State| {
                state
                    .spool
                    .remove(&path)
                    .err()
                    .map(|error| format!("cannot remove {}: {error}", path.display()))
            };
            let failure = match result {
                Attempt::Taken => {
                    self.progress.update_following(|counts| counts.pushes += 1);
                    remove(&mut state)
                }
                Attempt::Refused(cause) => {
                    self.note_dropped(&mut state, 1, cause);
                    remove(&mut state)
                }
                Attempt::Failed(cause) => Some(cause),
            };
            let Some(cause) = failure else {
                state.failure = None;
                pause = FIRST_PAUSE;
                self.note_change(&state);
                continue;
            };
            self.progress.update_following(|counts| counts.failed_pushes += 1);
            if state.failure.replace(cause.clone()).is_none() {
                self.progress.announce(&Diagnostic::PushFailed { cause });
            }
            if is_last_chance {
                break;
            }
            drop(
                self.changed.wait_timeout_while(state, with_jitter(pause), |state| {
                    !state.is_ending && !state.has_ended
                }),
            );
            pause = (pause * 2).min(MAX_PAUSE);
        }
        lock(&self.state).has_ended = true;
        self.changed.notify_all();
    }

    /// Waits for a request, and tells whether the run is over. `None` once there will be no more.
    fn next_request(&self) -> Option<(PathBuf, bool)> {
        let is_idle = |state: &mut State| state.spool.len() == 0 && !state.is_ending && !state.has_ended;
        let state =
            self.changed.wait_while(lock(&self.state), is_idle).unwrap_or_else(PoisonError::into_inner);
        state.spool.oldest().filter(|_| !state.has_ended).map(|path| (path, state.is_ending))
    }

    fn note_dropped(&self, state: &mut State, profiles: u64, cause: String) {
        // A server that refuses everything is not to fill the log.
        if (state.dropped + 1).is_power_of_two() || profiles > 1 {
            self.progress.announce(&Diagnostic::PushesDropped { profiles, cause: cause.clone() });
        }
        state.dropped += profiles;
        state.drop_cause.get_or_insert(cause);
        self.progress.update_following(|counts| counts.dropped_pushes += profiles);
    }

    fn note_change(&self, state: &State) {
        self.progress.update_following(|counts| {
            counts.spooled_profiles = state.spool.len() as u64;
            counts.spooled_bytes = state.spool.bytes;
        });
        self.changed.notify_all();
    }
}

/// Between half of a pause and all of it, so that many hosts do not come back at once.
fn with_jitter(pause: Duration) -> Duration {
    pause.mul_f64(0.5 + f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX) / 2.0)
}
