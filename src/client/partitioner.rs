//! Where a keyed record goes.

/// The partition, out of `count`, that Kafka's Java producer picks for `key`.
pub fn partition_of(key: &[u8], count: i32) -> i32 {
    (murmur2(key) & 0x7fff_ffff) as i32 % count
}

/// The 32-bit MurmurHash2, with Kafka's seed.
fn murmur2(data: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    let mix = |value: u32| value.wrapping_mul(0x5bd1_e995);
    let (words, tail) = data.as_chunks();
    let mut hash = (words.iter()).fold(SEED ^ data.len() as u32, |hash, &word| {
        let word = mix(u32::from_le_bytes(word));
        mix(hash) ^ mix(word ^ (word >> 24))
    });
    if !tail.is_empty() {
        let mut word = [0; 4];
        word[..tail.len()].copy_from_slice(tail);
        hash = mix(hash ^ u32::from_le_bytes(word));
    }
    hash = mix(hash ^ (hash >> 13));
    hash ^ (hash >> 15)
}
