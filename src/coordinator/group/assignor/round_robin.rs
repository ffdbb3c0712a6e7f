//! `roundrobin`: the partitions of all topics are dealt around the members like cards, passing over
//! those that do not subscribe.

use super::{Audience, Demand, Shares};

pub(super) fn assign(demand: &Demand, audience: &Audience) -> Shares {
    let mut shares = vec![Vec::new(); demand.members.len()];
    let mut next = 0;
    for pool in &audience.pools {
        let subscribers = audience.subscribers(pool);
        let (passed, ahead) = subscribers.split_at(subscribers.partition_point(|&it| it < next));
        let turns = ahead.iter().chain(passed).cycle();
        for (partition, &member) in pool.partitions(demand).zip(turns) {
            shares[member].push(partition);
            next = member + 1;
        }
    }
    shares
}
