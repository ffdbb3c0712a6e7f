//! The settings that make a topic a view, and those that it takes from its source.

use std::collections::BTreeSet;

use super::Overrides;

pub const VIEW_SOURCE: &str = "klamm.view.source";
pub const VIEW_TAGS: &str = "klamm.view.tags";

/// Is described, and only for a view that has outlived its source.
pub const VIEW_SOURCE_DELETED: &str = "klamm.view.source.deleted";

/// The header that a view's filter looks at.
pub const TAG_HEADER: &str = "tag";

pub(super) const TAGS_BYTES_MAX: usize = 4096;

const SEPARATOR: &str = "||";

/// All that decides how long a record is kept.
const INHERITED: [&str; 10] = [
    "cleanup.policy",
    "delete.retention.ms",
    "internal.segment.bytes",
    "max.compaction.lag.ms",
    "min.cleanable.dirty.ratio",
    "min.compaction.lag.ms",
    "retention.bytes",
    "retention.ms",
    "segment.bytes",
    "segment.ms",
];

/// Who appends to a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writer {
    Clients,
    /// It is a view.
    Filler,
    /// It is a view whose source has been deleted.
    Nobody,
}

/// A view's filter. It is sorted, so that one filter has one spelling.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tags(BTreeSet<Box<[u8]>>);

impl Tags {
    /// To RocketMQ's users `*` means every tag, and a lone bar or a comma is likely a slip. Each
    /// would match nothing without a word, so none is taken.
    pub fn parse(filter: &str) -> Option<Self> {
        let is_odd = |letter: char| matches!(letter, '|' | ',') || letter.is_control();
        let tags = filter.split(SEPARATOR).map(str::trim).map(|tag| {
            (!matches!(tag, "" | "*") && !tag.contains(is_odd)).then(|| tag.as_bytes().into())
        });
        let tags = (filter.len() <= TAGS_BYTES_MAX).then_some(tags)?;
        tags.collect::<Option<_>>().map(Self)
    }

    pub fn contains(&self, tag: &[u8]) -> bool {
        self.0.contains(tag)
    }

    pub(super) fn spelling(&self) -> String {
        Vec::from_iter(self.0.iter().map(|tag| String::from_utf8_lossy(tag))).join(SEPARATOR)
    }
}

/// The topic that these overrides ask for a view of, as validation will spell it.
pub fn view_source(overrides: &Overrides) -> Option<&str> {
    overrides.get(VIEW_SOURCE).map(|name| name.trim())
}

/// Those of a source's overrides that hold for its views, unless they have their own.
pub fn inherited_by_views(source: &Overrides) -> Overrides {
    let found = |key| Some((String::from(key), source.get(key)?.clone()));
    INHERITED.into_iter().filter_map(found).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_has_one_spelling_and_a_doubtful_one_has_none() {
        let longest = "a".repeat(TAGS_BYTES_MAX);
        for (filter, spelling) in [
            ("paid", Some("paid")),
            (" refunded ||paid|| paid", Some("paid||refunded")),
            ("on hold||größe||a*", Some("a*||größe||on hold")),
            (&longest, Some(&longest)),
            (&format!("{longest}a"), None),
            ("", None),
            ("paid||", None),
            ("paid|refunded", None),
            ("paid,refunded", None),
            ("paid|||refunded", None),
            ("*", None),
            ("pa\nid", None),
        ] {
            let parsed = Tags::parse(filter).map(|tags| tags.spelling());
            assert_eq!(parsed.as_deref(), spelling, "{filter:?}");
        }
    }
}
