//! Why a download failed.

use std::error::Error;
use std::io;

use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;

/// hyper-util does not export it by name.
type TunnelError = <Tunnel<HttpConnector> as tower_service::Service<hyper::Uri>>::Error;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("not found")]
    NotFound,
    #[error("HTTP status {0}{advice}", advice = advice_on_status(*.0))]
    Status(u32),
    #[error("the file is larger than DEBUGINFOD_MAXSIZE")]
    TooLarge,
    #[error("the download took longer than DEBUGINFOD_MAXTIME")]
    TooLong,
    #[error("the download was too slow for DEBUGINFOD_TIMEOUT")]
    Stalled,
    #[error("it did not answer within DEBUGINFOD_TIMEOUT")]
    NoAnswer,
    #[error("the connection broke off before the end of the file")]
    Cut,
    /// No other file would fare better.
    #[error("{0}")]
    Unreachable(String),
    #[error("cannot write to {0}; set DEBUGINFOD_CACHE_PATH to a folder with room")]
    Unwritable(io::Error),
    #[error("{0}")]
    Other(String),
}

impl Failure {
    /// Whether asking again might help.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Status(408 | 429 | 500..) | Self::Cut)
    }

    /// The same failure at the target of a redirect, which says nothing of the server's other files.
    pub fn after_redirect(self) -> Self {
        match self {
            Self::Unreachable(cause) => Self::Other(cause),
            Self::NoAnswer => Self::Stalled,
            other => other,
        }
    }
}

fn advice_on_status(status: u32) -> &'static str {
    match status {
        401 | 403 => "; give credentials in its URL or in DEBUGINFOD_HEADERS_FILE",
        407 => "; give credentials in the proxy's URL",
        _ => "",
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        // The URL may hold a password.
        let error = error.without_url();
        if error.is_connect() {
            return Self::Unreachable(describe_connect_error(&error));
        }
        match find_cause::<hyper::Error>(&error) {
            Some(cause) if cause.is_parse() => Self::Unreachable("its answer is not HTTP".to_owned()),
            Some(_) => Self::Cut,
            None => Self::Other(root_cause(&error).to_string()),
        }
    }
}

fn describe_connect_error(error: &reqwest::Error) -> String {
    #[cfg(feature = "tls")]
    match find_cause(error) {
        Some(cause @ rustls::Error::InvalidCertificate(_)) => {
            return format!("{cause}; for a private CA, name its certificate in SSL_CERT_FILE");
        }
        Some(cause) => return format!("the TLS handshake failed: {cause}"),
        None => {}
    }
    match find_cause(error) {
        Some(TunnelError::ProxyAuthRequired) => {
            format!("the proxy refused a tunnel with {}", Failure::Status(407))
        }
        Some(TunnelError::TunnelUnsuccessful) => "the proxy refused a tunnel".to_owned(),
        _ => format!(
            "cannot connect: {}; check the server's URL, and the proxy's if one is set",
            root_cause(error)
        ),
    }
}

fn find_cause<'a, E: Error + 'static>(mut error: &'a (dyn Error + 'static)) -> Option<&'a E> {
    while !error.is::<E>() {
        error = direct_cause(error)?;
    }
    error.downcast_ref()
}

fn root_cause<'a>(mut error: &'a (dyn Error + 'static)) -> &'a dyn Error {
    while let Some(cause) = direct_cause(error) {
        error = cause;
    }
    error
}

fn direct_cause<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>() {
        // The `source` of an `io::Error` skips the error that it wraps.
        Some(wrapper) => Some(wrapper.get_ref()?),
        None => error.source(),
    }
}
