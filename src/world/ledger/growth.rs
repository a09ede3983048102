//! How one account has been rising, as long as it has not been given back.

/// Past this many, every other one goes.
const MOST_HIGHS: usize = 32;

/// A moment at which an account was higher than ever since it began to rise.
#[derive(Clone, Copy, Debug, Default)]
pub struct High {
    pub time: u64,
    pub level: u64,
    /// How many such moments there have been.
    pub rises: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Growth {
    pub latest: High,
    /// Some of them, evenly spread, from the first on.
    earlier: Vec<High>,
    /// How many are left out between two that are kept. It is one less than a power of two, and serves as a mask.
    skipped: u64,
}

impl Growth {
    pub(super) fn follow(&mut self, time: u64, level: u64) {
        if level <= self.latest.level / 2 {
            self.earlier.clear();
            self.skipped = 0;
            self.latest = High { time, level, rises: 0 };
        } else if level > self.latest.level {
            if self.latest.rises > 0 && (self.latest.rises - 1) & self.skipped == 0 {
                self.earlier.push(self.latest);
            }
            if self.earlier.len() > MOST_HIGHS {
                self.skipped = 2 * self.skipped + 1;
                self.earlier.retain(|high| (high.rises - 1) & self.skipped == 0);
            }
            self.latest = High { time, level, rises: self.latest.rises + 1 };
        }
    }

    pub fn first(&self) -> High {
        self.earlier.first().copied().unwrap_or(self.latest)
    }

    /// The last one that is known at or before a time.
    pub fn at(&self, time: u64) -> High {
        self.earlier.iter().rfind(|high| high.time <= time).copied().unwrap_or(self.first())
    }
}
