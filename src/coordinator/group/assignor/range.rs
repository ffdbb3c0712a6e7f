//! `range`: each topic is cut into runs, one for each subscriber, and the first runs are the longer
//! ones. So topics with the same size and subscribers are cut alike, which a join of them needs.

use super::{Audience, Demand, Shares};

pub(super) fn assign(demand: &Demand, audience: &Audience) -> Shares {
    let mut shares = vec![Vec::new(); demand.members.len()];
    for pool in &audience.pools {
        let subscribers = audience.subscribers(pool);
        for &topic in &pool.topics {
            let count = demand.topics[topic];
            let (least, longer) = (count / subscribers.len(), count % subscribers.len());
            let mut partitions = (0..count).map(|index| (topic, index));
            for (rank, &member) in subscribers.iter().take(count).enumerate() {
                let length = least + usize::from(rank < longer);
                shares[member].extend(partitions.by_ref().take(length));
            }
        }
    }
    shares
}
