//! The names of methods, classes, code and threads. They are kept whatever the filters say.

use std::collections::BTreeMap;

use foldhash::HashMap;
use stackmill_model::Text;

use super::event::{LogEvent, MetadataAction, MetadataItem};

struct Method {
    name: Text,
    /// The start of the method's code, or 0.
    code: u64,
}

#[derive(Default)]
pub struct Names {
    methods: HashMap<u64, Method>,
    /// The end and the method of each range of code, by its start.
    code: BTreeMap<u64, (u64, u64)>,
    /// The end and the name of each native symbol, by its start.
    symbols: BTreeMap<u64, (u64, Text)>,
    classes: HashMap<u64, Text>,
    vtables: HashMap<u64, u64>,
    /// By id and time: a name, or `None` where a new thread got the id.
    pub threads: BTreeMap<u64, BTreeMap<u64, Option<Text>>>,
}

impl Names {
    pub fn learn(&mut self, event: &LogEvent<'_>, time: u64) {
        match *event {
            LogEvent::Jit { method, code, size, name } => {
                let earlier = self.methods.get(&method).map_or(0, |known| known.code);
                self.methods.insert(
                    method,
                    Method { name: name.into(), code: if code == 0 { earlier } else { code } },
                );
                if code != 0 {
                    self.code.insert(code, (code.saturating_add(size), method));
                }
            }
            // A symbol without a size is merely near to some address that was sampled.
            LogEvent::Symbol { address, size: size @ 1.., name } => {
                self.symbols.insert(address, (address.saturating_add(size), name.into()));
            }
            LogEvent::Metadata { id, what: MetadataItem::Class(name), .. } => {
                self.classes.insert(id, name.into());
            }
            LogEvent::Metadata { id, what: MetadataItem::Vtable { class }, .. } => {
                self.vtables.insert(id, class);
            }
            LogEvent::Metadata {
                id,
                action: action @ (MetadataAction::Load | MetadataAction::Name),
                what: MetadataItem::Thread(name),
            } => {
                let entry = self.threads.entry(id).or_default().entry(time).or_default();
                if action == MetadataAction::Name {
                    *entry = Some(name.into());
                }
            }
            _ => {}
        }
    }

    /// Drops the thread names that no longer hold at `time`, so that a log can grow for ever.
    pub fn forget_threads_before(&mut self, time: u64) {
        for history in self.threads.values_mut() {
            while history.keys().nth(1).is_some_and(|&next| next <= time) {
                history.pop_first();
            }
        }
    }

    pub fn method(&self, method: u64) -> Option<&Text> {
        self.methods.get(&method).map(|method| &method.name)
    }

    pub fn is_same_code(&self, a: u64, b: u64) -> bool {
        a == b || self.methods.get(&a).zip(self.methods.get(&b)).is_some_and(|(a, b)| a.code == b.code)
    }

    pub fn method_at(&self, ip: u64) -> Option<u64> {
        self.code.range(..=ip).next_back().filter(|(_, (end, _))| ip < *end).map(|(_, &(_, method))| method)
    }

    pub fn symbol_at(&self, ip: u64) -> Option<&Text> {
        self.symbols.range(..=ip).next_back().filter(|(_, (end, _))| ip < *end).map(|(_, (_, name))| name)
    }

    /// The name of a vtable's class. Old logs have the class in place of the vtable.
    pub fn class(&self, vtable: u64) -> &[u8] {
        self.classes
            .get(self.vtables.get(&vtable).unwrap_or(&vtable))
            .map_or(stackmill_model::text::UNKNOWN, |name| name)
    }

    /// A thread's first name also holds for its work before it got the name.
    pub fn thread(&self, id: u64, time: u64) -> Text {
        let name = self.threads.get(&id).and_then(|history| {
            let mut later = history.range(time.saturating_add(1)..).map(|(_, name)| name);
            match history.range(..=time).next_back() {
                Some((_, name)) => name.as_ref().or_else(|| later.next()?.as_ref()),
                // A thread has events before its own start is logged.
                None => later.take(2).flatten().next(),
            }
        });
        name.cloned().unwrap_or_else(|| b"unnamed"[..].into())
    }
}
