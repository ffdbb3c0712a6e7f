//! `simple`, for share groups: every partition has a member, and every member a partition.
//!
//! Where subscribers outnumber partitions, each partition is offered several times over. The rest
//! is [`uniform`]'s work, so shares are as even and as lasting as there.

use foldhash::HashMap;

use super::{Audience, Demand, Shares, uniform};

/// A member's share may name a partition twice.
pub fn assign(demand: &Demand) -> Shares {
    let (audience, mut copied) = (Audience::of(demand), demand.clone());
    for pool in &audience.pools {
        let partitions: usize = pool.topics.iter().map(|&it| demand.topics[it]).sum();
        let copies = audience.subscribers(pool).len().div_ceil(partitions.max(1));
        (pool.topics.iter()).for_each(|&topic| copied.topics[topic] *= copies);
    }
    let mut claims = HashMap::<_, usize>::default();
    for member in &mut copied.members {
        (member.previous).retain(|&(topic, index)| index < demand.topics[topic]);
        for (topic, index) in &mut member.previous {
            let earlier = claims.entry((*topic, *index)).or_default();
            *index += *earlier * demand.topics[*topic];
            *earlier += 1;
        }
    }
    let mut shares = uniform::assign(&copied, audience);
    for (topic, index) in shares.iter_mut().flatten() {
        *index %= demand.topics[*topic];
    }
    shares
}
