//! Relaxed matching: case and separators do not tell two names apart.

/// What `max-concurrency`, `maxConcurrency` and `MAX_CONCURRENCY` have in common.
pub(crate) fn fold(name: &str) -> String {
    folded(name).collect()
}

fn folded(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|character| character.is_alphanumeric()).flat_map(char::to_lowercase)
}

/// One part of a key.
#[derive(Clone)]
pub(crate) struct Word {
    pub(crate) written: String,
    pub(crate) folded: String,
}

impl Word {
    pub(crate) fn new(written: &str) -> Self {
        Self { written: written.into(), folded: fold(written) }
    }

    pub(crate) fn index(&self) -> Option<usize> {
        self.written.parse().ok()
    }
}

/// Splits a key at dots and brackets. What is in brackets stays whole.
pub(crate) fn words(key: &str) -> Vec<Word> {
    let mut in_brackets = false;
    let ends_word = |character| {
        if matches!(character, '[' | ']') {
            in_brackets = character == '[';
            return true;
        }
        character == '.' && !in_brackets
    };
    key.split(ends_word).filter(|word| !word.is_empty()).map(Word::new).collect()
}

/// What every spelling of a key has in common.
pub(crate) fn path(words: &[Word]) -> String {
    words.iter().map(|word| word.folded.as_str()).collect::<Vec<_>>().join(".")
}

/// The words after those that spell `name`, however many that takes.
pub(crate) fn after<'a>(mut words: &'a [Word], name: &str) -> Option<&'a [Word]> {
    let mut wanted = folded(name).peekable();
    while wanted.peek().is_some() {
        let (word, rest) = words.split_first()?;
        if !word.folded.chars().all(|character| wanted.next() == Some(character)) {
            return None;
        }
        words = rest;
    }
    Some(words)
}

pub(crate) fn spells(words: &[Word], name: &str) -> bool {
    after(words, name).is_some_and(<[Word]>::is_empty)
}

pub(crate) fn written(words: &[Word], separator: &str) -> String {
    words.iter().map(|word| word.written.as_str()).collect::<Vec<_>>().join(separator)
}

/// The candidate that is fewest slips of the keyboard away from `name`, if it is within `slips`.
pub(crate) fn nearest<T: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = T>, slips: usize) -> Option<T> {
    let name = fold(name);
    let distance = |candidate: &T| {
        let candidate = fold(candidate.as_ref());
        (candidate.len().abs_diff(name.len()) <= slips).then(|| strsim::osa_distance(&name, &candidate))
    };
    let measured = candidates.into_iter().filter_map(|candidate| Some((distance(&candidate)?, candidate)));
    measured.filter(|(distance, _)| *distance <= slips).min_by_key(|(distance, _)| *distance).map(|(_, name)| name)
}

/// A sentence that offers the nearest of `names`, or else lists them.
pub(crate) fn offer(name: &str, names: &[&str]) -> String {
    match nearest(name, names, 2) {
        Some(near) => format!("Did you mean `{near}`?"),
        None if names.is_empty() => "The settings define none.".into(),
        None => format!("Choose from: {}.", names[..names.len().min(50)].join(", ")),
    }
}
