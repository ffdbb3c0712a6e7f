//! The metadata file, damaged or forged. It opens as it stood after some write, no earlier than the
//! last frame that has not been written over vouches for, or gives an error. Replaying it never panics.

use std::path::Path;
use std::sync::Arc;

use klamm::config::Overrides;
use klamm::controller::store::*;
use klamm::controller::{Applied, Proposal};
use klamm::env::SimDisk;
use klamm::metadata::{Broker, Image, Placement, Record, Registration, Resource};
use klamm::types::{NodeId, TopicId};
use uuid::Uuid;

use crate::harm::{self, BLOCK, u32_at};
use crate::{Input, Target};

pub const TARGET: Target = Target {
    run,
    seeds,
    heap_bytes: 128 << 20,
};

const SALT: u64 = 0x5a17;
const NODE: NodeId = NodeId(1);
const FRAME_HEADER_BYTES: usize = 8;

/// Small, but as in a node it is more than three rounds take.
const RESERVE_BYTES: u64 = 8 * BLOCK as u64;

fn open(disk: &SimDisk) -> Result<(LogFile, Contents), OpenError> {
    let identity = Identity {
        node: NODE,
        directory: Uuid::from_u128(7),
    };
    LogFile::open(Arc::new(disk.clone()), identity, SALT, RESERVE_BYTES)
}

fn run(mut input: Input<'_>) {
    let disk = SimDisk::default();
    let states = play(&disk, input.bytes());
    let before = harm::read(&disk, |_| true);
    let old = &before[Path::new(PATH)];
    let frames = frames(old);
    let mut after = before.clone();
    let forged = input.flag();
    if forged {
        let frame = &frames[input.below(frames.len())];
        forge(after.get_mut(Path::new(PATH)).unwrap(), frame, &mut input);
    } else {
        harm::damage(&mut after, &mut input);
    }
    // The node, which sees the rest of the data directory, is what notices a missing file.
    let Some(new) = after.get(Path::new(PATH)) else {
        return;
    };
    harm::write(&disk, &before, &after);

    let (mut file, mut contents) = match open(&disk) {
        Ok(opened) => opened,
        Err(error) => return assert!(old != new, "{error}"),
    };
    let replayed = replay(&contents);
    if !forged {
        // A frame that is cut off must be missed, unless those before it are written over too.
        let is_same = |frame: &Frame| old.get(frame.clone()) == new.get(frame.clone());
        let only_cut = (frames.iter()).all(|frame| is_same(frame) || frame.end > new.len());
        let readable = |frame: &Frame| only_cut || is_same(frame);
        let vouched_for = frames
            .iter()
            .rposition(readable)
            .unwrap()
            .min(states.len() - 1);
        assert!(states[vouched_for..].contains(&contents));
        assert!(replayed.is_some());
    }
    let change = vote(99);
    file.append(std::slice::from_ref(&change)).unwrap();
    contents.apply(change);
    assert_eq!(open(&disk).unwrap().1, contents);
}

/// Returns the contents as of the file's base, and after each round since.
fn play(disk: &SimDisk, script: &[u8]) -> Vec<Contents> {
    let (mut file, mut contents) = open(disk).unwrap();
    let mut states = vec![contents.clone()];
    for &choice in script.iter().take(16) {
        let applied = replay(&contents).unwrap();
        let last = contents.last();
        let index = last.map_or(0, |last| last.index + 1);
        let entry = |payload| {
            let (term, leader) = (1, 9);
            let id = LogId {
                term,
                leader,
                index,
            };
            Change::Append(Entry { id, payload })
        };
        let members = Members {
            voters: vec![[9].into()],
            learners: [8].into(),
        };
        let change = match choice & 7 {
            0 => {
                let members_since = None;
                contents.snapshot = Some(Snapshot {
                    last,
                    members_since,
                    members,
                    applied,
                });
                contents.purge_to_snapshot();
                assert!(file.rewrite(contents.clone(), SALT).unwrap());
                states = vec![contents.clone()];
                continue;
            }
            1 => vote(index),
            2 => Change::Truncate(index.saturating_sub(1)),
            3 => entry(Payload::Members(members)),
            _ => entry(Payload::Proposal(Proposal {
                basis: applied.version,
                records: [record(choice >> 3, &applied.image)].into(),
            })),
        };
        file.append(std::slice::from_ref(&change)).unwrap();
        file.refill().unwrap();
        contents.apply(change);
        states.push(contents.clone());
    }
    states
}

