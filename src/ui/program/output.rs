//! What the watched program has printed.

use std::collections::VecDeque;

const MOST_LINES: usize = 2000;
const LONGEST_LINE: usize = 2000;

#[derive(Default)]
pub struct Output {
    lines: VecDeque<Vec<u8>>,
}

/// Returns the line as a terminal would leave it: without colour codes, and only a progress bar's last state.
fn visible(raw: &[u8]) -> String {
    let text = String::from_utf8_lossy(raw);
    let mut pieces = text.trim_end_matches('\r').rsplit('\r').next().unwrap_or_default().split("\x1b[");
    let mut line = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        if let Some((_, after)) = piece.split_once(|c: char| c.is_ascii_alphabetic()) {
            line += after;
        }
    }
    line
}

impl Output {
    pub fn push(&mut self, bytes: &[u8]) {
        for (at, piece) in bytes.split(|byte| *byte == b'\n').enumerate() {
            if at > 0 || self.lines.is_empty() {
                self.lines.drain(..self.lines.len().saturating_sub(MOST_LINES));
                self.lines.push_back(Vec::new());
            }
            if let Some(line) = self.lines.back_mut() {
                line.extend_from_slice(piece);
                line.drain(..line.len().saturating_sub(LONGEST_LINE));
            }
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let count = self.lines.len() - usize::from(self.lines.back().is_some_and(Vec::is_empty));
        self.lines.iter().take(count).map(|line| visible(line)).collect()
    }
}
