//! The broker's assignors: pure functions from who wants what to who gets what.
//!
//! Topics, subscriptions and members are all numbers here: their places in a [`Demand`].

mod range;
mod round_robin;
pub mod sharing;
#[cfg(test)]
mod tests;
mod uniform;

use foldhash::HashMap;

use crate::config::Assignor;

/// A topic and an index in it.
pub type Partition = (usize, usize);

/// Each member's partitions, in no particular order.
pub type Shares = Vec<Vec<Partition>>;

#[derive(Clone, Debug, Default)]
pub struct Demand {
    /// How many partitions each topic has.
    pub topics: Vec<usize>,
    /// The topics of each subscription, none of them twice. Each has at least one member.
    pub subscriptions: Vec<Vec<usize>>,
    /// In an order that survives restarts.
    pub members: Vec<Member>,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub subscription: usize,
    /// Its last share. That may hold partitions that it no longer wants, or that another claims.
    pub previous: Vec<Partition>,
}

/// Gives every partition that somebody subscribes to to exactly one of its subscribers.
pub fn assign(assignor: Assignor, demand: &Demand) -> Shares {
    let audience = Audience::of(demand);
    match assignor {
        Assignor::Range => range::assign(demand, &audience),
        Assignor::RoundRobin => round_robin::assign(demand, &audience),
        Assignor::Uniform => uniform::assign(demand, audience),
    }
}

/// Who reads what, with equals taken together: a group whose members agree has one subscription
/// and one pool, however large it is.
struct Audience {
    pools: Vec<Pool>,
    /// The members of each subscription, in order.
    members: Vec<Vec<usize>>,
}

/// Topics that have the same subscribers.
struct Pool {
    topics: Vec<usize>,
    /// In order.
    subscriptions: Vec<usize>,
}

impl Audience {
    fn of(demand: &Demand) -> Self {
        let mut members = vec![Vec::new(); demand.subscriptions.len()];
        for (index, member) in demand.members.iter().enumerate() {
            members[member.subscription].push(index);
        }
        let mut by_topic = vec![Vec::new(); demand.topics.len()];
        for (subscription, topics) in demand.subscriptions.iter().enumerate() {
            for &topic in topics {
                by_topic[topic].push(subscription);
            }
        }
        let mut pools = Vec::new();
        let mut places = HashMap::default();
        let topics = by_topic.iter().enumerate();
        for (topic, subscriptions) in topics.filter(|(_, readers)| !readers.is_empty()) {
            let place = *places.entry(subscriptions).or_insert_with(|| {
                pools.push(Pool {
                    topics: Vec::new(),
                    subscriptions: subscriptions.clone(),
                });
                pools.len() - 1
            });
            pools[place].topics.push(topic);
        }
        Self { pools, members }
    }

    /// In order, and never none.
    fn subscribers(&self, pool: &Pool) -> Vec<usize> {
        let subscriptions = pool.subscriptions.iter();
        let mut all = Vec::from_iter(subscriptions.flat_map(|&it| &self.members[it]).copied());
        all.sort_unstable();
        all
    }
}

impl Pool {
    fn partitions(&self, demand: &Demand) -> impl Iterator<Item = Partition> {
        let topics = self.topics.iter();
        topics.flat_map(|&topic| (0..demand.topics[topic]).map(move |index| (topic, index)))
    }
}
