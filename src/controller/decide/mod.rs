//! The controller's core: a request and an image in, records and a reply out.

mod configs;
mod nodes;
mod partitions;
mod placement;
mod quotas;
mod security;
mod steering;
#[cfg(test)]
mod tests;
mod topics;
mod views;

use uuid::Uuid;

use super::request::{Reply, Request};
use crate::config::Settings;
use crate::metadata::{Image, Record};
use crate::types::Refusal;

/// The reply holds once the records are committed, all together.
pub type Decision = Result<(Vec<Record>, Reply), Refusal>;

/// `random` is new for each call, and names the topic or cluster that the request makes.
pub fn decide(request: &Request, image: &Image, settings: &Settings, random: Uuid) -> Decision {
    // In base64 the id then starts with a letter. Tools would take a leading dash for a flag.
    let fresh_id = Uuid::from_u128(random.as_u128() & (u128::MAX >> 1));
    match request {
        Request::Register(new) => nodes::register(new, image, fresh_id),
        Request::CreateTopic(new) => topics::create(new, image, settings, fresh_id),
        Request::AddPartitions(new) => topics::grow(new, image, settings),
        Request::DeleteTopic(topic) => topics::delete(topic, image, settings),
        Request::AlterConfigs(change) => configs::alter(change, image, settings),
        Request::AlterQuotas(change) => quotas::alter(change, image),
        Request::AddAcl(acl) => security::add_acl(acl, image),
        Request::RemoveAcls(filter) => security::remove_acls(filter, image),
        Request::ChangeUser(change) => security::change_user(change, image),
        Request::Admit(node, epoch) => nodes::admit(*node, *epoch, image),
        Request::Fence(runs) => nodes::fence(runs, image),
        Request::Stop(node, epoch) => nodes::stop(*node, *epoch, image),
        Request::Unregister(node) => steering::remove(*node, image, settings),
        Request::SetRole(node, role) => nodes::set_role(*node, *role, image),
        Request::ReportDamage(report) => nodes::report_damage(report, image),
        Request::AlterPartition(change) => partitions::alter(change, image),
        Request::ElectPreferred(id) => partitions::elect_preferred(*id, image),
        Request::ElectSurveyed(survey) => partitions::elect_surveyed(survey, image),
        Request::Reassign(wanted) => partitions::reassign(wanted, image),
        Request::Move(planned) => partitions::plan(planned, image, settings),
        Request::Arrange(wanted) => steering::arrange(wanted, image, settings, random),
        Request::GiveUp(node, epoch) => steering::give_up(*node, *epoch, image),
        Request::EndSync(policy, release) => steering::end_sync(policy, *release, image),
        Request::DescribeQuorum => unreachable!("the driver answers what is not about the image"),
    }
}

fn done(records: impl IntoIterator<Item = Record>) -> Decision {
    Ok((Vec::from_iter(records), Reply::Done))
}
