//! headroom's tags on a service or a group.

use std::cell::RefCell;

use crate::config::Address;
use crate::formats::tags::PREFIX;

/// Returns those of a target's tags that are headroom's.
pub(super) fn headroom_tags<'a>(
    tags: impl Iterator<Item = (Option<&'a str>, Option<&'a str>)>,
) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for (key, value) in tags {
        let key = key.unwrap_or_default();
        let start = key.get(..PREFIX.len()).unwrap_or_default();
        if start.eq_ignore_ascii_case(PREFIX) {
            found.push((key.into(), value.unwrap_or_default().into()));
        }
    }
    found
}

/// The tags that this process has just changed, which AWS may not show yet.
#[derive(Default)]
pub(super) struct NewTags(pub RefCell<Vec<NewTag>>);

pub(super) struct NewTag {
    pub address: Address,
    pub key: String,
    /// `None` if the tag was removed.
    pub value: Option<String>,
}

impl NewTags {
    /// Makes the changes to the tags that AWS has shown for a target.
    pub fn apply(&self, address: &Address, tags: &mut Vec<(String, String)>) {
        for change in self
            .0
            .borrow()
            .iter()
            .filter(|change| change.address == *address)
        {
            tags.retain(|(key, _)| *key != change.key);
            if let Some(value) = &change.value {
                tags.push((change.key.clone(), value.clone()));
            }
        }
    }
}
