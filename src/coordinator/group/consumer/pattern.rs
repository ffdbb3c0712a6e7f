//! A subscription's regular expression, in the dialect that Kafka's clients write.

use regex::bytes::{Regex, RegexBuilder};

use crate::coordinator::group::rules::PATTERN_BYTES_MAX;

/// The most that a pattern may compile to.
const PROGRAM_BYTES_MAX: usize = 1 << 20;

/// Reads a pattern as RE2 does, and makes it match whole names only.
pub fn compile(pattern: &str) -> Result<Regex, String> {
    if pattern.len() > PATTERN_BYTES_MAX {
        return Err(format!("it is longer than {PATTERN_BYTES_MAX} bytes"));
    }
    let pattern = unquote(pattern);
    // Names are ASCII, and Unicode makes a class such as `\w` a thousand times as large.
    let unicode = !pattern.is_ascii() || pattern.contains(r"\p") || pattern.contains(r"\P");
    let build = |pattern: &str| {
        let mut builder = RegexBuilder::new(pattern);
        let builder = builder.unicode(unicode).size_limit(PROGRAM_BYTES_MAX);
        builder.build().map_err(|error| error.to_string())
    };
    // By itself first, or `a)(b` would pair up with the brackets around it.
    build(&pattern)?;
    build(&format!("^(?:{pattern})$"))
}

/// Spells out each `\Q...\E`, which is what Java's `Pattern.quote` makes and the regex crate lacks.
fn unquote(mut rest: &str) -> String {
    let mut plain = String::new();
    while let Some((before, escaped)) = rest.split_once('\\') {
        plain.push_str(before);
        let mut characters = escaped.chars();
        let first = characters.next();
        rest = characters.as_str();
        if first == Some('Q') {
            let quoted;
            (quoted, rest) = rest.split_once(r"\E").unwrap_or((rest, ""));
            plain.push_str(&regex::escape(quoted));
        } else {
            plain.push('\\');
            plain.extend(first);
        }
    }
    plain + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_names_as_in_re2() {
        for (pattern, name, want) in [
            ("orders", "orders", Some(true)),
            ("orders", "orders-eu", Some(false)),
            ("a|b", "ab", Some(false)),
            ("(^a.*)|(^b)", "abc", Some(true)),
            (r"\w{1,249}", "a_1", Some(true)),
            (r"(?i)A[[:digit:]]+", "a12", Some(true)),
            (r"\pL+", "abc", Some(true)),
            ("[^é]+", "abc", Some(true)),
            (r"\Qa.b\E-\d", "a.b-1", Some(true)),
            (r"\Qa.b", "axb", Some(false)),
            (r"\\Q|a", "a", Some(true)),
            ("a)(b", "ab", None),
            ("[", "a", None),
            ("a\\", "a", None),
            ("(?!a)b", "b", None),
            ("((a{1000}){1000}){1000}", "a", None),
            (&"a".repeat(PATTERN_BYTES_MAX + 1), "a", None),
        ] {
            let matched = compile(pattern).map(|regex| regex.is_match(name.as_bytes()));
            assert_eq!(matched.ok(), want, "{pattern} on {name}");
        }
    }
}
