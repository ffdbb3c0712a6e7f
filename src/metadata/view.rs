//! The tie between a view and its source, which is by id: a new topic of the same name is no source.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Image, Resource, Topic};
use crate::config::{Defaults, Entry, Overrides, Source, Writer, inherited_by_views};
use crate::types::TopicId;

/// Its filter is among its topic's configs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct View {
    /// `None` once that has been deleted.
    pub source: Option<TopicId>,
    /// A copy, so that the source's deletion does not shorten the view's retention.
    pub inherited: Overrides,
}

impl Topic {
    pub fn source(&self) -> Option<TopicId> {
        self.view.as_ref()?.source
    }

    pub fn writer(&self) -> Writer {
        match self.view.as_ref().map(|view| view.source) {
            None => Writer::Clients,
            Some(Some(_)) => Writer::Filler,
            Some(None) => Writer::Nobody,
        }
    }

    /// Its own overrides, over those that it inherits.
    pub fn overrides(&self) -> Cow<'_, Overrides> {
        let Some(view) = &self.view else {
            return Cow::Borrowed(&self.configs);
        };
        let mut all = view.inherited.clone();
        all.extend(self.configs.clone());
        Cow::Owned(all)
    }

    /// Every setting of a view.
    pub fn describe_view(&self, defaults: Defaults<'_>) -> Vec<Entry> {
        let mut entries = defaults.describe_topic(&self.overrides());
        for entry in &mut entries {
            if entry.source == Source::Topic && !self.configs.contains_key(entry.name) {
                entry.mark_inherited();
            }
        }
        entries.extend((self.writer() == Writer::Nobody).then(Entry::source_deleted));
        entries
    }
}

impl Image {
    pub fn views_of(&self, source: TopicId) -> impl Iterator<Item = &Arc<Topic>> {
        let ids = self.views.get(&source).into_iter().flatten();
        ids.map(|id| &self.topics[id])
    }

    pub(super) fn can_make_view(&self, view: TopicId, source: TopicId) -> bool {
        let is_plain = |id| self.topic_by_id(id).is_some_and(|it| it.view.is_none());
        view != source && is_plain(view) && is_plain(source)
    }

    pub(super) fn make_view(&mut self, view: TopicId, source: TopicId) {
        let tie = View {
            source: Some(source),
            inherited: inherited_by_views(self.configs(Resource::Topic(source))),
        };
        self.edit_topic(view, |topic| topic.view = Some(Box::new(tie)));
        self.list_view(view, source);
    }

    pub(super) fn list_view(&mut self, view: TopicId, source: TopicId) {
        self.views.entry(source).or_default().insert(view);
    }

    /// Follows a change to a topic's configs.
    pub(super) fn hand_down_configs(&mut self, source: TopicId) {
        let inherited = inherited_by_views(self.configs(Resource::Topic(source)));
        self.edit_views(source, |view| view.inherited = inherited.clone());
    }

    /// Follows a topic's deletion, be it a view or a source.
    pub(super) fn untie(&mut self, gone: &Topic) {
        if let Some(source) = gone.source()
            && let Some(views) = self.views.get_mut(&source)
        {
            views.remove(&gone.id);
            if views.is_empty() {
                self.views.remove(&source);
            }
        }
        self.edit_views(gone.id, |view| view.source = None);
        self.views.remove(&gone.id);
    }

    fn edit_views(&mut self, source: TopicId, edit: impl Fn(&mut View)) {
        for id in self.views.get(&source).cloned().into_iter().flatten() {
            self.edit_topic(id, |topic| {
                topic.view.as_deref_mut().into_iter().for_each(&edit)
            });
        }
    }
}
