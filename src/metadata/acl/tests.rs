use clap::ValueEnum;

use super::*;
use crate::types::Principal;

/// Reads `allow alice read topic orders [HOST]`. A name that ends in `+` is a prefix.
pub fn acl(line: &str) -> Acl {
    let words = Vec::from_iter(line.split(' '));
    let (pattern, name) = match words[4].strip_suffix('+') {
        Some(prefix) => (Pattern::Prefixed, prefix),
        None => (Pattern::Literal, words[4]),
    };
    Acl {
        permission: ValueEnum::from_str(words[0], false).unwrap(),
        principal: format!("User:{}", words[1]).into(),
        operation: ValueEnum::from_str(words[2], false).unwrap(),
        resource: ValueEnum::from_str(words[3], false).unwrap(),
        pattern,
        name: name.into(),
        host: (*words.get(5).unwrap_or(&WILDCARD)).into(),
    }
}

fn acls(lines: &str) -> Acls {
    let mut acls = Acls::default();
    (lines.split_terminator(", ")).for_each(|line| acls.add(&acl(line)));
    acls
}

fn alice() -> Principal {
    Principal::new("alice", "::ffff:10.1.2.3".parse().unwrap())
}

#[test]
fn a_denial_wins_and_using_implies_describing() {
    use Operation::*;
    for (lines, operation, want) in [
        ("", Read, None),
        ("allow alice read group orders", Read, None),
        ("allow alice read topic order", Read, None),
        ("allow bob read topic orders", Read, Some(false)),
        ("allow alice read topic orders", Read, Some(true)),
        ("allow alice read topic orders", Write, Some(false)),
        ("allow alice read topic orders", Describe, Some(true)),
        ("allow alice create topic orders", Describe, Some(false)),
        (
            "allow alice alter-configs topic orders",
            DescribeConfigs,
            Some(true),
        ),
        ("allow * all topic *", Delete, Some(true)),
        ("allow alice read topic *+", Read, None),
        ("allow alice read topic or+", Read, Some(true)),
        (
            "allow alice all topic orders, deny * read topic o+",
            Read,
            Some(false),
        ),
        (
            "allow alice all topic orders, deny * read topic o+",
            Describe,
            Some(true),
        ),
        (
            "allow alice read topic o+, deny alice all topic *",
            Describe,
            Some(false),
        ),
        ("allow alice read topic orders 10.1.2.3", Read, Some(true)),
        ("allow alice read topic orders 10.1.2.4", Read, Some(false)),
        (
            "allow alice read topic orders 10.1.0.0/22",
            Read,
            Some(true),
        ),
        (
            "allow alice read topic orders 10.1.0.0/23",
            Read,
            Some(false),
        ),
        ("allow alice read topic orders 0.0.0.0/0", Read, Some(true)),
        ("allow alice read topic orders ::/0", Read, Some(false)),
        ("allow alice read topic orders localhost", Read, Some(false)),
    ] {
        let verdict = acls(lines).verdict(&alice(), operation, ResourceType::Topic, "orders");
        assert_eq!(verdict, want, "{lines}: {operation:?}");
    }
}

#[test]
fn writing_somewhere_needs_a_name_that_no_denial_covers() {
    for (lines, want) in [
        ("allow alice read topic a, allow bob write topic b", false),
        ("allow alice write topic a", true),
        ("allow al write topic a, allow alice all group a", false),
        ("allow alice write topic a 10.9.9.9", false),
        ("allow alice write topic a, deny alice write topic a", false),
        ("allow alice write topic a+, deny alice write topic a", true),
        ("allow alice write topic ab+, deny * all topic a+", false),
        ("allow * all topic *, deny alice write topic a+", true),
        ("allow alice write topic a, deny alice write topic *", false),
    ] {
        let allowed = acls(lines).allows_some_write(&alice());
        assert_eq!(allowed, want, "{lines}");
    }
}

