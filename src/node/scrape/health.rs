//! The whole cluster, as this node sees it. Every node reports these, so that they outlive any one.

use crate::broker::admin::Admin;
use crate::metadata::Partition;
use crate::metrics::Exposition;

pub fn write(text: &mut Exposition, admin: &Admin) {
    let (image, voters) = (admin.image(), admin.voters());
    let help = "1 if a controller with a quorum has answered this node in the last 2 seconds.";
    (text.gauge("klamm_cluster_has_controller", help))
        .sample(&[], u8::from(admin.has_controller()));

    let mut nodes = text.gauge("klamm_cluster_nodes", "Registered nodes.");
    for (role, votes) in [("voter", true), ("learner", false)] {
        for (state, is_active) in [("up", true), ("down", false)] {
            let of_role = (image.brokers()).filter(|it| voters.contains(&it.id()) == votes);
            let count = of_role.filter(|it| it.is_active() == is_active).count();
            nodes.sample(&[("role", &role), ("state", &state)], count);
        }
    }

    let mut family = text.gauge(
        "klamm_cluster_partitions",
        "Partitions that are not at rest.",
    );
    let mut count = |state: &str, is_so: fn(&Partition) -> bool| {
        let those = image.partitions().filter(|(_, partition)| is_so(partition));
        family.sample(&[("state", &state)], those.count());
    };
    count("leaderless", |it| it.leader.is_none());
    count("below_min_isr", |it| {
        it.leader.is_some() && it.isr.len() < it.min_isr.into()
    });
    count("under_replicated", |it| {
        it.isr.len() + it.adding.len() < it.replicas.len()
    });
    count("moving", Partition::is_moving);
}
