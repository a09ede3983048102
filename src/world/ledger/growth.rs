//! The floor under one account over time: for each level, since when the account has not been below it.
//!
//! What was given back drops out, so a warm-up that is partly freed does not hide a leak that follows it.

/// Past this many steps, they are thinned out.
const MOST_STEPS: usize = 32;

/// The account rose to a level, and has not been below it since.
#[derive(Clone, Copy, Debug, Default)]
pub struct Step {
    pub time: u64,
    pub level: u64,
    /// How many such steps there are up to this one.
    pub rises: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Growth {
    pub latest: Step,
    /// Some of the earlier ones, from the first on, at least `spacing` microseconds apart.
    earlier: Vec<Step>,
    spacing: u64,
    /// The longest time between two steps, and the step that ended it.
    pause: u64,
    resumed: Step,
}

impl Growth {
    pub(in crate::world) fn follow(&mut self, time: u64, level: u64) {
        if level > self.latest.level {
            self.rise(time, level);
        } else if level == 0 {
            self.earlier.clear();
            *self = Growth { earlier: std::mem::take(&mut self.earlier), ..Growth::default() };
        } else if level < self.latest.level {
            self.fall(level);
        }
    }

    fn rise(&mut self, time: u64, level: u64) {
        let before = self.latest;
        self.latest = Step { time, level, rises: before.rises + 1 };
        if before.rises == 0 {
            return;
        }
        if time.saturating_sub(before.time) > self.pause {
            self.pause = time - before.time;
            self.resumed = self.latest;
        }
        if self.earlier.last().is_none_or(|last| before.time.saturating_sub(last.time) >= self.spacing) {
            self.earlier.push(before);
        }
        while self.earlier.len() > MOST_STEPS {
            self.spacing = self.spacing.saturating_mul(2).max(1);
            self.earlier.dedup_by(|later, kept| later.time.saturating_sub(kept.time) < self.spacing);
        }
    }

    /// Takes back the steps above the level. If some of them were thinned out, their number is estimated.
    fn fall(&mut self, level: u64) {
        let mut above = self.latest;
        while let Some(step) = self.earlier.pop_if(|step| step.level >= level) {
            above = step;
        }
        let below = self.earlier.last().copied().unwrap_or_default();
        let share = (level - below.level) as f64 / (above.level - below.level) as f64;
        let rises = below.rises + (share * (above.rises - below.rises) as f64).ceil() as u64;
        let time = if self.earlier.is_empty() {
            above.time
        } else {
            let kept = (rises - below.rises) as f64 / (above.rises - below.rises) as f64;
            below.time + (kept * above.time.saturating_sub(below.time) as f64) as u64
        };
        self.latest = Step { time, level, rises };
        if self.resumed.level > level {
            self.pause = 0;
        }
    }

    pub fn first(&self) -> Step {
        self.earlier.first().copied().unwrap_or(self.latest)
    }

    /// Where the present stretch of growth began, if the account had stood still for long before that.
    pub fn resumed(&self) -> Option<Step> {
        (self.pause > self.latest.time.saturating_sub(self.resumed.time) / 2).then_some(self.resumed)
    }

    /// The last step that is known at or before a time.
    pub fn at(&self, time: u64) -> Step {
        self.earlier.iter().rfind(|step| step.time <= time).copied().unwrap_or(self.first())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn the_steps_rise_in_order_up_to_the_present_level(changes in prop::collection::vec((0u64..900, -6i64..9), 0..300)) {
            let mut growth = Growth::default();
            let mut time = 0;
            let mut level = 0u64;
            for (pause, change) in changes {
                time += pause;
                level = level.saturating_add_signed(change);
                growth.follow(time, level);
                let steps: Vec<&Step> = growth.earlier.iter().chain([&growth.latest]).collect();
                prop_assert!(steps.is_sorted_by(|a, b| a.time <= b.time && a.level < b.level && a.rises < b.rises));
                prop_assert!(growth.latest.level == level && growth.earlier.len() <= MOST_STEPS);
            }
        }
    }
}
