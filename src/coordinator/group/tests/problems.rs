//! Splits and duels: when they are reported, and what is not one.

use super::*;
use crate::diagnosis::Problem::{self, InstanceFenced, SubscriptionsDiffer};

const MINUTE_MS: u64 = 60_000;

impl World {
    fn problems(&self) -> Vec<Problem> {
        self.shard.problems(GROUP)
    }

    fn duels(&self) -> usize {
        self.shard.notes(GROUP, self.now).duels.len()
    }

    /// Starts a process under the instance id `pod`, and returns its member id.
    fn start_pod(&mut self, client_id: &str) -> Arc<str> {
        let nonce = Uuid::from_u128((self.now - self.start).as_millis());
        let join = self.join(Join {
            identity: pod(""),
            session_timeout: Duration::from_mins(30),
            nonce,
            ..newcomer(client_id)
        });
        self.pass(100);
        let member_id = join.ok().member_id;
        self.sync(&member_id, 1).ok();
        member_id
    }

    /// Starts a process while the `last` still runs, until its next heartbeat.
    fn fence(&mut self, last: &mut Arc<str>) {
        let fenced = std::mem::replace(last, self.start_pod("app"));
        for _ in 0..2 {
            let beat = self.step(|shard, _, step| shard.heartbeat(GROUP, pod(&fenced), 1, step));
            assert_eq!(beat, Err(ErrorCode::FencedInstanceId));
        }
    }
}

fn pod(member_id: &str) -> Identity<'_> {
    Identity {
        member_id,
        instance_id: Some("pod"),
    }
}

fn split_world() -> World {
    let (mut world, other) = (World::new(&[]), subscription(&["u"]));
    let odd = Join {
        protocols: vec![("range", &other)],
        ..newcomer("b")
    };
    world.form([newcomer("a"), odd]);
    world
}

#[test]
fn a_split_is_a_problem_from_five_minutes_until_it_ends() {
    let (mut world, a, b) = (split_world(), id("a"), id("b"));
    world.pass_alive(4 * MINUTE_MS, &[&a, &b], 1);
    assert_eq!(world.problems(), []);
    world.pass_alive(MINUTE_MS, &[&a, &b], 1);
    assert_eq!(world.problems(), [SubscriptionsDiffer]);

    world.leave(dynamic(&b)).unwrap();
    assert_eq!(world.problems(), [SubscriptionsDiffer]);
    world.join(known(&a)).ok();
    world.sync(&a, 2).ok();
    assert_eq!(world.problems(), []);
}

#[test]
fn a_split_is_found_again_after_a_restart_and_ends_with_the_members() {
    let mut world = split_world();
    world.restart();
    world.pass_alive(5 * MINUTE_MS, &[&id("a"), &id("b")], 1);
    assert_eq!(world.problems(), [SubscriptionsDiffer]);
    world.pass(2 * SESSION_MS);
    assert_eq!(world.problems(), []);
}

#[test]
fn a_duel_is_noted_at_once_and_a_problem_while_it_lasts() {
    let mut world = World::new(&[]);
    let mut last = world.start_pod("app");
    for minute in 0..7 {
        world.fence(&mut last);
        assert_eq!(world.duels(), usize::from(minute >= 2), "{minute}");
        assert_eq!(
            world.problems() == [InstanceFenced],
            minute >= 5,
            "{minute}"
        );
        world.pass(MINUTE_MS);
    }
    world.pass(4 * MINUTE_MS);
    assert_eq!((world.duels(), world.problems()), (0, vec![]));
}

#[test]
fn a_duel_that_is_soon_ended_never_becomes_a_problem() {
    let mut world = World::new(&[]);
    let mut last = world.start_pod("app");
    (0..10).for_each(|_| world.fence(&mut last));
    world.pass(5 * MINUTE_MS);
    world.fence(&mut last);
    assert_eq!((world.duels(), world.problems()), (0, vec![]));
}

#[test]
fn restarts_are_no_duel_unless_two_clients_take_turns() {
    for (clients, problems) in [
        (&["app"][..], vec![]),
        (&["v1", "v2", "v3"], vec![]),
        (&["a", "b"], vec![InstanceFenced]),
    ] {
        let mut world = World::new(&[]);
        for client in clients.iter().cycle().take(20) {
            world.start_pod(client);
            world.pass(MINUTE_MS);
        }
        assert_eq!(world.problems(), problems, "{clients:?}");
    }
}

#[test]
fn notes_say_when_each_member_was_last_heard() {
    let mut world = World::stable(&["a", "b"]);
    world.pass(7000);
    world.heartbeat(&id("b"), 1).unwrap();
    let silences = world.shard.notes(GROUP, world.now).silence_ms;
    assert_eq!(
        silences,
        [(id("a").into(), 7000), (id("b").into(), 0)].into()
    );
}

#[test]
fn only_the_set_of_topics_makes_a_split() {
    let with_user_data = [subscription(&["t", "u"]), b"more".to_vec()].concat();
    for (other, problems) in [
        (with_user_data, vec![]),
        (subscription(&["u", "t"]), vec![]),
        (subscription(&["t"]), vec![SubscriptionsDiffer]),
        (subscription(&["t", "v"]), vec![SubscriptionsDiffer]),
        (subscription(&["t", "u", "v"]), vec![SubscriptionsDiffer]),
    ] {
        let (mut world, usual) = (World::new(&[]), subscription(&["t", "u"]));
        world.form([("a", &usual), ("b", &other)].map(|(name, topics)| Join {
            protocols: vec![("range", topics.as_slice())],
            ..newcomer(name)
        }));
        world.pass_alive(5 * MINUTE_MS, &[&id("a"), &id("b")], 1);
        assert_eq!(world.problems(), problems, "{other:?}");
    }
}
