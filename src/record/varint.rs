//! Zigzag varints, in which a record holds all its numbers.
//!
//! Readers advance `input`, and give `None` for a number that is cut short or too wide.

#[inline(always)]
pub fn read_i32(input: &mut &[u8]) -> Option<i32> {
    let zigzag = u32::try_from(read_unsigned(input, 5)?).ok()?;
    Some((zigzag >> 1) as i32 ^ -((zigzag & 1) as i32))
}

#[inline(always)]
pub fn read_i64(input: &mut &[u8]) -> Option<i64> {
    let zigzag = read_unsigned(input, 10)?;
    Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

/// Nearly every length and delta fits one byte or two, so those take no loop.
#[inline(always)]
fn read_unsigned(input: &mut &[u8], bytes_max: usize) -> Option<u64> {
    let (value, rest) = match *input {
        [low @ ..0x80, rest @ ..] => (u64::from(*low), rest),
        [low, high @ ..0x80, rest @ ..] => (u64::from(low & 0x7f) | u64::from(*high) << 7, rest),
        long => read_long(long, bytes_max)?,
    };
    *input = rest;
    Some(value)
}

#[inline(never)]
fn read_long(input: &[u8], bytes_max: usize) -> Option<(u64, &[u8])> {
    let mut value = 0;
    for (index, &byte) in input.iter().take(bytes_max).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Some((value, &input[index + 1..]));
        }
    }
    None
}

pub fn write(out: &mut Vec<u8>, value: i64) {
    write_unsigned(out, zigzag(value));
}

/// Seven bits a byte, lowest first, without the zigzag. The protocol's lengths take this form.
pub fn write_unsigned(out: &mut Vec<u8>, mut rest: u64) {
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

/// How many bytes `write` takes.
pub fn size(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}
