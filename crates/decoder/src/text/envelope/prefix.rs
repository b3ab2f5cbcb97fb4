//! Envelopes that are a prefix of the line.

use bstr::ByteSlice;

use super::Opened;
use super::wrapping::{Field, Wrapping};
use crate::text::escapes::unescape_syslog;
use crate::text::search::LineSearch;
use crate::text::stamp::Stamp;
use crate::text::syntax::{decimal, is_digits, nanoseconds};

/// Docker cuts longer lines, and `docker logs -t` gives each part a stamp.
const DOCKER_PART: usize = 16 << 10;
const LEVELS: [&str; 10] =
    ["trace", "debug", "info", "notice", "warn", "warning", "error", "fatal", "critical", "panic"];

/// The text after one space. An editor may have removed that of an empty message.
#[inline]
fn after_space(text: &[u8]) -> Option<&[u8]> {
    if text.is_empty() { Some(text) } else { text.strip_prefix(b" ") }
}

/// A word and the text after the one space that ends it.
#[inline]
fn word(text: &[u8]) -> (&[u8], &[u8]) {
    match text.iter().position(|&byte| byte == b' ') {
        Some(space) => (&text[..space], &text[space + 1..]),
        None => (text, b""),
    }
}

fn is_name(text: &[u8]) -> bool {
    text.first().is_some_and(u8::is_ascii_alphanumeric)
        && text.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.@".contains(byte))
        && !LEVELS.iter().any(|level| text.eq_ignore_ascii_case(level.as_bytes()))
}

/// `2026-12-26T20:41:16.070591247Z stderr F message`, as containerd and CRI-O write.
pub(super) fn cri<'a>(line: &'a [u8], wrapping: &mut Wrapping, _: &'a mut Vec<u8>) -> Opened<'a> {
    let Some((stamp, rest)) = wrapping.stamp_at_start(line) else { return Opened::Bare };
    let Some(rest) = rest.strip_prefix(b" std") else { return Opened::Bare };
    let (stream, rest) = word(rest);
    let (tags, message) = word(rest);
    if !matches!(stream, b"out" | b"err") || !matches!(tags, [b'F' | b'P'] | [b'F' | b'P', b':', ..]) {
        return Opened::Bare;
    }
    wrapping.date(stamp);
    wrapping.add(Field::Other, stream);
    wrapping.is_partial = tags.starts_with(b"P");
    Opened::Message(message)
}

/// `[pod/shop-7d9c6/web] message`, from `kubectl logs --prefix`.
pub(super) fn kubectl<'a>(line: &'a [u8], wrapping: &mut Wrapping, _: &'a mut Vec<u8>) -> Opened<'a> {
    let (source, message) = word(line);
    let names = source.strip_prefix(b"[pod/").and_then(|names| names.strip_suffix(b"]")?.around_first("/"));
    let Some((pod, container)) = names else { return Opened::Bare };
    wrapping.add(Field::Pod, pod);
    wrapping.add(Field::Container, container);
    Opened::Message(message)
}

/// `web-1  | message`, from Docker Compose.
pub(super) fn compose<'a>(line: &'a [u8], wrapping: &mut Wrapping, _: &'a mut Vec<u8>) -> Opened<'a> {
    let (container, rest) = word(line);
    let Some(rest) = rest.trim_ascii_start().strip_prefix(b"|").filter(|_| is_name(container)) else {
        return Opened::Bare;
    };
    let Some(message) = after_space(rest) else {
        return Opened::Bare;
    };
    // Swarm adds the task and the node to the replica's number.
    let replica = container
        .around_last(".")
        .filter(|_| container.contains(&b'@'))
        .map_or(container, |(replica, _)| replica);
    let numbered = replica.rfind_byteset(b"-_.").filter(|&at| is_digits(&replica[at + 1..]));
    wrapping.add(Field::Service, numbered.map_or(container, |at| &container[..at]));
    wrapping.add(Field::Container, container);
    wrapping.is_doubtful = numbered.is_none();
    Opened::Message(message)
}

fn bracketed_stamp(line: &[u8]) -> Option<(Stamp, &[u8])> {
    let (stamp, rest) = Stamp::at_start(line.strip_prefix(b"[")?)?;
    Some((stamp, rest.strip_prefix(b"]")?))
}

/// `2026-12-26T20:41:24.041281982Z message`, from `docker logs -t`, `kubectl logs --timestamps` or a CI service.
pub(super) fn timestamp<'a>(line: &'a [u8], wrapping: &mut Wrapping, buffer: &'a mut Vec<u8>) -> Opened<'a> {
    let Some((stamp, rest)) = wrapping.stamp_at_start(line).or_else(|| bracketed_stamp(line)) else {
        return Opened::Bare;
    };
    let Some(mut message) = after_space(rest) else { return Opened::Bare };
    wrapping.date(stamp);
    wrapping.is_doubtful =
        line.len() - rest.len() < "2026-12-26T20:41:24.041281982Z".len() || line[10] != b'T';
    if message.len() <= DOCKER_PART {
        return Opened::Message(message);
    }
    buffer.clear();
    while let Some((part, rest)) = message.split_at_checked(DOCKER_PART)
        && let Some((Stamp::Exact(_), [b' ', rest @ ..])) = Stamp::at_start(rest)
    {
        buffer.extend_from_slice(part);
        message = rest;
    }
    buffer.extend_from_slice(message);
    Opened::Message(buffer)
}

