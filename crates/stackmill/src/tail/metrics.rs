//! `--metrics`: the run's figures, in Prometheus's text format.

use std::fmt::{Display, Write};
use std::net::TcpListener;

use stackmill_http::{Request, Response, Server};
use stackmill_model::Diagnostic;

use crate::config::syntax;
use crate::error::{Error, ErrorKind};
use crate::progress::Progress;

pub(super) fn serve(address: &str, progress: &Progress) -> Result<Server, Error> {
    let address = syntax::listening_address(address).map_err(Error::in_option("--metrics"))?;
    let watched = progress.clone();
    let server = TcpListener::bind(&address)
        .and_then(|listener| Server::start(listener, move |request| respond(request, &watched)))
        .map_err(|cause| {
            Error::new(ErrorKind::Output, format_args!("cannot listen on {address}: {cause}"))
        })?;
    progress.announce(&Diagnostic::ServingMetrics { address: server.address().to_string() });
    Ok(server)
}

fn respond(request: &Request, progress: &Progress) -> Response {
    if request.path() != "/metrics" {
        return Response::error(404, "the metrics are at /metrics");
    }
    if !request.is_get_or_head() {
        return Response::error(405, "only GET is understood");
    }
    Response {
        status: 200,
        content_type: "text/plain; version=0.0.4; charset=utf-8",
        headers: &[],
        body: text(progress),
    }
}

fn text(progress: &Progress) -> String {
    let counts = progress.following();
    let samples = counts.samples;
    let read = samples.read.max(progress.samples_read().saturating_add(samples.rejected));
    let last_window = counts.last_window.unwrap_or(0) as f64 / 1e9;
    let metrics: [(&str, &dyn Display, &str); 18] = [
        ("samples_read_total", &read, "Samples read, whether kept or not."),
        ("samples_kept_total", &samples.kept, "Samples in windows that have closed."),
        ("samples_filtered_total", &samples.filtered, "Samples that a filter or a transform left out."),
        ("samples_rejected_total", &samples.rejected, "Samples that could not be decoded."),
        ("samples_lost_total", &progress.samples_lost(), "Samples that the recorder dropped."),
        ("samples_late_total", &counts.late_samples, "Samples that went into an extra part of their window."),
        ("gaps_total", &counts.gaps, "Times that a file went before it was known to be read to its end."),
        ("gap_bytes_total", &counts.gap_bytes, "Bytes that are known to be missing in gaps."),
        ("lag_bytes", &progress.bytes_behind(), "Bytes that have been written and not yet read."),
        ("lag_seconds", &counts.lag.as_secs_f64(), "How long some file has not been read to its end."),
        ("files", &counts.files, "Files that are being followed."),
        ("windows_total", &counts.windows, "Windows written, counting each extra part."),
        ("last_window_timestamp_seconds", &last_window, "When the last window was written, or 0."),
        ("pushes_total", &counts.pushes, "Profiles that the server has taken."),
        ("push_failures_total", &counts.failed_pushes, "Attempts to push that failed and will be repeated."),
        ("pushes_dropped_total", &counts.dropped_pushes, "Profiles that were refused, or left a full spool."),
        ("spool_profiles", &counts.spooled_profiles, "Profiles that wait to be pushed."),
        ("spool_bytes", &counts.spooled_bytes, "The size of the profiles that wait to be pushed."),
    ];
    let mut text = String::new();
    for (name, value, help) in metrics {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        // Writing to a string cannot fail.
        let _ = write!(
            text,
            "# HELP stackmill_{name} {help}\n# TYPE stackmill_{name} {kind}\nstackmill_{name} {value}\n"
        );
    }
    text
}
