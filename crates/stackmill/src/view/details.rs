//! What the served page asks of a profile beyond its timeline.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use stackmill_aggregator::{Breakdown, Profile};
use stackmill_model::LabelKey;
use stackmill_sys::threads::{self, lock};
use stackmill_viewer::{Details, SharedState};

use super::finished;
use crate::commands::run_command;
use crate::error::Error;
use crate::outliers::Outliers;
use crate::output::sources::source_of;
use crate::plan::Plan;
use crate::query_input::QueryInput;

pub(super) struct ProfileDetails {
    plan: Arc<Plan>,
    /// Each answer builds a whole tree, so they take turns.
    profile: Mutex<Profile>,
    events: Vec<String>,
    by_event: Mutex<BTreeMap<String, Arc<SharedState>>>,
}

impl ProfileDetails {
    pub fn new(plan: Arc<Plan>, profile: Profile, events: Vec<String>) -> Self {
        Self { plan, profile: Mutex::new(profile), events, by_event: Mutex::default() }
    }
}

impl Details for ProfileDetails {
    fn source(&self, function: &[u8], narrow: &dyn Fn(&Profile) -> Profile) -> Value {
        source_of(&self.plan, &narrow(&lock(&self.profile)), function)
    }

    fn outliers(&self, key: &LabelKey) -> Value {
        let profile = lock(&self.profile);
        json!(Outliers::of(
            Breakdown::of(std::slice::from_ref(&profile), key, &self.plan.naming_across_runs()),
            key
        ))
    }

    fn with_event(&self, event: &str) -> Arc<SharedState> {
        let start_reading = || {
            let page = Arc::<SharedState>::default();
            let (plan, event, events, own_page) =
                (self.plan.clone(), event.to_owned(), self.events.clone(), page.clone());
            let read = move || {
                if let Err(error) = run_command(&plan, || read_event(&plan, event, events, &own_page)) {
                    own_page.fail(error.to_string());
                }
            };
            if let Err(cause) = threads::spawn("event", read) {
                page.fail(cause.to_string());
            }
            page
        };
        lock(&self.by_event).entry(event.to_owned()).or_insert_with(start_reading).clone()
    }
}

fn read_event(first: &Plan, event: String, events: Vec<String>, page: &SharedState) -> Result<(), Error> {
    let mut config = first.config.clone();
    config.filters.event = vec![event];
    config.follow = None;
    let plan = first.for_pass(config)?;
    let branches = super::branches_of(&plan)?;
    let input = QueryInput::new(&plan, &plan.config.traces)?;
    let merged = input.read(&plan, &branches, &mut |_| plan.progress.check_not_stopped())?;
    finished::show(&plan, &branches, &input, &merged, events, page);
    Ok(())
}
