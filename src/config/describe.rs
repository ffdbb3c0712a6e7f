//! What DescribeConfigs says of a topic, a group or a broker.

use super::setting::{Kind, OURS, Setting, ValueType};
use super::topic::{Candidate, Defaults, value_of};
use super::{Overrides, VIEW_SOURCE, VIEW_SOURCE_DELETED, VIEW_TAGS, table};

/// One setting of a resource. A secret one has no value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub name: &'static str,
    pub value: Option<String>,
    pub source: Source,
    pub read_only: bool,
    /// Every value that the setting could take, strongest first.
    pub synonyms: Vec<Synonym>,
    pub value_type: ValueType,
    pub documentation: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Synonym {
    pub name: &'static str,
    pub value: String,
    pub source: Source,
}

/// The layer that a value comes from, numbered as DescribeConfigs numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i8)]
pub enum Source {
    Topic = 1,
    DynamicBroker = 2,
    DynamicDefault = 3,
    StaticBroker = 4,
    Default = 5,
    Group = 8,
}

impl Defaults<'_> {
    /// Every setting of a topic with these overrides.
    ///
    /// Tools copy what they are told to other clusters, so a key that Kafka would not list
    /// appears only once it has been set.
    pub fn describe_topic(self, overrides: &Overrides) -> Vec<Entry> {
        let unlisted = |name: &str| name.starts_with(OURS) || name.starts_with("internal.");
        let is_fixed = |row: &Setting| [VIEW_SOURCE, VIEW_TAGS].contains(&row.name);
        table::TOPIC
            .iter()
            .map(|row| Entry::new(row, self.topic_candidates(row, overrides), is_fixed(row)))
            .filter(|entry| entry.source != Source::Default || !unlisted(entry.name))
            .collect()
    }

    /// Every setting of a group with these overrides, but for those of ours that it does not set.
    pub fn describe_group(self, overrides: &Overrides) -> Vec<Entry> {
        let describe = |row: &Setting| {
            let mut found = Vec::from_iter(Candidate::find(row.name, overrides, Source::Group));
            if let Some(broker_row) = row.broker_name.and_then(table::broker) {
                found.extend(self.broker_candidates(&broker_row));
            }
            Entry::new(row, found, false)
        };
        let listed =
            |row: &&Setting| !row.name.starts_with(OURS) || overrides.contains_key(row.name);
        table::GROUP.iter().filter(listed).map(describe).collect()
    }

    /// Every setting of this node: the broker resource named by its id.
    pub fn describe_broker(self) -> Vec<Entry> {
        let describe = |row: Setting| {
            let read_only = row.broker_name.is_none() && !row.is_cluster_wide;
            let mut entry = Entry::new(&row, self.broker_candidates(&row).collect(), read_only);
            entry.value = self.derived(row.name).or(entry.value);
            entry
        };
        table::broker_rows().map(describe).collect()
    }

    /// The broker resource named "", which has only the cluster's dynamic configs.
    pub fn describe_cluster(self) -> Vec<Entry> {
        let describe = |row: Setting| {
            let candidate = Candidate::find(row.name, self.cluster, Source::DynamicDefault)?;
            Some(Entry::new(&row, vec![candidate], false))
        };
        table::broker_rows().filter_map(describe).collect()
    }

    /// The value of a setting that can follow from another, or from the machine.
    fn derived(self, name: &str) -> Option<String> {
        let settings = self.settings;
        match name {
            "node.id" | "broker.id" => Some(settings.node_id.to_string()),
            "log.dirs" => Some(settings.data_dir.display().to_string()),
            "num.network.threads" => Some(settings.network_threads.to_string()),
            "listeners" => {
                let listeners = settings.listeners.iter();
                let each =
                    listeners.map(|listener| format!("{}://{}", listener.name, listener.bind));
                Some(each.collect::<Vec<_>>().join(","))
            }
            _ => None,
        }
    }
}

impl Entry {
    /// What tells a client that a view gains no more.
    pub fn source_deleted() -> Self {
        let row = Setting::new(VIEW_SOURCE_DELETED, Kind::Boolean).default("true");
        Self::new(
            &row.doc("The view's source has been deleted."),
            Vec::new(),
            true,
        )
    }

    /// For a value that a view has from its source. A tool that copies overrides must not fix it.
    pub fn mark_inherited(&mut self) {
        self.source = Source::DynamicDefault;
        if let Some(strongest) = self.synonyms.first_mut() {
            strongest.source = self.source;
        }
    }

    /// Has no effect on a setting that has been given a value.
    pub fn set_default(&mut self, value: String) {
        if self.source == Source::Default {
            (self.synonyms.iter_mut()).for_each(|synonym| synonym.value = value.clone());
            self.value = Some(value);
        }
    }

    fn new(row: &Setting, candidates: Vec<Candidate<'_>>, read_only: bool) -> Self {
        let synonym = |Candidate {
                           name,
                           value,
                           source,
                           ..
                       }| Synonym {
            name,
            value: value.to_owned(),
            source,
        };
        Self {
            name: row.name,
            value: value_of(row, &candidates),
            source: candidates
                .first()
                .map_or(Source::Default, |first| first.source),
            read_only,
            synonyms: candidates.into_iter().map(synonym).collect(),
            value_type: row.kind.value_type(),
            documentation: row.doc,
        }
    }
}
