//! The user that a client's certificate stands for. It is spelled as Java spells it, so that ACLs
//! and `super.users` written for Kafka apply.

use std::fmt::Write;

use anyhow::{Context, Result};
use regex::Regex;

const SEQUENCE: u8 = 0x30;
const VERSION: u8 = 0xa0;
/// UTF8String, PrintableString, T61String, IA5String and GeneralString.
const BYTE_STRINGS: [u8; 5] = [0x0c, 0x13, 0x14, 0x16, 0x1b];
const BMP_STRING: u8 = 0x1e;

/// All that RFC 2253 has a keyword for.
const KEYWORDS: [(&str, &str); 9] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

/// `ssl.principal.mapping.rules`. The first rule that matches a whole subject gives its user.
pub struct Rules(Vec<Rule>);

struct Rule {
    pattern: Regex,
    replacement: String,
    case: fn(&str) -> String,
}

impl Rules {
    pub fn parse(text: &str) -> Result<Self> {
        let syntax = r"^\s*(?:DEFAULT|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?))\s*(?:,|$)";
        let (syntax, reference) = (Regex::new(syntax)?, Regex::new(r"\\(.)|\$(\d)|\$")?);
        let (mut rules, mut rest) = (Vec::new(), text);
        while !rest.trim().is_empty() {
            let rule = syntax.captures(rest).with_context(|| {
                format!("{rest:?} is no rule: expected DEFAULT or RULE:pattern/replacement/[L|U]")
            })?;
            let part = |number, default| rule.get(number).map_or(default, |it| it.as_str());
            // In Java `$1a` is a group and a letter, and a backslash quotes.
            let replacement =
                reference.replace_all(part(2, "$0"), |found: &regex::Captures| {
                    match (found.get(1).map(|it| it.as_str()), found.get(2)) {
                        (_, Some(group)) => format!("${{{}}}", group.as_str()),
                        (None | Some("$"), _) => "$$".to_owned(),
                        (Some(quoted), _) => quoted.to_owned(),
                    }
                });
            rules.push(Rule {
                pattern: Regex::new(&format!("^(?:{})$", part(1, "(?s).*")))?,
                replacement: replacement.into_owned(),
                case: match part(3, "") {
                    "L" => str::to_lowercase,
                    "U" => str::to_uppercase,
                    _ => str::to_owned,
                },
            });
            rest = &rest[rule[0].len()..];
        }
        Ok(Self(rules))
    }

    pub fn user(&self, subject: &str) -> Option<String> {
        let rule = self.0.iter().find(|rule| rule.pattern.is_match(subject))?;
        Some((rule.case)(
            &rule.pattern.replace(subject, &rule.replacement),
        ))
    }
}

/// The subject of a certificate that has been verified, as in RFC 2253.
pub fn subject(certificate: &[u8]) -> Option<String> {
    let signed = elements(elements(certificate)?.first()?.content)?;
    let fields = elements(signed.first()?.content)?;
    // It follows the serial number, the algorithm, the issuer and the dates.
    let name = fields.iter().filter(|field| field.tag != VERSION).nth(4)?;
    let mut parts = Vec::new();
    for set in elements(name.content)?.iter().rev() {
        let attributes: Option<Vec<_>> = elements(set.content)?.iter().map(attribute).collect();
        parts.push(attributes?.join("+"));
    }
    (name.tag == SEQUENCE).then(|| parts.join(","))
}

fn attribute(pair: &Element) -> Option<String> {
    let [id, value] = &elements(pair.content)?[..] else {
        return None;
    };
    let id = dotted(id.content)?;
    let keyword = KEYWORDS
        .iter()
        .find(|(known, _)| *known == id)
        .map(|it| it.1);
    let text = match value.tag {
        tag if BYTE_STRINGS.contains(&tag) => String::from_utf8(value.content.to_vec()).ok(),
        BMP_STRING => {
            let units = value
                .content
                .as_chunks()
                .0
                .iter()
                .map(|&it| u16::from_be_bytes(it));
            char::decode_utf16(units).collect::<Result<_, _>>().ok()
        }
        _ => None,
    };
    let mut spelled = format!("{}=", keyword.unwrap_or(&id));
    match text.filter(|_| keyword.is_some()) {
        Some(text) => spelled += &escaped(&text),
        None => {
            spelled.push('#');
            (value.whole.iter())
                .try_for_each(|byte| write!(spelled, "{byte:02x}"))
                .ok()?;
        }
    }
    Some(spelled)
}

fn escaped(text: &str) -> String {
    let inner = text.len() - text.trim_start_matches(' ').len()..text.trim_end_matches(' ').len();
    let spell = |(at, character): (usize, char)| match character {
        '\0' => "\\00".to_owned(),
        _ if ",=+<>#;\"\\".contains(character) || !inner.contains(&at) => format!("\\{character}"),
        _ => character.to_string(),
    };
    text.char_indices().map(spell).collect()
}

fn dotted(id: &[u8]) -> Option<String> {
    let mut arcs = id.split_inclusive(|byte| byte & 0x80 == 0).map(|bytes| {
        let add = |arc: u128, byte: &u8| Some(arc.checked_mul(128)? | u128::from(byte & 0x7f));
        bytes.iter().try_fold(0, add)
    });
    let two = arcs.next()??;
    let first = (two / 40).min(2);
    arcs.try_fold(format!("{first}.{}", two - 40 * first), |text, arc| {
        Some(format!("{text}.{}", arc?))
    })
}

/// One value of DER.
struct Element<'a> {
    tag: u8,
    content: &'a [u8],
    whole: &'a [u8],
}

fn elements(mut rest: &[u8]) -> Option<Vec<Element<'_>>> {
    let mut found = Vec::new();
    while let [tag, first, after @ ..] = rest {
        let (header, length) = match *first {
            short @ ..=0x7f => (2, usize::from(short)),
            0x81 => (3, usize::from(*after.first()?)),
            0x82 => (4, usize::from(u16::from_be_bytes(*after.first_chunk()?))),
            _ => return None,
        };
        let (tag, whole) = (*tag, rest.split_off(..header + length)?);
        let content = &whole[header..];
        found.push(Element {
            tag,
            content,
            whole,
        });
    }
    rest.is_empty().then_some(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_rule_that_matches_all_of_a_subject_names_its_user() {
        let rules = r"RULE:^CN=(.*?),OU=Ops.*$/$1_ops/L, RULE:CN=(\w+),O=(a\/b|c,d)/$1@$2\$/U,";
        for (default, subject, want) in [
            ("", "CN=Alice,OU=Ops,O=x", Some("alice_ops")),
            ("", "CN=bob,O=a/b", Some("BOB@A/B$")),
            ("", "CN=bob,O=a/b,C=DE", None),
            ("DEFAULT", "CN=$1,O=a/b,C=DE", Some("CN=$1,O=a/b,C=DE")),
        ] {
            let user = Rules::parse(&[rules, default].concat())
                .unwrap()
                .user(subject);
            assert_eq!(user.as_deref(), want, "{subject}");
        }
        for bad in ["RULE:a/b", "RULE:(/b/", "DEFAULTS"] {
            assert!(Rules::parse(bad).is_err(), "{bad}");
        }
    }
}