#[test]
fn the_index_agrees_with_a_search_through_a_list() {
    let mut random = fastrand::Rng::with_seed(7);
    let (mut index, mut list) = (Acls::default(), std::collections::BTreeSet::new());
    for _ in 0..3000 {
        let mut pick = |words: &[&'static str]| *random.choice(words).unwrap();
        let letters = ["a", "b", "é", "è", ""];
        let name = [
            pick(&letters[..4]),
            pick(&letters),
            pick(&letters),
            pick(&letters),
        ]
        .concat();
        let new = acl(&format!(
            "{} {} {} topic {name}{}",
            pick(&["allow", "allow", "deny"]),
            pick(&["alice", "bob", "*"]),
            pick(&["read", "write", "all"]),
            pick(&["", "+"]),
        ));
        let about = |pattern| AclFilter {
            pattern,
            name: Some(name.clone()),
            ..AclFilter::default()
        };
        let applying = about(PatternFilter::Match);
        let applying = Vec::from_iter(list.iter().filter(|it| applying.accepts(it)));
        let bearing = applying.iter().filter(|it| {
            &*it.principal != "User:bob" && it.bears_on(Operation::Read, alice().host)
        });
        let strictest = bearing.map(|it| it.permission).min();
        assert_eq!(
            index.verdict(&alice(), Operation::Read, ResourceType::Topic, &name),
            (!applying.is_empty()).then_some(strictest == Some(Permission::Allow)),
        );

        let of_principal = AclFilter {
            principal: Some(new.principal.to_string()),
            ..AclFilter::default()
        };
        for filter in [about(PatternFilter::Match), of_principal] {
            let want = list.iter().filter(|it| filter.accepts(it));
            assert!(index.matching(&filter).eq(want), "{filter:?}");
        }

        if random.u8(..3) > 0 {
            index.add(&new);
            list.insert(new);
        } else {
            let patterns = [
                PatternFilter::Any,
                PatternFilter::Match,
                PatternFilter::Is(new.pattern),
            ];
            let filter = about(random.choice(patterns).unwrap());
            index.remove(&filter);
            list.retain(|it| !filter.accepts(it));
        }
        assert_eq!(index.count(), list.len());
    }
    assert!(index.matching(&AclFilter::default()).eq(&list));
    index.remove(&AclFilter::default());
    assert_eq!(index, Acls::default());
}

#[test]
fn a_resource_may_gain_and_lose_many_principals() {
    let line = |user: usize| acl(&format!("allow u{user:03} read topic t"));
    let may_read = |index: &Acls, user: usize| {
        let who = Principal::new(&format!("u{user:03}"), alice().host);
        index.verdict(&who, Operation::Read, ResourceType::Topic, "t") == Some(true)
    };
    let (mut index, mut earlier) = (Acls::default(), Vec::new());
    for user in (0..100).rev() {
        earlier.push(index.clone());
        assert!(!may_read(&index, user) && !index.contains(&line(user)));
        (0..2).for_each(|_| index.add(&line(user)));
        assert!(may_read(&index, user) && index.contains(&line(user)));
    }
    let all = Vec::from_iter(index.matching(&AclFilter::default()).cloned());
    assert_eq!(all, Vec::from_iter((0..100).map(line)));
    for user in 0..100 {
        assert!(may_read(&index, user) && may_read(&index, 99));
        index.remove(&AclFilter {
            name: Some("t".into()),
            principal: Some(format!("User:u{user:03}")),
            ..AclFilter::default()
        });
        assert_eq!(Some(&index), earlier.pop().as_ref());
    }
}

#[test]
fn an_acl_that_cannot_mean_anything_is_refused() {
    let long = format!("allow alice read topic {}", "a".repeat(1025));
    for line in [
        "allow alice read topic ",
        "allow alice alter cluster other",
        "allow alice read topic a 10.0.0.0/33",
        "allow alice read topic a host/8",
        &long,
    ] {
        assert!(acl(line).check().is_err(), "{line}");
    }
    assert_eq!(acl("allow alice read topic a fe80::/10").check(), Ok(()));
}