/// The date of syslog and of `journalctl`'s short forms, and what follows its space.
fn syslog_date(line: &[u8]) -> Option<(Option<Stamp>, &[u8])> {
    if let Some((stamp, rest)) = Stamp::at_start(line) {
        let rest = rest.strip_prefix(b" ")?;
        // `-o short-full` starts with the weekday, and names its zone.
        let has_zone_name = matches!(stamp, Stamp::Local(_))
            && line.get(4).is_some_and(u8::is_ascii_digit)
            && line[3] == b' ';
        return Some((Some(stamp), if has_zone_name { word(rest).1 } else { rest }));
    }
    if let Some(text) = line.strip_prefix(b"[") {
        let (uptime, rest) = word(text.trim_ascii_start());
        return decimal(uptime.strip_suffix(b"]")?).map(|_| (None, rest));
    }
    let (seconds, rest) = word(line);
    let unix_ns = nanoseconds(decimal(Some(seconds).filter(|seconds| seconds.len() == 17)?)?)?;
    Some((Some(Stamp::Exact(unix_ns.try_into().ok()?)), rest))
}

/// `shop[123]:` or `kernel:`.
fn tag(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let text = text.strip_suffix(b":")?;
    let (name, pid) = text.strip_suffix(b"]").and_then(|text| text.around_first("[")).unwrap_or((text, b""));
    (!name.is_empty() && name.find_byteset(b":[]").is_none()).then_some((name, pid))
}

/// What follows the date in RFC 5424: `host shop 123 - - message`.
fn structured_syslog<'a>(text: &'a [u8], wrapping: &mut Wrapping) -> Option<&'a [u8]> {
    let (stamp, rest) = Stamp::at_start(text)?;
    let mut fields = rest.strip_prefix(b" ")?.splitn_str(5, " ");
    let (host, name, pid, _, rest) =
        (fields.next()?, fields.next()?, fields.next()?, fields.next()?, fields.next()?);
    let message = match rest.strip_prefix(b"-") {
        Some(rest) => after_space(rest)?,
        None => rest.around_first("] ").map_or(&[][..], |(_, message)| message),
    };
    wrapping.date(stamp);
    for (field, value) in [(Field::Host, host), (Field::Service, name), (Field::Pid, pid)] {
        wrapping.add(field, if value == b"-" { b"" } else { value });
    }
    Some(message.strip_prefix("\u{feff}".as_bytes()).unwrap_or(message))
}

/// `Dec 26 20:41:22 host shop[123]: message`. Heroku's has no host, nor has that of `--no-hostname`.
fn traditional_syslog<'a>(line: &'a [u8], wrapping: &mut Wrapping) -> Option<&'a [u8]> {
    let (stamp, rest) = syslog_date(line)?;
    let (host, after_host) = word(rest);
    if let Some((name, dyno)) = tag(host).filter(|(_, dyno)| dyno.contains(&b'.')) {
        wrapping.date(stamp?);
        wrapping.add(Field::Service, name);
        wrapping.add(Field::Container, dyno);
        return Some(after_host);
    }
    let has_host = !tag(host).is_some_and(|(name, pid)| is_digits(pid) || name == b"kernel");
    let (host, (name, message)) =
        if has_host { (host, word(after_host)) } else { (&[][..], (host, after_host)) };
    let (name, pid) = tag(name).filter(|_| !has_host || is_name(host))?;
    // A program's own lines, and the kernel's, can start with a time, a word and a colon too.
    let is_syslogs_date = matches!(stamp, Some(Stamp::WithoutYear(_) | Stamp::Exact(_)));
    if !is_digits(pid) && name != b"kernel" && !(is_syslogs_date && pid.is_empty()) {
        return None;
    }
    if let Some(stamp) = stamp {
        wrapping.date(stamp);
    }
    wrapping.add(Field::Host, host);
    wrapping.add(Field::Service, name);
    wrapping.add(Field::Pid, pid);
    wrapping.margin = line.len() - message.len();
    Some(message)
}

/// syslog's files and messages, and the short forms of `journalctl`.
pub(super) fn syslog<'a>(line: &'a [u8], wrapping: &mut Wrapping, buffer: &'a mut Vec<u8>) -> Opened<'a> {
    let priority = line.strip_prefix(b"<").and_then(|line| line.around_first(">"));
    let message = match priority.filter(|(number, _)| is_digits(number)) {
        Some((_, [b'1', b' ', rest @ ..])) => structured_syslog(rest, wrapping),
        Some((_, rest)) => traditional_syslog(rest, wrapping),
        None => traditional_syslog(line, wrapping),
    };
    match message {
        Some(message) if message.contains(&b'#') => {
            buffer.clear();
            unescape_syslog(message, buffer);
            wrapping.is_unescaped = true;
            Opened::Message(buffer.strip_suffix(b"\n").unwrap_or(buffer))
        }
        Some(message) => Opened::Message(message),
        None => Opened::Bare,
    }
}
