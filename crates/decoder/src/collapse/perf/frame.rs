//! A frame's line as inferno reads and tidies it.

use bstr::ByteSlice;
use stackmill_model::{Frame, Location};

use crate::collapse::Collapse;
use crate::collapse::tidy::{repair_rust, without_parameters};
use crate::text::syntax::hex;

pub struct FrameLine {
    address: String,
    /// Without its offset, and if Rust's, repaired.
    pub name: String,
    module: String,
}

impl FrameLine {
    pub fn parse(line: &[u8]) -> Option<Self> {
        let line = line.to_str_lossy();
        let (address, rest) = line.trim().split_once(' ')?;
        let (symbol, module) = rest.rsplit_once(' ')?;
        let module = module.strip_prefix('(')?.strip_suffix(')')?;
        let is_offset = |(_, digits): &(&str, &str)| digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        let symbol = symbol.trim_start();
        let name = if symbol.is_empty() {
            " "
        } else {
            symbol.rsplit_once("+0x").filter(is_offset).map_or(symbol, |(name, _)| name)
        };
        Some(Self {
            address: address.to_owned(),
            name: repair_rust(name).into_owned(),
            module: module.to_owned(),
        })
    }

    /// What `--inline` makes of the frame, if it applies. The inner `None` is a failed look-up.
    pub fn expanded(&self, flags: &Collapse) -> Option<Option<Vec<Vec<u8>>>> {
        let is_file = !self.module.starts_with('[') && !self.module.contains("kernel.") && !self.is_jit();
        let inline = flags.inline.as_ref().filter(|_| is_file && self.module != "inlined")?;
        // Newer perf prints run-time addresses, and with `-F +dsoff` the offset after the module.
        let (path, offset) = self.module.rsplit_once("+0x").unwrap_or((&self.module, &self.address));
        Some(hex(offset.as_bytes()).and_then(|offset| inline(path.as_bytes(), offset)))
    }

    /// `inlined` takes the place of the name, and `source` is the line that `--srcline` appends.
    pub fn location(
        &self,
        flags: &Collapse,
        is_java: bool,
        inlined: Option<Vec<Vec<u8>>>,
        source: Option<&[u8]>,
    ) -> Location {
        let mut names = inlined.unwrap_or_else(|| {
            self.name
                .split("->")
                .enumerate()
                .map(|(depth, part)| self.tidy(part, depth > 0, flags, is_java).into_bytes())
                .collect()
        });
        if let Some(source) = source {
            let source = crate::text::pattern!(r"\[.*?\]").replace_all(source, b"");
            let source = source.trim_ascii();
            if !source.is_empty() {
                for name in &mut names {
                    name.push(b':');
                    name.extend_from_slice(source);
                }
            }
        }
        let frames = names.iter().flat_map(|name| name.split_str(";")).map(Frame::named).collect::<Vec<_>>();
        Location { frames: frames.into_iter().rev().collect(), ..Location::default() }
    }

    pub fn is_wholly_unknown(&self) -> bool {
        self.name == "[unknown]" && self.module == "[unknown]"
    }

    fn tidy(&self, part: &str, is_inlined: bool, flags: &Collapse, is_java: bool) -> String {
        let mut name = part.replace(';', ":");
        if part == "[unknown]" {
            let file = if self.module == "[unknown]" {
                "unknown"
            } else {
                self.module.rsplit('/').next().unwrap_or_default()
            };
            name = if flags.addrs { format!("[{file} <{}>]", self.address) } else { format!("[{file}]") }
                .replace(';', ":");
        }
        let name = without_parameters(&name);
        let name = name.strip_prefix('L').filter(|_| is_java && name.contains('/')).unwrap_or(name);
        let mark = if is_inlined {
            "_[i]"
        } else if flags.kernel && self.is_kernel() {
            "_[k]"
        } else if flags.jit && self.is_jit() {
            "_[j]"
        } else {
            ""
        };
        name.to_owned() + if mark != "_[k]" && name.contains(mark) { "" } else { mark }
    }

    fn is_kernel(&self) -> bool {
        let is_version =
            |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
        let is_image = self.module.rsplit_once("vmlinux").is_some_and(|(_, version)| is_version(version));
        (self.module.starts_with('[') || self.module.ends_with(".ko") || is_image)
            && self.module != "[unknown]"
    }

    fn is_jit(&self) -> bool {
        self.module.starts_with("/tmp/perf-") && self.module.ends_with(".map")
            || self.module.contains("/jitted-") && self.module.ends_with(".so")
    }
}
