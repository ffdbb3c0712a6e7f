//! Topics that appear, grow, go and come back, under names and under patterns.

use super::*;

fn by_pattern(pattern: &str) -> Heartbeat<'_> {
    Heartbeat {
        topics: None,
        pattern: Some(pattern),
        ..joining("a")
    }
}

#[test]
fn a_group_follows_its_topics_whether_or_not_a_coordinator_saw_them_change() {
    for (pattern, seen) in [(false, true), (false, false), (true, true), (true, false)] {
        let by_name = Heartbeat {
            topics: Some(vec!["v"]),
            ..joining("a")
        };
        let join = if pattern { by_pattern("v|w.") } else { by_name };
        let (mut world, [mut a]) = World::with_consumers([join]);
        let mut after = |change: fn(&mut World), want: &str| {
            let epoch = a.epoch;
            if seen {
                world.change_image(change);
            } else {
                change(&mut world);
                world.restart();
            }
            assert_eq!(world.settle([&mut a]), [want]);
            a.epoch - epoch
        };
        assert_eq!(after(|world| world.create_topic("v"), "v0 v1 v2 v3"), 1);
        assert_eq!(after(|world| world.create_topic("vw"), "v0 v1 v2 v3"), 0);
        assert_eq!(after(|world| world.grow_topic("v", 1), "v0 v1 v2 v3 v4"), 1);
        assert_eq!(after(|world| world.recreate_topic("v"), "v0 v1 v2 v3"), 1);
        assert_eq!(after(|world| world.recreate_topic("v"), "v0 v1 v2 v3"), 1);
        assert_eq!(after(|world| world.delete_topic("v"), ""), 1);
    }
}

#[test]
fn a_pattern_adds_to_the_names_and_an_empty_one_is_none() {
    let (mut world, [mut a]) = World::with_consumers([joining("a")]);
    for (pattern, want) in [("[tu]", "t0 t1 t2 t3 u0 u1 u2 u3"), ("", "t0 t1 t2 t3")] {
        let pattern = Some(pattern);
        a.follow(
            world
                .beat(Heartbeat {
                    pattern,
                    ..a.report()
                })
                .unwrap(),
        );
        assert_eq!(world.settle([&mut a]), [want]);
    }

    let before = world.described();
    let pattern = Some("(");
    let refused = world.beat(Heartbeat {
        pattern,
        ..a.report()
    });
    assert_eq!(refused, Err(ErrorCode::InvalidRegularExpression));
    assert_eq!(world.described(), before);
}

#[test]
fn one_image_may_change_more_topics_than_a_group_has_or_fewer() {
    for (deleted, share, offsets) in [
        (&["t"][..], "u0 u1 u2 u3", "u:0=7"),
        (&["v", "w", "t"], "u0 u1 u2 u3", "u:0=7"),
        (&["v", "w", "x"], "t0 t1 t2 t3 u0 u1 u2 u3", "t:0=7 u:0=7"),
        (&["t", "u", "v"], "", ""),
    ] {
        let (mut world, [mut a]) = World::with_consumers([Heartbeat {
            topics: Some(vec!["t", "u"]),
            ..joining("a")
        }]);
        world.change_image(|world| ["v", "w", "x"].iter().for_each(|it| world.create_topic(it)));
        for topic in ["t", "u"] {
            world.commit_as("a", a.epoch, topic).unwrap();
        }
        world.change_image(|world| deleted.iter().for_each(|it| world.delete_topic(it)));
        assert_eq!(world.settle([&mut a]), [share], "{deleted:?}");
        assert_eq!(world.offsets(), offsets, "{deleted:?}");
    }
}
