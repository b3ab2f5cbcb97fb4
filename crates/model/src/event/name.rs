//! perf's spellings of an event: `cycles:ppp`, `cpu/cycles,freq=99/P` and `sched:sched_switch`.

/// The letters that perf takes as modifiers.
const MODIFIERS: &str = "ukhpPGHSDIWebRX";
/// The modifiers that people use, which spell next to no word.
const COMMON_MODIFIERS: &str = "ukhpPGH";
/// The events that perf knows by one word, as it does a group of tracepoints.
const ONE_WORD_EVENTS: [&str; 8] =
    ["cycles", "instructions", "branches", "cs", "faults", "migrations", "dummy", "slots"];
/// The terms that say how an event is sampled, not what it counts.
const SAMPLING_TERMS: [&str; 14] = [
    "period",
    "freq",
    "time",
    "call-graph",
    "stack-size",
    "max-stack",
    "nr",
    "inherit",
    "no-inherit",
    "overwrite",
    "no-overwrite",
    "branch_type",
    "percore",
    "cpu",
];

/// What an event counts. Modifiers other than the privilege levels, such as the precision, change only how it
/// is sampled, and a killed recording does not keep them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct PerfName {
    pub plain: String,
    only_user: bool,
    only_kernel: bool,
}

impl PerfName {
    pub fn of(family: &str) -> Self {
        let (plain, modifiers) = match split_terms(family) {
            Some((head, terms, modifiers)) => {
                let (plain, inner) = without_sampling_terms(head, terms);
                (plain, format!("{inner}{modifiers}"))
            }
            None => {
                let (plain, modifiers) = split_modifiers(family);
                (plain.to_owned(), modifiers.to_owned())
            }
        };
        Self { plain, only_user: modifiers.contains('u'), only_kernel: modifiers.contains('k') }
    }

    pub fn is_cpu(&self) -> bool {
        matches!(
            &*self.plain,
            "cpu-clock" | "task-clock" | "cpu-time" | "cycles" | "cpu-cycles" | "ref-cycles"
        )
    }
}

/// Turns `cpu_core/cycles/P` and `cpu_atom/cycles:P/` into `cycles:P`.
pub(super) fn family_of(name: &str) -> String {
    match split_terms(name) {
        Some((pmu, event, "")) if is_hybrid_core(pmu) => event.to_owned(),
        Some((pmu, event, modifiers)) if is_hybrid_core(pmu) => format!("{event}:{modifiers}"),
        _ => name.to_owned(),
    }
}

fn is_hybrid_core(pmu: &str) -> bool {
    matches!(pmu, "cpu_core" | "cpu_atom" | "cpu_lowpower")
        || ["armv8_", "armv9_", "apple_"].iter().any(|prefix| pmu.starts_with(prefix))
}

/// Splits `HEAD/TERMS/MODIFIERS`, whose head is a PMU or an event.
fn split_terms(name: &str) -> Option<(&str, &str, &str)> {
    let (head, rest) = name.split_once('/')?;
    let (terms, modifiers) = rest.split_once('/')?;
    Some((head, terms, modifiers.trim_start_matches(':')))
}

fn counting_terms(terms: &str) -> Vec<&str> {
    let is_sampling =
        |term: &str| SAMPLING_TERMS.contains(&term.split_once('=').map_or(term, |(key, _)| key));
    terms.split(',').filter(|term| !term.is_empty() && !is_sampling(term)).collect()
}

/// Returns the event's name without [`SAMPLING_TERMS`], and the modifiers that stood between the slashes.
fn without_sampling_terms<'a>(head: &'a str, terms: &'a str) -> (String, &'a str) {
    match counting_terms(terms)[..] {
        [] => (head.to_owned(), ""),
        [event] if head == "cpu" && !event.contains('=') => {
            let (plain, modifiers) = split_modifiers(event);
            (plain.to_owned(), modifiers)
        }
        ref rest => (format!("{head}/{}/", rest.join(",")), ""),
    }
}

/// Splits `cycles:ppp`, but not `probe_app:keep`, whose second half only happens to consist of modifiers.
fn split_modifiers(name: &str) -> (&str, &str) {
    let (head, suffix) = name.rsplit_once(':').unwrap_or((name, ""));
    // A hybrid event's family has its terms without the slashes.
    let head = if let [event] = counting_terms(head)[..] { event } else { head };
    let is_raw = head.strip_prefix('r').is_some_and(|code| u64::from_str_radix(code, 16).is_ok());
    let letters = if ONE_WORD_EVENTS.contains(&head) || is_raw || head.contains([':', '-', '.', '=']) {
        MODIFIERS
    } else if head.contains('_') && !head.starts_with("probe_") && !head.starts_with("sdt_") {
        // Arm's and AMD's counters look like groups of tracepoints.
        COMMON_MODIFIERS
    } else {
        ""
    };
    if suffix.chars().all(|letter| letters.contains(letter)) { (head, suffix) } else { (name, "") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_a_family_and_a_plain_form() {
        let cases = [
            ("cpu_core/cycles/", "cycles", "cycles"),
            ("cpu_atom/cycles/P", "cycles:P", "cycles"),
            ("cpu_core/cycles:ppp/", "cycles:ppp", "cycles"),
            ("cpu_core/cycles,freq=99/u", "cycles,freq=99:u", "cycles"),
            ("cycles:u", "cycles:u", "cycles"),
            ("cpu/cycles/P", "cpu/cycles/P", "cycles"),
            ("cpu/cycles:Pu/", "cpu/cycles:Pu/", "cycles"),
            ("cpu/cycles,period=1000/u", "cpu/cycles,period=1000/u", "cycles"),
            ("cpu-clock/freq=999,call-graph=dwarf/", "cpu-clock/freq=999,call-graph=dwarf/", "cpu-clock"),
            ("cpu/event=0x3c,period=9/k", "cpu/event=0x3c,period=9/k", "cpu/event=0x3c/"),
            ("msr/tsc/", "msr/tsc/", "msr/tsc/"),
            ("inst_retired:upp", "inst_retired:upp", "inst_retired"),
            ("r3c:u", "r3c:u", "r3c"),
            ("sched:sched_switch", "sched:sched_switch", "sched:sched_switch"),
            ("sched:sched_switch:k", "sched:sched_switch:k", "sched:sched_switch"),
            ("sched:sched_switch/call-graph=fp/", "sched:sched_switch/call-graph=fp/", "sched:sched_switch"),
            ("probe_app:keep", "probe_app:keep", "probe_app:keep"),
            ("probe_app:up", "probe_app:up", "probe_app:up"),
            ("my_group:peek", "my_group:peek", "my_group:peek"),
            ("link:up", "link:up", "link:up"),
        ];
        for (name, family, plain) in cases {
            assert_eq!((&*family_of(name), &*PerfName::of(family).plain), (family, plain), "{name}");
        }
    }
}
