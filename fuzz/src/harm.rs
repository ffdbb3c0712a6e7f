//! What a failing disk does to files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use klamm::env::{BLOCK_BYTES, Disk, Mode, SimDisk};

use crate::Input;

pub const BLOCK: usize = BLOCK_BYTES as usize;
const SECTOR: usize = 512;

pub type Files = BTreeMap<PathBuf, Vec<u8>>;

/// The files in those folders of the root that `wanted` accepts.
pub fn read(disk: &SimDisk, wanted: impl Fn(&str) -> bool) -> Files {
    let mut files = Files::new();
    for folder in disk
        .list(Path::new(""))
        .unwrap()
        .iter()
        .filter(|name| wanted(name))
    {
        for name in disk.list(Path::new(folder)).unwrap() {
            let path = Path::new(folder).join(name);
            files.insert(path.clone(), disk.read(&path).unwrap());
        }
    }
    files
}

/// Turns the files that were read as `before` into `after`.
pub fn write(disk: &SimDisk, before: &Files, after: &Files) {
    for (path, old) in before {
        match after.get(path) {
            None => disk.remove_file(path).unwrap(),
            Some(new) if new != old => {
                let file = disk.open(path, Mode::Write).unwrap();
                file.set_size(0).unwrap();
                file.write_at(new, 0).unwrap();
            }
            Some(_) => {}
        }
    }
}

/// Applies the harms that the rest of `input` describes.
pub fn damage(files: &mut Files, input: &mut Input<'_>) {
    while !input.0.is_empty() && !files.is_empty() {
        let path = files.keys().nth(input.below(files.len())).unwrap().clone();
        let file = files.get_mut(&path).unwrap();
        let blocks = file.len().div_ceil(BLOCK).max(1);
        let block = input.below(blocks) * BLOCK;
        let at = (block + input.wide() % BLOCK) % file.len().max(1);
        match input.below(8) {
            // Bits are flipped and not set, or the fuzzer would copy in the checksum that it sees
            // being compared, and so forge it.
            0..=3 => (file[at..].iter_mut().zip(input.bytes())).for_each(|(b, bits)| *b ^= bits),
            4 => {
                let sectors = file[at / SECTOR * SECTOR..].chunks_mut(SECTOR);
                sectors.take(1 + input.below(32)).for_each(|s| s.fill(0));
            }
            5 => {
                let from = input.below(blocks) * BLOCK;
                let length = BLOCK.min(file.len() - from.max(block));
                file.copy_within(from..from + length, block);
            }
            6 => file.truncate(at),
            _ => drop(files.remove(&path)),
        }
    }
}

/// Replaces a part of `bytes`, for a caller that then forges their checksum.
pub fn edit(bytes: &mut Vec<u8>, input: &mut Input<'_>) {
    let at = input.wide() % (bytes.len() + 1);
    let end = bytes.len().min(at + input.below(256));
    bytes.splice(at..end, input.bytes().iter().copied());
}

/// Writes `bytes` at `position`, and lengthens the file if it must.
pub fn overwrite(file: &mut Vec<u8>, position: usize, bytes: &[u8]) {
    file.resize(file.len().max(position + bytes.len()), 0);
    file[position..][..bytes.len()].copy_from_slice(bytes);
}

pub fn u32_at(bytes: &[u8], position: usize) -> usize {
    u32::from_le_bytes(*bytes[position..].first_chunk().unwrap()) as usize
}

/// Inputs that play each script, and then leave the files alone, flip a bit or forge an edit.
pub fn seeds(scripts: &[&[u8]]) -> Vec<Vec<u8>> {
    let harms: [&[u8]; 3] = [&[], &[0, 1, 1, 40, 0, 0, 1, 4], &[1, 1, 22, 0, 1, 1, 3]];
    let seeds = |script: &&[u8]| harms.map(|harm| [&[script.len() as u8], *script, harm].concat());
    scripts.iter().flat_map(seeds).collect()
}
