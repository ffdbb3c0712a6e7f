//! The field types of Kafka's schemas, as the records of internal topics use them.

use bytes::BufMut;

/// Bytes that do not follow their schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a record does not follow its schema")]
pub struct Malformed;

/// Takes fields off the front of a slice. No length that it reads sizes an allocation.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn take(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..length).ok_or(Malformed)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        self.take(N)?.try_into().or(Err(Malformed))
    }

    pub fn i16(&mut self) -> Result<i16, Malformed> {
        self.array().map(i16::from_be_bytes)
    }

    pub fn i32(&mut self) -> Result<i32, Malformed> {
        self.array().map(i32::from_be_bytes)
    }

    pub fn i64(&mut self) -> Result<i64, Malformed> {
        self.array().map(i64::from_be_bytes)
    }

    /// The length of an array or of bytes.
    pub fn length(&mut self) -> Result<usize, Malformed> {
        self.i32()?.try_into().or(Err(Malformed))
    }

    pub fn unsigned_varint(&mut self) -> Result<usize, Malformed> {
        let mut value = 0;
        for shift in (0..32).step_by(7) {
            let [byte] = self.array()?;
            value |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Malformed)
    }

    pub fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.length()?;
        self.take(length)
    }

    pub fn string(&mut self) -> Result<&'a str, Malformed> {
        self.nullable_string()?.ok_or(Malformed)
    }

    pub fn nullable_string(&mut self) -> Result<Option<&'a str>, Malformed> {
        let length = usize::try_from(self.i16()?).ok();
        length.map(|length| self.text(length)).transpose()
    }

    pub fn compact_length(&mut self) -> Result<usize, Malformed> {
        self.unsigned_varint()?.checked_sub(1).ok_or(Malformed)
    }

    pub fn compact_string(&mut self) -> Result<&'a str, Malformed> {
        self.nullable_compact_string()?.ok_or(Malformed)
    }

    pub fn nullable_compact_string(&mut self) -> Result<Option<&'a str>, Malformed> {
        let length = self.unsigned_varint()?.checked_sub(1);
        length.map(|length| self.text(length)).transpose()
    }

    /// Calls `each` with the tag and the bytes of every tagged field.
    pub fn tagged_fields(
        &mut self,
        mut each: impl FnMut(usize, Self) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        for _ in 0..self.unsigned_varint()? {
            let (tag, length) = (self.unsigned_varint()?, self.unsigned_varint()?);
            each(tag, Self(self.take(length)?))?;
        }
        Ok(())
    }

    fn text(&mut self, length: usize) -> Result<&'a str, Malformed> {
        str::from_utf8(self.take(length)?).or(Err(Malformed))
    }
}

/// The fields that [`BufMut`] lacks. State machines bound what they keep, so every length fits.
pub trait Writer: BufMut {
    fn put_length(&mut self, length: usize) {
        self.put_i32(length.try_into().expect("a bounded length"));
    }

    fn put_unsigned_varint(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.put_u8(value as u8 | 0x80);
            value >>= 7;
        }
        self.put_u8(value as u8);
    }

    fn put_byte_array(&mut self, bytes: &[u8]) {
        self.put_length(bytes.len());
        self.put_slice(bytes);
    }

    fn put_string(&mut self, text: &str) {
        self.put_i16(text.len().try_into().expect("a bounded string"));
        self.put_slice(text.as_bytes());
    }

    fn put_nullable_string(&mut self, text: Option<&str>) {
        match text {
            Some(text) => self.put_string(text),
            None => self.put_i16(-1),
        }
    }

    fn put_compact_string(&mut self, text: &str) {
        self.put_unsigned_varint(text.len() + 1);
        self.put_slice(text.as_bytes());
    }

    fn put_nullable_compact_string(&mut self, text: Option<&str>) {
        match text {
            Some(text) => self.put_compact_string(text),
            None => self.put_unsigned_varint(0),
        }
    }

    fn put_tagged_field(&mut self, tag: usize, value: &[u8]) {
        self.put_unsigned_varint(tag);
        self.put_unsigned_varint(value.len());
        self.put_slice(value);
    }
}

impl Writer for Vec<u8> {}
