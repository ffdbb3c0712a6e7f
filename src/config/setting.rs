//! One row of the table: what a setting allows, and the one spelling that its values are kept in.

use std::fmt::Debug;
use std::str::FromStr;

use bytesize::ByteSize;

use super::view::{TAGS_BYTES_MAX, Tags};

/// The prefix of the settings that Kafka does not have.
pub(super) const OURS: &str = "klamm.";

#[derive(Clone, Copy, Debug)]
pub(super) struct Setting {
    pub name: &'static str,
    pub kind: Kind,
    pub default: Option<&'static str>,
    pub effect: Effect,
    /// For a topic's or a group's setting, the broker setting that gives its default.
    pub broker_name: Option<&'static str>,
    /// Static broker settings that stand in for `broker_name`, each with its unit in milliseconds.
    pub fallbacks: &'static [(&'static str, i64)],
    /// Whether a node's setting can be changed while it runs, for all nodes at once.
    pub is_cluster_wide: bool,
    pub doc: &'static str,
}

/// The values that a setting allows. Bounds are inclusive.
#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Boolean,
    Int {
        min: i32,
        max: i32,
    },
    Long {
        min: i64,
    },
    /// Bytes, as a number or with a unit.
    Size {
        min: ByteSize,
    },
    Ratio,
    OneOf(&'static [&'static str]),
    AnyOf(&'static [&'static str]),
    /// Free text, which the setting's reader takes apart.
    Text,
    List,
    /// `*`, or a list of `partition:node`. Only whether there is any is kept.
    Replicas,
    /// Text that is never shown.
    Secret,
    /// A view's filter.
    Tags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    Honoured,
    /// Tunes something that Klamm does not have and no client can see.
    Harmless,
    /// Any other value asks for what is not built. The row's `doc` is the reason for refusing it.
    DefaultOnly,
}

/// A setting's type, numbered as DescribeConfigs numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i8)]
pub enum ValueType {
    Boolean = 1,
    String = 2,
    Int = 3,
    Long = 5,
    Double = 6,
    List = 7,
    Password = 9,
}

impl Setting {
    pub const fn new(name: &'static str, kind: Kind) -> Self {
        Self {
            name,
            kind,
            default: None,
            effect: Effect::Honoured,
            broker_name: None,
            fallbacks: &[],
            is_cluster_wide: false,
            doc: "",
        }
    }

    pub const fn default(mut self, value: &'static str) -> Self {
        self.default = Some(value);
        self
    }

    pub const fn only(mut self, value: &'static str) -> Self {
        self.effect = Effect::DefaultOnly;
        self.default(value)
    }

    pub const fn harmless(mut self) -> Self {
        self.effect = Effect::Harmless;
        self
    }

    pub const fn broker(mut self, name: &'static str) -> Self {
        self.broker_name = Some(name);
        self
    }

