//! The dates of samples.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::support::{decode, fixture, text_fixture};

fn utc(date: &str) -> Option<i64> {
    Some(format!("{date}Z").parse::<Timestamp>().unwrap().as_nanosecond() as i64)
}

fn local(date: &str) -> Option<i64> {
    Some(TimeZone::system().to_timestamp(date.parse::<DateTime>().unwrap()).unwrap().as_nanosecond() as i64)
}

fn is_sample(line: &&str) -> bool {
    line.contains(" cpu-clock:u: ")
}

/// The date that `perf script -F +tod` printed for each sample, in UTC.
fn printed_dates(text: &str) -> Vec<String> {
    text.lines()
        .filter(is_sample)
        .map(|line| line.split_whitespace().collect::<Vec<_>>()[2..4].join(" "))
        .collect()
}

#[test]
fn the_reference_time_gives_the_dates_that_perf_prints() {
    let expected: Vec<_> =
        printed_dates(&text_fixture("recordings/dated.txt")).iter().map(|date| utc(date)).collect();
    for name in ["recordings/dated.data", "recordings/dated.txt"] {
        let decoded = decode(fixture(name));
        assert_eq!(decoded.dates(), expected, "{name}");
        assert!(!decoded.header.clock.unwrap().is_estimated);
        // The text's header has microseconds.
        let last = decoded.samples.last().unwrap().time.unwrap();
        assert_eq!(decoded.header.last_time.unwrap() / 1000, last / 1000, "{name}");
    }
}

#[test]
fn without_a_header_the_time_of_day_is_local_with_or_without_times() {
    let text = text_fixture("recordings/dated.txt");
    let expected: Vec<_> = printed_dates(&text).iter().map(|date| local(date)).collect();
    let (_, timed) = text.split_once("\n#\n").unwrap();
    assert_eq!(decode(timed).dates(), expected);
    let without_time = |line: &str| {
        let time = line.split(' ').find(|word| is_sample(&line) && word.ends_with(':'));
        time.map_or(line.to_owned(), |time| line.replace(time, "")) + "\n"
    };
    let untimed = decode(timed.lines().map(without_time).collect::<String>());
    assert_eq!(untimed.samples[0].time, None);
    assert_eq!(untimed.dates(), expected);
}

#[test]
fn a_trace_that_gives_no_date_has_no_clock() {
    for name in ["recordings/two-events.data", "logs/recorded/perf-script.txt", "logs/recorded/valgrind.txt"]
    {
        assert!(decode(fixture(name)).dates().iter().all(Option::is_none), "{name}");
    }
    let payload = "app 7 [000] 1.000000: probe:log: text=2026-12-25 17:40:13.000001\n\t1f main (/app)\n";
    assert_eq!(decode(payload).dates(), [None]);
}

#[test]
fn mono_and_sysprof_date_their_start() {
    // As mprof-report prints it, and as the capture's header spells it.
    for (name, start) in [("calls.mlpd", "2026-12-25 20:09:00"), ("known.syscap", "2026-12-25 20:09:02")] {
        let header = decode(fixture(&format!("runtimes/recorded/{name}"))).header;
        let error = header.clock.unwrap().date_of(header.time_zero) - utc(start).unwrap();
        assert!(error.abs() < 100_000_000, "{name}: {error}");
    }
}

#[test]
fn each_java_dump_has_its_own_local_date() {
    let first = text_fixture("logs/recorded/jstack.txt");
    let both = decode(first.clone() + &first.replace("2026-12-25 17:40:13", "2027-07-01 08:00:00"));
    let mut dates = both.dates();
    dates.dedup();
    assert_eq!(dates, [local("2026-12-25 17:40:13"), local("2027-07-01 08:00:00")]);
    assert_eq!(Some(both.header.clock.unwrap().date_of(both.samples[0].time)), dates[0]);
}

#[test]
fn a_report_without_times_has_one_date() {
    let sample = text_fixture("logs/written/sample.txt")
        .replace("Process:", "Date/Time:       2026-07-04 10:21:28.347 -0600\nProcess:");
    let ghc = text_fixture("logs/written/ghcprof.txt");
    for (report, date) in [(sample, utc("2026-07-04 16:21:28.347")), (ghc, local("2026-01-05 10:00"))] {
        let decoded = decode(report);
        assert!(decoded.dates().iter().all(|own| *own == date));
        assert_eq!(decoded.header.clock.map(|clock| clock.date_of(None)), date);
    }
}