fn vote(term: u64) -> Change {
    let (candidate, won) = (9, true);
    Change::Vote(Vote {
        term,
        candidate,
        won,
    })
}

/// A record that a controller could have decided against `image`.
fn record(choice: u8, image: &Image) -> Record {
    let id = TopicId(Uuid::from_u128(u128::from(choice >> 3) + 1));
    let configs = Overrides::from([("retention.ms".into(), "1".into())]);
    let placement = Placement {
        partitions: 2,
        pattern: vec![[NODE].into()],
    };
    match choice & 7 {
        // Longer than a block.
        0 => Record::FoundCluster {
            id: "c".repeat(5000).into(),
        },
        1 => Record::RegisterBroker(Arc::new(Broker::new(
            Registration {
                id: NODE,
                rack: None,
                listeners: Default::default(),
                peer: None,
                topic_defaults: Overrides::new(),
            },
            image.next_broker_epoch(),
            Uuid::from_u128(7),
        ))),
        _ if image.topic_by_id(id).is_none() => Record::CreateTopic {
            name: format!("t.{}", choice >> 3).into(),
            id,
            placement,
            configs,
            default_replicas: true,
        },
        2 | 3 => Record::AddPartitions {
            topic: id,
            placement,
        },
        4 | 5 => Record::SetConfigs {
            resource: Resource::Topic(id),
            configs,
        },
        _ => Record::DeleteTopic(id),
    }
}

/// What a start would make of `contents`, unless it would refuse them.
fn replay(contents: &Contents) -> Option<Applied> {
    let mut applied = contents.snapshot.clone().unwrap_or_default().applied;
    for entry in contents.entries.values() {
        if let Payload::Proposal(proposal) = &entry.payload {
            applied.apply(proposal).ok()?;
        }
    }
    let partitions = applied.image.topics().map(|topic| topic.partitions.len());
    assert_eq!(applied.image.partition_count(), partitions.sum::<usize>());
    Some(applied)
}

type Frame = std::ops::Range<usize>;

/// The first copies of the base, the rounds and the seal of an undamaged file.
fn frames(file: &[u8]) -> Vec<Frame> {
    let (mut frames, mut start) = (Vec::new(), BLOCK);
    while start < file.len() && u32_at(file, start + 4) > 0 {
        let end = start + FRAME_HEADER_BYTES + u32_at(file, start + 4);
        frames.push(start..end);
        start += 2 * (end - start).next_multiple_of(BLOCK / 2);
    }
    frames
}

fn forge(file: &mut Vec<u8>, frame: &Frame, input: &mut Input<'_>) {
    let mut payload = file[frame.clone()][FRAME_HEADER_BYTES..].to_vec();
    while !input.0.is_empty() {
        harm::edit(&mut payload, input);
    }
    let place = [SALT, frame.start as u64].map(u64::to_le_bytes);
    let crc = crc32c::crc32c_append(crc32c::crc32c(place.as_flattened()), &payload);
    let header = [crc, payload.len() as u32].map(u32::to_le_bytes);
    harm::overwrite(
        file,
        frame.start,
        &[header.as_flattened(), &payload].concat(),
    );
}

fn seeds() -> Vec<Vec<u8>> {
    harm::seeds(&[
        // Every kind of change.
        &[0x14, 0x14, 0x0c, 0x24, 0x34, 1, 3, 2, 4],
        // A snapshot with topics, and entries after it.
        &[0x14, 0x54, 0x0c, 0, 0x0c, 0x14, 0x74],
    ])
}
