//! A script's mistakes, each with its place.

use crate::text;
use std::fmt;

/// More than this many are counted, not listed.
pub(super) const LISTED: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub struct Mistake {
    pub line: u32,
    /// Columns count characters, from 1.
    pub column: usize,
    pub message: String,
    pub source: String,
}

#[derive(Clone, Debug, Default)]
pub struct Errors {
    pub file: String,
    pub mistakes: Vec<Mistake>,
    pub unlisted: usize,
}

impl fmt::Display for Errors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, mistake) in self.mistakes.iter().enumerate() {
            let Mistake { line, column, message, source } = mistake;
            let separator = if at == 0 { "" } else { "\n" };
            write!(f, "{separator}{}:{line}:{column}: {}", text::clean(&self.file), text::clean(message))?;
            if *column <= 100 {
                let before: String = source.chars().take(column - 1).collect();
                let indent = unicode_width::UnicodeWidthStr::width(&*text::clean(&before));
                write!(f, "\n    {}\n    {:indent$}^", text::clean(source), "")?;
            }
        }
        if self.unlisted > 0 {
            write!(f, "\n... and {} more", self.unlisted)?;
        }
        Ok(())
    }
}

impl std::error::Error for Errors {}
