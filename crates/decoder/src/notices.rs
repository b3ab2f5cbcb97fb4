//! A list of notices that damage cannot make endless.

use stackmill_model::Notice;
use stackmill_model::text::counted;

const LISTED: usize = 5;

#[derive(Debug, Default)]
pub(crate) struct Notices {
    first: Vec<Notice>,
    more: u64,
}

impl Notices {
    pub fn add(&mut self, notice: Notice) {
        if self.first.len() < LISTED { self.first.push(notice) } else { self.more += 1 }
    }

    pub fn is_empty(&self) -> bool {
        self.first.is_empty()
    }

    pub fn into_list(mut self) -> Vec<Notice> {
        self.first.extend(
            (self.more > 0)
                .then(|| Notice::damage(format!("there is damage in {}", counted(self.more, "more place")))),
        );
        self.first
    }
}
