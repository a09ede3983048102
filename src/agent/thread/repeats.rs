//! A thread's recent calls, each in one cache line.

use crate::platform::hook_code::Call;
use crate::platform::threads::Uninterrupted;
use crate::streams::Places;
use crate::unwind::Nearest;
use crate::wire::Site;

const REMEMBERED: usize = 1024;

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Repeat {
    pub key: u64,
    pub site: Site,
    pub nearest: Nearest,
    /// For a launch.
    pub places: Places,
}

/// By their keys. Empty until it is needed.
#[derive(Default)]
pub struct Repeats(Vec<Repeat>);

impl Repeats {
    #[inline(always)]
    pub fn find(&self, key: u64, call: Call) -> Option<&Repeat> {
        self.0.get(key as usize % REMEMBERED).filter(|repeat| repeat.key == key && repeat.nearest.is_on_stack(call))
    }

    pub fn remember(&mut self, repeat: Repeat) {
        if self.0.is_empty() {
            let _guard = Uninterrupted::begin();
            if self.0.try_reserve_exact(REMEMBERED).is_ok() {
                self.0.resize(REMEMBERED, Repeat::default());
            }
        }
        if let Some(place) = self.0.get_mut(repeat.key as usize % REMEMBERED) {
            *place = repeat;
        }
    }

    pub fn move_to(&mut self, key: u64, places: Places) {
        if let Some(repeat) = self.0.get_mut(key as usize % REMEMBERED) {
            repeat.places = places;
        }
    }
}
