//! Resolves subscribed regular expressions to topics (KIP-848). They are compiled and run only on helper
//! threads.

use std::collections::VecDeque;
use std::hash::{Hash, Hasher};
use std::ops::ControlFlow;
use std::sync::Arc;

use regex_lite::{Regex, RegexBuilder};
use siphasher::sip::SipHasher13;

use super::HeartbeatError;
use super::pattern_acls::PatternAuthorizer;
use crate::metadata::Image;
use crate::wire::{ErrorCode, Str};

/// Matching takes time in proportion to this. It is room for some 8,000 characters and choices.
const MAX_COMPILED_BYTES: usize = 256 << 10;
/// Matching takes memory in proportion to this times the compiled size.
const MAX_GROUPS: usize = 128;

#[derive(Debug, thiserror::Error)]
pub enum PatternError {
    #[error(transparent)]
    Syntax(#[from] regex_lite::Error),
    #[error("it has over {MAX_GROUPS} capturing groups; write them as (?:...)")]
    TooManyGroups,
}

/// Finds the topics of a group's patterns.
#[derive(Debug)]
pub struct PatternSearch {
    pub image: Arc<Image>,
    /// A hash of the topics that `known` were last matched against. Those patterns are matched again only if
    /// it has changed.
    pub fingerprint: Option<u64>,
    pub known: Vec<Str>,
    pub new: Vec<Str>,
    pub pattern_authorizer: Option<PatternAuthorizer>,
}

#[derive(Debug)]
pub struct ResolvedPatterns {
    pub fingerprint: u64,
    /// Patterns, each with its topics in order.
    pub matches: Vec<(Str, Vec<Str>)>,
}

/// A search that is under way. It can pause, so that a slow pattern delays only its own group.
#[derive(Debug)]
pub struct RunningSearch {
    image: Arc<Image>,
    pattern_authorizer: Option<PatternAuthorizer>,
    /// Patterns, each with the topics that it has matched so far.
    unfinished: VecDeque<(Str, Vec<Str>)>,
    /// How many topics the first unfinished pattern has been tried on.
    tried: usize,
    finished: ResolvedPatterns,
}

impl PatternSearch {
    pub fn begin(self) -> RunningSearch {
        let mut hasher = SipHasher13::new();
        self.image.topics().for_each(|topic| topic.name.hash(&mut hasher));
        self.pattern_authorizer
            .iter()
            .for_each(|pattern_authorizer| pattern_authorizer.fingerprint(&self.image, &mut hasher));
        let fingerprint = hasher.finish();

        let stale = self.known.into_iter().filter(|_| self.fingerprint != Some(fingerprint));
        let unfinished = stale.chain(self.new).map(|pattern| (pattern, Vec::new())).collect();
        let finished = ResolvedPatterns { fingerprint, matches: Vec::new() };
        RunningSearch {
            image: self.image,
            pattern_authorizer: self.pattern_authorizer,
            unfinished,
            tried: 0,
            finished,
        }
    }
}

impl RunningSearch {
    pub fn run(mut self, should_pause: impl Fn() -> bool) -> ControlFlow<ResolvedPatterns, Self> {
        let image = self.image.clone();
        while let Some((pattern, topics)) = self.unfinished.front_mut() {
            let regex = compile_pattern(pattern).ok();
            for name in image.topics().skip(self.tried).map(|topic| &topic.name) {
                if regex.as_ref().is_some_and(|regex| regex.is_match(name))
                    && self
                        .pattern_authorizer
                        .as_ref()
                        .is_none_or(|pattern_authorizer| pattern_authorizer.allows(&image, pattern, name))
                {
                    topics.push(name.clone());
                }
                self.tried += 1;
                if should_pause() {
                    return ControlFlow::Continue(self);
                }
            }
            self.tried = 0;
            self.finished.matches.extend(self.unfinished.pop_front());
        }
        ControlFlow::Break(self.finished)
    }
}

pub fn check_pattern(pattern: &str) -> Result<(), HeartbeatError> {
    compile_pattern(pattern).map(drop).map_err(|error| {
        HeartbeatError::new(
            ErrorCode::InvalidRegularExpression,
            format!("The regular expression is refused: {error}."),
        )
    })
}

/// The pattern must match the whole of a name.
pub fn compile_pattern(pattern: &str) -> Result<Regex, PatternError> {
    let build = |pattern: &str| RegexBuilder::new(pattern).size_limit(MAX_COMPILED_BYTES).build();
    let pattern = escape_quotes(pattern);
    // Compiled alone first, since the parentheses added below would make `a)(b` valid.
    if build(&pattern)?.captures_len() > 1 + MAX_GROUPS {
        return Err(PatternError::TooManyGroups);
    }
    Ok(build(&format!(r"\A(?:{pattern})\z"))?)
}

/// Rewrites `\Q...\E`, which is what Java's `Pattern.quote` makes, and the crate does not read.
fn escape_quotes(pattern: &str) -> String {
    let mut escaped = String::new();
    let mut rest = pattern;
    while let Some((before, after)) = rest.split_once('\\') {
        escaped += before;
        if let Some(quoted) = after.strip_prefix('Q') {
            let (literal, after) = quoted.split_once(r"\E").unwrap_or((quoted, ""));
            escaped += &regex_lite::escape(literal);
            rest = after;
        } else {
            let (character, after) = after.split_at(after.ceil_char_boundary(1));
            escaped.extend(["\\", character]);
            rest = after;
        }
    }
    escaped + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_names() {
        for (pattern, name, matches) in [
            ("a.*", "ab", true),
            ("a.*", "ba", false),
            ("a|b", "ab", false),
            ("a|ab", "ab", true),
            (r"(?i)^LOG-\d+$", "log-12", true),
            (r"\Qa.b\E.", "a.bc", true),
            (r"\Qa.b\E.", "axbc", false),
            (r"\\Q|x\Q.", "x.", true),
            ("(a*)*b", &"a".repeat(249), false),
        ] {
            assert_eq!(compile_pattern(pattern).unwrap().is_match(name), matches, "{pattern} on {name}");
        }
    }

    #[test]
    fn a_malformed_deep_or_huge_pattern_is_refused() {
        let deep = "(".repeat(10_000) + &")".repeat(10_000);
        for pattern in [
            "[",
            "a)(b",
            "a\\",
            r"(a)\1",
            "(?=a)",
            "((a{999}){999}){999}",
            &deep,
            &"a".repeat(32_000),
            &"()".repeat(129),
        ] {
            assert_eq!(check_pattern(pattern).unwrap_err().code, ErrorCode::InvalidRegularExpression);
        }
    }
}
