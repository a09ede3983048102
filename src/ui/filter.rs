//! What `/` takes: words that must all match, `a|b` for either, and `!a` for not.

#[derive(Clone, Default)]
pub struct Filter {
    pub text: String,
    terms: Vec<Term>,
}

#[derive(Clone)]
struct Term {
    negated: bool,
    choices: Vec<String>,
}

/// Digits at a word's end are a whole number, so that `a.py:1` is not line 10.
fn contains(text: &str, word: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    if !word.ends_with(is_digit) {
        return text.contains(word);
    }
    for (at, _) in text.match_indices(word) {
        let continues_number = word.starts_with(is_digit) && text[..at].ends_with(is_digit);
        if !continues_number && !text[at + word.len()..].starts_with(is_digit) {
            return true;
        }
    }
    false
}

impl Filter {
    pub fn new(text: &str) -> Filter {
        let mut terms = Vec::new();
        for word in text.to_lowercase().split_whitespace() {
            let choices: Vec<String> = word
                .trim_start_matches('!')
                .split('|')
                .filter(|choice| !choice.is_empty())
                .map(str::to_owned)
                .collect();
            if !choices.is_empty() {
                terms.push(Term { negated: word.starts_with('!'), choices });
            }
        }
        Filter { text: text.trim().to_owned(), terms }
    }

    pub fn is_empty(&self) -> bool {
        self.terms.is_empty()
    }

    /// `text` is in lower case.
    pub fn keeps(&self, text: &str) -> bool {
        self.terms.iter().all(|term| term.choices.iter().any(|choice| contains(text, choice)) != term.negated)
    }

    /// Returns text such as "40 calls", or "/torch: 3 of 40 calls".
    pub fn count(&self, kept: u64, all: u64, noun: &str) -> String {
        let all = crate::text::count(all, noun);
        if self.is_empty() { all } else { format!("/{}: {kept} of {all}", self.text) }
    }
}

#[test]
fn words_choices_negation_and_whole_numbers() {
    let text = "torch cumemalloc_v2 train.py:10 4711";
    for (filter, kept) in [
        ("", true),
        ("TORCH alloc", true),
        ("torch free", false),
        ("cupy|torch", true),
        ("!torch", false),
        ("!cupy|jax alloc", true),
        ("train.py:10 4711", true),
        ("train.py:1", false),
        ("711", false),
        ("! |", true),
    ] {
        assert_eq!(Filter::new(filter).keeps(text), kept, "{filter}");
    }
}
