//! AMQP's topic patterns: words between dots, where `*` is one word and `#` is any number of them.

/// Whether a topic exchange would route `key` to a binding with this pattern.
///
/// It allocates nothing, and takes at most the product of the two word counts in steps.
pub fn topic_matches(pattern: &str, key: &str) -> bool {
    let (mut pattern, mut key) = (words(pattern), words(key));
    // Only the latest `#` ever needs to take more words: it can absorb whatever an earlier one could.
    let mut after_hash = None;
    loop {
        let wanted = pattern.next();
        if wanted == Some("#") {
            after_hash = Some((pattern.clone(), key.clone()));
            continue;
        }
        match (wanted, key.next()) {
            (None, None) => return true,
            (Some(wanted), Some(word)) if wanted == "*" || wanted == word => {}
            _ => {
                let Some((rest_of_pattern, rest_of_key)) = &mut after_hash else { return false };
                if rest_of_key.next().is_none() {
                    return false;
                }
                (pattern, key) = (rest_of_pattern.clone(), rest_of_key.clone());
            }
        }
    }
}

/// Whether some routing key matches both patterns.
pub fn topics_overlap(a: &str, b: &str) -> bool {
    let (a, b): (Vec<_>, Vec<_>) = (words(a).collect(), words(b).collect());
    // `reached[i][j]`: some words take `a` to its word `i` and `b` to its word `j`.
    let mut reached = vec![vec![false; b.len() + 2]; a.len() + 2];
    reached[0][0] = true;
    for i in 0..=a.len() {
        for j in 0..=b.len() {
            if !reached[i][j] {
                continue;
            }
            match (a.get(i).copied(), b.get(j).copied()) {
                // The `#` either ends here or takes the other pattern's word.
                (Some("#"), _) | (_, Some("#")) => (reached[i + 1][j], reached[i][j + 1]) = (true, true),
                (Some(x), Some(y)) if x == y || x == "*" || y == "*" => reached[i + 1][j + 1] = true,
                _ => {}
            }
        }
    }
    reached[a.len()][b.len()]
}

/// The empty text has no words, though `a.` has two.
fn words(text: &str) -> std::str::Split<'_, char> {
    let mut words = text.split('.');
    if text.is_empty() {
        words.next();
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(alphabet: &[&str], most_words: usize) -> Vec<String> {
        let mut all = vec![Vec::new()];
        for length in 0..most_words {
            let shorter: Vec<Vec<&str>> = all.iter().filter(|text| text.len() == length).cloned().collect();
            all.extend(shorter.iter().flat_map(|text| alphabet.iter().map(|word| [&text[..], &[*word]].concat())));
        }
        all.iter().map(|text| text.join(".")).collect()
    }

    fn by_definition(pattern: &[&str], key: &[&str]) -> bool {
        match pattern {
            [] => key.is_empty(),
            ["#", rest @ ..] => (0..=key.len()).any(|taken| by_definition(rest, &key[taken..])),
            [word, rest @ ..] => {
                key.first().is_some_and(|k| *word == "*" || word == k) && by_definition(rest, &key[1..])
            }
        }
    }

    #[test]
    fn every_short_pattern_matches_as_the_definition_says() {
        let keys = texts(&["a", "b", ""], 4);
        for pattern in texts(&["a", "b", "*", "#"], 4) {
            for key in &keys {
                let expected = by_definition(&words(&pattern).collect::<Vec<_>>(), &words(key).collect::<Vec<_>>());
                assert_eq!(topic_matches(&pattern, key), expected, "{pattern:?} and {key:?}");
            }
        }
    }

    #[test]
    fn patterns_overlap_exactly_when_a_key_matches_both() {
        let (patterns, keys) = (texts(&["a", "b", "*", "#"], 3), texts(&["a", "b"], 5));
        for a in &patterns {
            let matched: Vec<_> = keys.iter().filter(|key| topic_matches(a, key)).collect();
            for b in &patterns {
                assert_eq!(topics_overlap(a, b), matched.iter().any(|key| topic_matches(b, key)), "{a:?} and {b:?}");
            }
        }
    }

    #[test]
    fn many_hashes_do_not_blow_up() {
        let (pattern, key) = ("#.a.".repeat(60) + "b", "a.".repeat(120) + "c");
        assert!(!topic_matches(&pattern, &key));
        assert!(!topics_overlap(&pattern, &key));
    }
}