    pub const fn fallbacks(mut self, names: &'static [(&'static str, i64)]) -> Self {
        self.fallbacks = names;
        self
    }

    pub const fn cluster_wide(mut self) -> Self {
        self.is_cluster_wide = true;
        self
    }

    pub const fn doc(mut self, text: &'static str) -> Self {
        self.doc = text;
        self
    }

    /// The value as DescribeConfigs spells it, or what is wrong with it.
    pub fn check(&self, value: &str) -> Result<String, String> {
        let value = value.trim();
        let canonical = self
            .canonical(value)
            .ok_or_else(|| format!("{value:?} is not allowed: expected {}", self.kind.allowed()))?;
        match self.default {
            Some(default) if self.effect == Effect::DefaultOnly && canonical != default => Err(
                format!("{value:?} is not supported, only {default:?}. {}", self.doc),
            ),
            _ => Ok(canonical),
        }
    }

    fn canonical(&self, value: &str) -> Option<String> {
        match self.kind {
            Kind::Boolean => spell(&value.to_ascii_lowercase(), |_: &bool| true),
            Kind::Int { min, max } => spell(value, |number| (min..=max).contains(number)),
            Kind::Long { min } => spell(value, |number: &i64| *number >= min),
            Kind::Ratio => spell(value, |ratio: &f64| (0.0..=1.0).contains(ratio)),
            Kind::Size { min } => {
                let size = value.parse().ok().filter(|size| *size >= min)?;
                i64::try_from(ByteSize::as_u64(&size))
                    .ok()
                    .map(|n| n.to_string())
            }
            Kind::OneOf(words) => {
                // Kafka is strict about the case of its own words, and its clients expect that.
                let lenient = self.name.starts_with(OURS);
                let matches =
                    |word: &str| word == value || lenient && word.eq_ignore_ascii_case(value);
                words
                    .iter()
                    .find(|word| matches(word))
                    .map(|&word| word.to_owned())
            }
            Kind::AnyOf(words) => {
                let mut chosen = Vec::new();
                for item in items(value) {
                    if !words.contains(&item) {
                        return None;
                    }
                    if !chosen.contains(&item) {
                        chosen.push(item);
                    }
                }
                Some(chosen.join(","))
            }
            Kind::Text | Kind::Secret => Some(value.to_owned()),
            Kind::Tags => Tags::parse(value).map(|tags| tags.spelling()),
            Kind::List => Some(items(value).collect::<Vec<_>>().join(",")),
            Kind::Replicas if value.is_empty() => Some(String::new()),
            Kind::Replicas => {
                let is_number = |text: &str| text.parse::<u32>().is_ok();
                let is_pair = |(partition, node)| is_number(partition) && is_number(node);
                let is_replica = |it| it == "*" || str::split_once(it, ':').is_some_and(is_pair);
                items(value).all(is_replica).then(|| "*".into())
            }
        }
    }
}

impl Kind {
    /// What is allowed, in words that follow "expected".
    pub fn allowed(self) -> String {
        match self {
            Self::Boolean => "true or false".into(),
            Self::Int { min, max } => format!("a whole number from {min} to {max}"),
            Self::Long { min: i64::MIN } => "a whole number of 64 bits".into(),
            Self::Long { min } => format!("a whole number from {min} to 2^63-1"),
            Self::Size { min } => format!("a size of at least {min}, in bytes or with a unit"),
            Self::Ratio => "a number from 0 to 1".into(),
            Self::OneOf(["", words @ ..]) => format!("empty, or one of {}", words.join(", ")),
            Self::OneOf(words) => format!("one of {}", words.join(", ")),
            Self::AnyOf(words) => format!("any of {}", words.join(", ")),
            Self::Text => "text".into(),
            Self::List => "a list".into(),
            Self::Tags => format!(
                "tags with || between them, up to {TAGS_BYTES_MAX} bytes in all; none may be empty \
                 or *, or have a |, a comma or a control character"
            ),
            Self::Replicas => "*, or a list of partition:node".into(),
            Self::Secret => "text, which is never shown".into(),
        }
    }

    pub fn value_type(self) -> ValueType {
        match self {
            Self::Boolean => ValueType::Boolean,
            Self::Int { .. } => ValueType::Int,
            Self::Long { .. } | Self::Size { .. } => ValueType::Long,
            Self::Ratio => ValueType::Double,
            Self::OneOf(_) | Self::Text | Self::Tags => ValueType::String,
            Self::AnyOf(_) | Self::List | Self::Replicas => ValueType::List,
            Self::Secret => ValueType::Password,
        }
    }
}

/// `Debug` keeps the fraction of a whole ratio, `1.0`, as Kafka does.
fn spell<T: FromStr + Debug>(value: &str, allowed: impl Fn(&T) -> bool) -> Option<String> {
    let parsed = value.parse().ok().filter(allowed)?;
    Some(format!("{parsed:?}"))
}

/// The entries of a comma-separated list.
pub(super) fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
}

/// Reads a value that has passed [`Setting::check`].
pub(super) fn typed<T: FromStr<Err: Debug>>(checked: &str) -> T {
    checked
        .parse()
        .expect("a row allows only what its field can hold")
}
