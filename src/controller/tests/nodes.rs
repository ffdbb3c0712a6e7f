//! Sessions, registrations and votes.

use std::time::Duration;

use super::model::{Model, ids};
use crate::controller::core::*;
use crate::controller::store::Members;
use crate::controller::voters::{Step, next_step};
use crate::metadata::{Image, Role};
use crate::types::ErrorCode::*;
use crate::types::NodeId;

#[test]
fn a_node_is_fenced_after_a_session_of_silence_and_admitted_when_heard() {
    let mut model = Model::of(3);
    model.beating.remove(&2);
    model.wait(1.75);
    assert_eq!(model.active(), [1, 2, 3]);
    model.wait(0.25);
    assert_eq!(model.active(), [1, 3]);
    assert!(!model.beat(2));
    model.wait(0.25);
    assert!(model.beat(2));
}

#[test]
fn a_refused_port_fences_at_once_and_no_session_is_renewed_meanwhile() {
    let mut model = Model::of(3);
    let earlier_run = model.epoch(2);
    model.start(2);
    model.wait(0.25);
    model.steward.refused(NodeId(2), earlier_run);
    model.steward.refused(NodeId(3), model.epoch(3));
    assert_eq!(
        model.due(),
        [Request::Fence(vec![(NodeId(3), model.epoch(3))])]
    );
    assert!(!model.beat(3));
}

#[test]
fn a_controller_that_was_held_up_waits_once_more() {
    let mut model = Model::of(3);
    model.now += Duration::from_secs(60);
    assert_eq!(model.due(), []);
    model.now += Duration::from_secs(60);
    model.beat(1);
    model.beat(2);
    assert_eq!(
        model.due(),
        [Request::Fence(vec![(NodeId(3), model.epoch(3))])]
    );
}

#[test]
fn a_node_that_stopped_is_back_only_with_a_new_run_and_later_leads_again() {
    let mut model = Model::of(3).with_topic(&[1, 2, 3]);
    model.ask(Request::Stop(NodeId(1), model.epoch(1))).unwrap();
    model.wait(1.0);
    assert_eq!(model.state(), (Some(2), vec![2, 3], vec![]));
    let preferred = Request::ElectPreferred(model.id());
    assert_eq!(
        model.ask(preferred.clone()),
        Err(PreferredLeaderNotAvailable)
    );
    model.start(1);
    model.in_sync(&[1, 2, 3]);
    model.wait(5.0);
    assert_eq!(model.state().0, Some(2));
    model.wait(1.25);
    assert_eq!(model.state().0, Some(1));
    assert_eq!(model.ask(preferred), Err(ElectionNotNeeded));
}

#[test]
fn an_id_is_kept_from_a_namesake_and_a_removed_node_must_be_emptied() {
    let mut model = Model::of(3);
    let again = Request::Register(model.arrival(3));
    assert_eq!(model.ask(again.clone()), model.ask(again));
    let namesake = NewBroker {
        directory: model.uuid(),
        last_epoch: None,
        ..model.arrival(3)
    };
    assert_eq!(
        model.ask(Request::Register(namesake)),
        Err(DuplicateBrokerRegistration)
    );
    assert_eq!(
        model.ask(Request::Unregister(NodeId(3))),
        Err(InvalidRequest)
    );

    model.kill(&[3]);
    let (with_data, last) = (model.arrival(3), model.epoch(3));
    model.ask(Request::Unregister(NodeId(3))).unwrap();
    assert_eq!(
        model.ask(Request::Register(with_data)),
        Err(BrokerIdNotRegistered)
    );
    let snapshot = postcard::to_stdvec(&model.image).unwrap();
    model.image = postcard::from_bytes::<Image>(&snapshot).unwrap();
    model.start(3);
    assert!(model.epoch(3) > last, "producer ids are made of epochs");
}

/// A Raft group that node 1 leads.
struct Group(Members);

impl Group {
    fn founded(model: &Model) -> Self {
        Self(Members {
            voters: vec![[Self::leader(model)].into()],
            learners: [].into(),
        })
    }

    fn leader(model: &Model) -> u64 {
        model.image.broker(NodeId(1)).unwrap().member().0
    }

    /// Takes every step that is due, and returns the voters.
    fn settle(&mut self, model: &Model) -> Vec<i32> {
        let members = &mut self.0;
        while let Some(step) = next_step(&model.image, members, Self::leader(model)) {
            match step {
                Step::AddLearners(new) => members.learners.extend(new),
                Step::DropLearners(gone) => members.learners = &members.learners - &gone,
                Step::SetVoters(voters) => {
                    members.learners.extend(members.voters.drain(..).flatten());
                    assert!(voters.is_subset(&members.learners));
                    members.learners = &members.learners - &voters;
                    members.voters.push(voters);
                }
            }
        }
        ids(&members.voting_nodes())
    }
}

#[test]
fn one_three_or_five_vote_once_they_have_caught_up() {
    let mut model = Model::of(1);
    let mut group = Group::founded(&model);
    let mut before = 1;
    for (node, voters) in [(2, 1), (3, 3), (4, 3), (5, 5), (6, 5), (7, 5)] {
        model.start(node);
        assert_eq!(group.settle(&model).len(), before);
        model.wait(0.25);
        assert_eq!(group.settle(&model).len(), voters);
        assert_eq!(group.0.learners.len(), node as usize - voters);
        before = voters;
    }
}

#[test]
fn a_voter_keeps_its_seat_while_down_and_its_new_disk_must_earn_it() {
    let mut model = Model::of(3);
    let mut group = Group::founded(&model);
    group.settle(&model);
    let before = group.0.voters.clone();
    model.kill(&[3]);
    model.start_wiped(3);
    group.settle(&model);
    assert_eq!((&group.0.voters, group.0.learners.len()), (&before, 1));
    model.wait(0.25);
    assert_eq!(group.settle(&model), [1, 2, 3]);
    assert!(group.0.voters != before && group.0.learners.is_empty());

    model.kill(&[3]);
    model.ask(Request::Unregister(NodeId(3))).unwrap();
    assert_eq!(group.settle(&model), [1]);
}

#[test]
fn the_operator_chooses_voters_but_cannot_give_up_the_quorum() {
    let mut model = Model::of(4);
    let mut group = Group::founded(&model);
    let mut set = |model: &mut Model, node, role| {
        model.ask(Request::SetRole(NodeId(node), role))?;
        Ok(group.settle(model))
    };
    assert_eq!(set(&mut model, 4, Role::Automatic), Ok(vec![1, 2, 3]));
    assert_eq!(set(&mut model, 4, Role::Voter), Ok(vec![1, 2, 4]));
    assert_eq!(set(&mut model, 1, Role::Learner), Ok(vec![2, 3, 4]));
    model.kill(&[4]);
    assert_eq!(set(&mut model, 4, Role::Voter), Err(InvalidRequest));
    assert_eq!(
        set(&mut model, 2, Role::Learner),
        Ok(vec![2, 3, 4]),
        "4 alone is no quorum"
    );
    assert_eq!(set(&mut model, 3, Role::Learner), Err(InvalidRequest));
    assert_eq!(set(&mut model, 4, Role::Learner), Ok(vec![3]));
}
