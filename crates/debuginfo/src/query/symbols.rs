//! The functions that only a symbol names: those without debug information, and aliases.

use std::sync::Arc;

use foldhash::HashSet;
use stackmill_model::names::{NameForm, demangle, demangle_as};

use super::spelling::{is_cold, last_component, split_suffix};
use super::{FunctionCopy, FunctionQuery, GoalDetail, Pattern, SourceFunction};
use crate::elf::LinkAddr;
use crate::symbols::Symbol;

impl<'b> FunctionQuery<'b> {
    /// The symbols of code, or Go's own table where they were stripped.
    pub(crate) fn symbols(self) -> impl Iterator<Item = Symbol<'b>> {
        let table = self.binary.symbols();
        let elf = &self.binary.elf;
        let go_table = if table.is_full { None } else { self.binary.go_table() };
        table.iter().chain(go_table.into_iter().flat_map(|go_table| go_table.symbols(elf)))
    }

    /// `described` has the addresses at which the debug information gave a match already.
    pub(super) fn among_symbols(self, pattern: &Pattern, described: &HashSet<LinkAddr>) -> Vec<FunctionCopy> {
        // Whatever has a file has debug information, and so only an alias could be new.
        if pattern.file.is_some() && !pattern.is_literal() {
            return Vec::new();
        }
        let leaf = pattern.leaf().map(memchr::memmem::Finder::new);
        let may_match = |symbol: &Symbol<'_>| {
            leaf.as_ref().is_none_or(|leaf| leaf.find(symbol.name).is_some())
                && !described.contains(&symbol.address)
                && !symbol.name.ends_with(b"@plt")
        };
        let mut copies: Vec<_> =
            self.symbols().filter(may_match).filter_map(|symbol| self.copy_of(symbol, pattern)).collect();
        copies.sort_by(|a, b| (a.address, &a.function.name).cmp(&(b.address, &b.function.name)));
        copies.dedup_by(|a, b| (a.address, &a.function.name) == (b.address, &b.function.name));
        copies
    }

    fn copy_of(self, symbol: Symbol<'_>, pattern: &Pattern) -> Option<FunctionCopy> {
        let (whole, suffix) = split_suffix(symbol.name);
        let qualified = demangle_as(whole, NameForm::Qualified);
        let plain = qualified.as_ref().map_or(whole, |name| last_component(name.as_bytes()));
        let linkage = qualified.is_some().then_some(whole);
        // A label or a cold part is no function, and is given only to one who spells it out.
        let is_match = symbol.name == pattern.text()
            || symbol.is_function
                && !is_cold(symbol.name)
                && (pattern.admits_name(plain, linkage, || None)
                    || !suffix.is_empty() && pattern.admits_name(symbol.name, None, || None));
        if !is_match {
            return None;
        }
        let declared = self.binary.dwarf().and_then(|dwarf| dwarf.declaration_at(symbol.address));
        if !pattern.admits_file(declared.as_ref().map(|position| &*position.file)) {
            return None;
        }
        let function = SourceFunction {
            name: demangle(whole).map_or_else(|| whole.to_vec(), String::into_bytes),
            plain_name: plain.to_vec(),
            linkage_name: linkage.map(<[u8]>::to_vec),
            declared,
        };
        Some(FunctionCopy {
            symbol: (!suffix.is_empty()).then(|| symbol.name.to_vec()),
            extra: GoalDetail::Ranges(Vec::from_iter(Some(symbol.address.0..symbol.end))),
            ..FunctionCopy::real(Arc::new(function), symbol.address)
        })
    }
}
