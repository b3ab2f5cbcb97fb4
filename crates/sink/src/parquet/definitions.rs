//! Numbers locations by their content, and works out each one's definition once for all row groups.

use std::sync::Arc;

use foldhash::HashMap;
use stackmill_columns::Definition;
use stackmill_model::Location;

/// Each worker has its own copies of locations, which past this number are found by their content alone.
const MAX_COPIES: usize = 1 << 18;
const MAX_KNOWN_PER_USED: usize = 3;

#[derive(Default)]
pub(super) struct Definitions {
    by_content: HashMap<Arc<Location>, usize>,
    /// Holding a location keeps its address from being used again.
    by_address: HashMap<usize, (Arc<Location>, usize)>,
    pub list: Vec<Definition>,
}

impl Definitions {
    /// The location's index in `list`.
    pub fn number_of(&mut self, location: &Arc<Location>) -> usize {
        let address = Arc::as_ptr(location).addr();
        if let Some(&(_, number)) = self.by_address.get(&address) {
            return number;
        }
        let number = *self.by_content.entry(location.clone()).or_insert_with(|| {
            self.list.push(Definition::of(location));
            self.list.len() - 1
        });
        if self.by_address.len() < MAX_COPIES {
            self.by_address.insert(address, (location.clone(), number));
        }
        number
    }

    /// Forgets what is out of use, so that an endless stream does not fill it. The last row group has `used` so many.
    pub fn after_group(&mut self, used: usize) {
        if self.list.len() > MAX_KNOWN_PER_USED * used {
            *self = Self::default();
        }
        // A copy that nobody else holds cannot come again.
        self.by_address.retain(|_, (location, _)| Arc::strong_count(location) > 1);
    }
}
