//! Counts the stacks of one branch in one window, each under the root of its event and labels.

use std::sync::Arc;

use foldhash::HashMap;
use stackmill_aggregator::{Root, RootId, Trie};
use stackmill_model::{Event, LabelSelection, SampleLabels};

#[derive(Default)]
pub(super) struct TreeBuilder {
    pub trie: Trie,
    /// By the event's index and the encoded labels, so that a known root is found without allocating.
    roots: HashMap<Vec<u8>, RootId>,
    /// The number of the filters under which the roots were found.
    filters_number: u64,
    key: Vec<u8>,
    last_key: Vec<u8>,
    last_root: Option<RootId>,
}

impl TreeBuilder {
    #[inline]
    pub fn root_of(
        &mut self,
        filters_number: u64,
        event_index: u32,
        event: &Arc<Event>,
        labels: SampleLabels<'_>,
        selection: &LabelSelection,
    ) -> RootId {
        if filters_number != self.filters_number {
            self.filters_number = filters_number;
            self.roots.clear();
            self.last_root = None;
        }
        self.key.clear();
        self.key.extend_from_slice(&event_index.to_le_bytes());
        labels.encode(selection, &mut self.key);
        if let Some(root) = self.last_root.filter(|_| self.key == self.last_key) {
            return root;
        }
        let root = match self.roots.get(&self.key) {
            Some(&root) => root,
            None => {
                let root = self.trie.root(Root { event: event.clone(), labels: labels.select(selection) });
                self.roots.insert(self.key.clone(), root);
                root
            }
        };
        std::mem::swap(&mut self.key, &mut self.last_key);
        self.last_root = Some(root);
        root
    }
}
