//! The names of frames, classes and threads.

use std::borrow::Cow;
use std::sync::Arc;

use bstr::ByteSlice;
use stackmill_model::{Frame, Location, ModuleName, Origin};

use super::pools::Value;
use super::settings::Writer;

pub(super) struct Thread<'a> {
    pub name: Option<Cow<'a, [u8]>>,
    /// The system's id. A virtual thread has none.
    pub tid: Option<i64>,
}

impl<'a> Thread<'a> {
    pub fn of(thread: Value<'a>) -> Self {
        Self {
            name: thread.text_of("javaName").or_else(|| thread.text_of("osName")),
            tid: thread.integer_of("osThreadId").map(u64::cast_signed).filter(|&tid| tid > 0),
        }
    }
}

/// `RUNNABLE` for `STATE_RUNNABLE`. async-profiler's `STATE_DEFAULT` says that it did not look.
pub(super) fn state_name(state: Value<'_>) -> Option<Vec<u8>> {
    let name = state.text()?;
    Some(name.strip_prefix(b"STATE_").unwrap_or(&name).to_vec()).filter(|name| name != b"DEFAULT")
}

/// A class as source code spells it: `java.lang.String[]` for `[Ljava/lang/String;`.
pub(super) fn class_name(stored: &[u8]) -> Vec<u8> {
    let dimensions = stored.iter().take_while(|&&byte| byte == b'[').count();
    let element: &[u8] = match &stored[dimensions..] {
        name if dimensions == 0 => name,
        [b'L', name @ .., b';'] => name,
        b"B" => b"byte",
        b"C" => b"char",
        b"D" => b"double",
        b"F" => b"float",
        b"I" => b"int",
        b"J" => b"long",
        b"S" => b"short",
        b"Z" => b"boolean",
        name => name,
    };
    let mut name = without_address(element).replace("/", ".");
    name.extend(b"[]".repeat(dimensions));
    name
}

/// The class of a lambda or a method handle ends in an address or a hash, which differs in each run and so would
/// keep profiles from merging. No other part of a name starts with a digit.
fn without_address(name: &[u8]) -> &[u8] {
    let is_suffix = |pair: &[u8]| b"/.+".contains(&pair[0]) && pair[1].is_ascii_digit();
    let is_number = |byte: &u8| byte.is_ascii_hexdigit() || b"/.+x".contains(byte);
    let number = name.iter().rposition(|byte| !is_number(byte)).map_or(0, |last| last + 1);
    name[number..].windows(2).position(is_suffix).map_or(name, |suffix| &name[..number + suffix])
}

/// What a stack's frame says.
#[derive(Default)]
pub(super) struct FrameName<'a> {
    /// Empty if the method is unknown.
    function: Vec<u8>,
    /// A native library, or a module of Java.
    module: Cow<'a, [u8]>,
    /// How much of `function` is the outermost class, which gives the source file its name. 0 if there is no source.
    source_len: usize,
    line: u32,
    origin: Origin,
    inlined: bool,
}

impl<'a> FrameName<'a> {
    pub fn of(frame: Value<'a>, writer: Writer) -> Self {
        let Some(method) = frame.field("method").and_then(Value::resolved) else { return Self::default() };
        let name = method.text_of("name").unwrap_or_default();
        let class = method.field("type").and_then(Value::resolved);
        let stored_class = class.and_then(|class| class.text_of("name")).unwrap_or_default();
        let tier = frame.text_of("type").unwrap_or_default();
        let origin = match &*tier {
            b"Kernel" => Origin::Kernel,
            b"JIT compiled" | b"C1 compiled" | b"Inlined" => Origin::Jit,
            _ => Origin::User,
        };
        let line =
            frame.integer_of("lineNumber").and_then(|line| u32::try_from(line as i32).ok()).unwrap_or(0);
        let plain = Self { line, origin, inlined: *tier == *b"Inlined", ..Self::default() };
        // For the JDK, a native frame is a method of Java that is declared `native`.
        let is_machine_code =
            writer == Writer::AsyncProfiler && matches!(&*tier, b"Native" | b"C++" | b"Kernel");
        if is_machine_code || stored_class.is_empty() || name.is_empty() {
            let module = if is_machine_code { stored_class } else { Cow::default() };
            return Self { function: name.into_owned(), module, ..plain };
        }
        let module = class.and_then(|class| class.field("package")?.field("module")?.text_of("name"));
        let class = class_name(&stored_class);
        let source_len = if line == 0 { 0 } else { class.find_byte(b'$').unwrap_or(class.len()) };
        Self {
            function: [&class, &b"."[..], &name].concat(),
            source_len,
            module: module.unwrap_or_default(),
            ..plain
        }
    }

    /// Whether the pools define all that a frame's name is made of.
    pub fn is_defined(frame: Value<'_>) -> bool {
        let has_name = |owner: Value<'_>| owner.field("name").and_then(Value::resolved).is_some();
        frame
            .field("method")
            .is_some_and(|method| has_name(method) && method.field("type").is_some_and(has_name))
    }

    /// Writes bytes that are equal only for equal frames, in any chunk.
    pub fn write_key(&self, key: &mut Vec<u8>) {
        key.clear();
        key.extend([self.origin as u8, self.inlined.into()]);
        key.extend(self.line.to_le_bytes());
        key.extend((self.function.len() as u32).to_le_bytes());
        key.extend_from_slice(&self.function);
        key.extend_from_slice(&self.module);
    }

    pub fn location(&self) -> Location {
        let module = ModuleName { path: (*self.module).into(), build_id: None };
        // No file is recorded, and a line is of little use without one. This is where javac would have it.
        let file = (self.source_len > 0)
            .then(|| [&self.function[..self.source_len].replace(".", "/"), &b".java"[..]].concat().into());
        let location = Location {
            module: (!self.module.is_empty()).then(|| Arc::new(module)),
            origin: self.origin,
            frames: vec![Frame {
                file,
                line: self.line,
                inlined: self.inlined,
                ..Frame::named(&*self.function)
            }],
            ..Location::default()
        };
        if self.function.is_empty() { location.into_unnamed(false) } else { location }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_has_the_same_name_in_every_run() {
        let cases = [
            ("java/util/Map$Entry", "java.util.Map$Entry"),
            ("[[Ljava/lang/String;", "java.lang.String[][]"),
            ("[B", "byte[]"),
            ("B", "B"),
            ("a/b/c1", "a.b.c1"),
            ("shop/Till$$Lambda$14/1831932724", "shop.Till$$Lambda$14"),
            ("shop/Till$$Lambda$14+0x0000000800c03000/1831932724", "shop.Till$$Lambda$14"),
            ("shop/Till$$Lambda.0x00007f5c2c001200", "shop.Till$$Lambda"),
            ("java/lang/invoke/LambdaForm$MH/0x0000000099044a10", "java.lang.invoke.LambdaForm$MH"),
        ];
        for (stored, expected) in cases {
            assert_eq!(class_name(stored.as_bytes()).as_bstr(), expected);
        }
    }
}
