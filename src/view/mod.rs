//! Views: topics that the broker fills with those records of another that have certain tags.
//!
//! The leader of a source's partition runs a [`filler`] for each view. That reads its own log, has
//! the [`sieve`] pick the matches, and sends only those to the [`inlet`] at the view's leader. A
//! filler keeps nothing that matters: it asks the view where to begin, and again after any failure.

mod filler;
mod inlet;
mod sieve;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use crate::config::{Settings, Tags, VIEW_TAGS};
use crate::controller::Controller;
use crate::env::Share;
use crate::metadata::{Image, Topic, TopicChange};
use crate::peer::Peers;
use crate::replica::Replicas;
use crate::types::{LeaderEpoch, NodeId, Offset, PartitionId, TopicId};
use filler::Filler;

/// The fillers of one node. Clones are the same.
#[derive(Clone)]
pub struct Views(Arc<Shared>);

struct Shared {
    node: NodeId,
    replicas: Arc<Replicas>,
    peers: Peers,
    images: watch::Receiver<Arc<Image>>,
    /// Each takes a reader thread, and memory for one unpacked batch.
    sieves: Semaphore,
    /// For the matches that are on their way to a view, until they are committed.
    in_flight: Share,
    /// By view and index.
    posts: Mutex<BTreeMap<TopicId, BTreeMap<i32, Post>>>,
}

/// A partition of a view whose source this node leads.
struct Post {
    route: Route,
    /// In the source; `None` until the view's leader has said.
    position: Arc<Mutex<Option<Offset>>>,
    _filler: DropGuard,
}

/// Who leads the two partitions. A filler lasts as long as this stays the same.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Route {
    source: PartitionId,
    source_epoch: LeaderEpoch,
    view: PartitionId,
    view_epoch: LeaderEpoch,
    view_leader: Option<NodeId>,
}

/// How far one partition of a view trails its source.
pub struct Lag {
    pub view: Arc<str>,
    pub index: i32,
    pub offsets: u64,
}

impl Views {
    /// Takes other nodes' matches from now on.
    pub fn new(controller: &Controller, replicas: Arc<Replicas>, settings: &Settings) -> Self {
        let (peers, images) = (controller.peers(), controller.images());
        inlet::serve(&peers, &replicas, &images);
        Self(Arc::new(Shared {
            node: settings.node_id,
            replicas,
            peers,
            images,
            sieves: Semaphore::new(settings.memory.sieves()),
            in_flight: Share::new(settings.memory.match_bytes()),
            posts: Mutex::default(),
        }))
    }

    /// Keeps the fillers in step with the image. They run among `tasks`, until `stop`.
    pub async fn run(self, tasks: TaskTracker, stop: CancellationToken) {
        let (mut images, mut old) = (self.0.images.clone(), Arc::<Image>::default());
        loop {
            let new = images.borrow_and_update().clone();
            for view in affected(&old, &new) {
                self.staff(view, &new, &tasks, &stop);
            }
            old = new;
            if images.changed().await.is_err() {
                return;
            }
        }
    }

    /// For the sources' partitions that this node leads.
    pub fn lags(&self) -> Vec<Lag> {
        let (replicas, posts) = (&self.0.replicas, self.0.posts.lock());
        let lag = |Post {
                       route, position, ..
                   }: &Post| {
            let position = (*position.lock())?;
            let source = replicas.partition(route.source).ok()?.readable().ok()?;
            Some(Lag {
                view: replicas.topic_by_id(route.view.topic).ok()?.name.clone(),
                index: route.view.index,
                offsets: source.end.since(position.max(source.start)),
            })
        };
        let posts = posts.values().flat_map(BTreeMap::values);
        posts.filter_map(lag).collect()
    }

    /// Starts and ends the fillers of one view.
    fn staff(&self, id: TopicId, image: &Image, tasks: &TaskTracker, stop: &CancellationToken) {
        let mut posts = self.0.posts.lock();
        let mut old = posts.remove(&id).unwrap_or_default();
        let Some(view) = image.topic_by_id(id) else {
            return;
        };
        let tags = view.configs.get(VIEW_TAGS).and_then(|it| Tags::parse(it));
        let tags = Arc::new(tags.unwrap_or_default());
        for route in routes(view, image, self.0.node) {
            let post = match old.remove(&route.view.index) {
                Some(post) if post.route == route => post,
                replaced => {
                    let position = replaced.map(|it| it.position).unwrap_or_default();
                    let filler = Filler {
                        shared: self.0.clone(),
                        name: view.name.clone(),
                        tags: tags.clone(),
                        position: position.clone(),
                        route,
                    };
                    let stop = stop.child_token();
                    if route.view_leader.is_some() {
                        tasks.spawn(stop.clone().run_until_cancelled_owned(filler.run()));
                    }
                    Post {
                        route,
                        position,
                        _filler: stop.drop_guard(),
                    }
                }
            };
            posts.entry(id).or_default().insert(route.view.index, post);
        }
    }
}

/// The views that have changed, or whose sources have.
fn affected(old: &Image, new: &Image) -> BTreeSet<TopicId> {
    let mut views = BTreeSet::new();
    for change in new.changed_topics(old) {
        let (TopicChange::Created(topic)
        | TopicChange::Changed { new: topic, .. }
        | TopicChange::Deleted(topic)) = change;
        views.extend(topic.view.as_ref().map(|_| topic.id));
        views.extend(new.views_of(topic.id).map(|view| view.id));
        if let TopicChange::Changed { old, new } = change
            && old.source().is_some()
            && new.source().is_none()
        {
            tracing::warn!(
                view = &*new.name,
                "a view's source was deleted, so it gains no more"
            );
        }
    }
    views
}

/// For the partitions of `view` whose source `node` leads.
fn routes(view: &Topic, image: &Image, node: NodeId) -> impl Iterator<Item = Route> {
    let source = view.source().and_then(|id| image.topic_by_id(id));
    let sources = source.into_iter().flat_map(|it| it.partitions_by_id());
    let pairs = sources.zip(view.partitions_by_id());
    pairs.filter_map(move |((source, from), (view, to))| {
        (from.leader == Some(node)).then_some(Route {
            source,
            source_epoch: from.leader_epoch,
            view,
            view_epoch: to.leader_epoch,
            view_leader: to.leader,
        })
    })
}
