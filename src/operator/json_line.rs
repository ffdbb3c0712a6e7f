//! A record as a line of JSON: what `consume --json` writes and `produce --from-json` reads.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use crate::record::{Record, RecordHeader};
use crate::types::{Offset, Timestamp};

/// An unknown field is refused and `value` must be spelled out, so that other JSON cannot pass for
/// a tombstone.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with a value")]
pub struct JsonLine<'a> {
    topic: Option<Cow<'a, str>>,
    pub partition: Option<i32>,
    offset: Option<Offset>,
    timestamp: Option<u64>,
    pub key: Option<Data<'a>>,
    #[serde(deserialize_with = "Option::deserialize")]
    pub value: Option<Data<'a>>,
    #[serde(default)]
    pub headers: Vec<JsonHeader<'a>>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JsonHeader<'a> {
    pub key: Data<'a>,
    pub value: Option<Data<'a>>,
}

/// Bytes: a string if they are UTF-8, and otherwise `{"base64": "..."}`.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Spelling")]
pub struct Data<'a>(Cow<'a, [u8]>);

#[derive(Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "a key or value is a string, null, or an object with only the field base64")]
enum Spelling<'a> {
    Text(Cow<'a, str>),
    Binary { base64: String },
}

impl<'a> JsonLine<'a> {
    pub fn new(topic: &'a str, partition: i32, record: &Record<'a>) -> Self {
        let data = |bytes: &'a [u8]| Data(bytes.into());
        let headers = record.headers().map(|header| JsonHeader {
            key: data(header.key),
            value: header.value.map(data),
        });
        Self {
            topic: Some(topic.into()),
            partition: Some(partition),
            offset: Some(record.offset),
            timestamp: record.timestamp.0.try_into().ok(),
            key: record.key.map(data),
            value: record.value.map(data),
            headers: headers.collect(),
        }
    }

    /// A copy of the record's beginning: up to `bytes_max` of its key, of its value and of its
    /// headers together. It also says whether that left anything out.
    pub fn beginning(
        topic: &str,
        partition: i32,
        record: &Record<'_>,
        bytes_max: usize,
    ) -> (Self, bool) {
        let mut is_clipped = false;
        let mut clip = |bytes: &[u8], room: usize| {
            is_clipped |= bytes.len() > room;
            // Text that is cut within a character would pass for bytes.
            let end = str::from_utf8(bytes).map_or(room, |text| text.floor_char_boundary(room));
            Data(bytes[..end.min(bytes.len())].to_vec().into())
        };
        let [key, value] = [record.key, record.value].map(|it| Some(clip(it?, bytes_max)));
        let (mut headers, mut room, mut all) = (Vec::new(), bytes_max, record.headers());
        while room > 0
            && let Some(header) = all.next()
        {
            let [key, value] = [Some(header.key), header.value].map(|it| Some(clip(it?, room)));
            let lengths = [&key, &value].map(|it| it.as_deref().map_or(0, <[u8]>::len));
            room = room.saturating_sub(size_of::<JsonHeader>() + lengths[0] + lengths[1]);
            headers.extend(key.map(|key| JsonHeader { key, value }));
        }
        let line = Self {
            topic: Some(topic.to_owned().into()),
            partition: Some(partition),
            offset: Some(record.offset),
            timestamp: record.timestamp.0.try_into().ok(),
            key,
            value,
            headers,
        };
        (line, is_clipped || all.next().is_some())
    }

    pub fn record_headers(&self) -> Vec<RecordHeader<'_>> {
        let headers = self.headers.iter().map(|header| RecordHeader {
            key: &header.key,
            value: header.value.as_deref(),
        });
        headers.collect()
    }

    pub fn time(&self) -> Option<Timestamp> {
        let millis = self.timestamp?;
        Some(Timestamp(millis.try_into().unwrap_or(i64::MAX)))
    }
}

impl std::ops::Deref for Data<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Serialize for Data<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let spelling = match str::from_utf8(self) {
            Ok(text) => Spelling::Text(text.into()),
            Err(_) => Spelling::Binary {
                base64: STANDARD.encode(&self.0),
            },
        };
        spelling.serialize(serializer)
    }
}

impl TryFrom<Spelling<'_>> for Data<'_> {
    type Error = String;

    fn try_from(spelling: Spelling<'_>) -> Result<Self, String> {
        let bytes = match spelling {
            Spelling::Text(text) => text.into_owned().into_bytes(),
            Spelling::Binary { base64 } => {
                (STANDARD.decode(base64)).map_err(|error| format!("bad base64: {error}"))?
            }
        };
        Ok(Self(bytes.into()))
    }
}
