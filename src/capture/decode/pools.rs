//! The agent's totals of call paths, summed up by line. Only what has changed becomes an event.

use super::origins::Origins;
use crate::blame::Blamer;
use crate::event::pool::{Blocks, LineFigures, PoolFigures, PoolNews};
use crate::event::wire::{BLOCK_TIME_UNIT, PathReading, PoolReading, Source};
use crate::event::{Frame, Name, Origin};
use indexmap::IndexMap;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// A piece of news, with the origin of its event.
pub type Told = (Arc<Origin>, PoolNews);

/// What makes several call paths one line: their pool, their owner, the frames that a person would look at, and
/// whether those are inferred.
type LineKey = (u8, Name, Vec<Frame>, bool);

struct Path {
    /// Its place in `PoolDecoder::lines`.
    line: usize,
    reading: PathReading,
}

struct Line {
    origin: Arc<Origin>,
    told: LineFigures,
}

#[derive(Default)]
pub struct PoolDecoder {
    /// The latest figures that were told of each live pool, with an origin that names its owner.
    pools: BTreeMap<u8, (Arc<Origin>, PoolFigures)>,
    /// By their places in the agent's table.
    paths: Vec<Path>,
    lines: IndexMap<LineKey, Line>,
}

/// An origin that names the source's owner, and no line.
pub fn owner_only(source: Source, origins: &mut Origins, blamer: &mut Blamer) -> Arc<Origin> {
    let origin = origins.resolve(source, blamer).origin;
    Arc::new(Origin { frames: Vec::new(), ..(*origin).clone() })
}

impl PoolDecoder {
    pub fn take_pool(&mut self, pool: PoolReading, origins: &mut Origins, blamer: &mut Blamer) -> Option<Told> {
        let PoolReading { id, source, device, used, reserved, floor, most_used, reserved_at_most } = pool;
        let figures = PoolFigures { id: id.into(), device, used, reserved, floor, most_used, reserved_at_most };
        let origin = match self.pools.get(&id) {
            Some((_, told)) if *told == figures => return None,
            Some((origin, _)) => origin.clone(),
            None => owner_only(source, origins, blamer),
        };
        self.pools.insert(id, (origin.clone(), figures));
        Some((origin, PoolNews::Pool(figures)))
    }

    /// Learns the lines of the paths that are new in the agent's table, up to `count` of them.
    fn learn_paths(&mut self, count: usize, origins: &mut Origins, blamer: &mut Blamer) {
        let view = origins.view.clone();
        for slot in view.region().used_paths().iter().take(count).skip(self.paths.len()) {
            let PathReading { source, pool, .. } = slot.read(0);
            let origin = if source == Source::default() {
                owner_only(view.region().pools[usize::from(pool)].source(), origins, blamer)
            } else {
                origins.resolve(source, blamer).origin
            };
            let frames = origin.telling_frames().into_iter().cloned().collect();
            let entry = self.lines.entry((pool, origin.owner().clone(), frames, origin.caller.inferred));
            let line = entry.index();
            let told = LineFigures { id: line as u32, pool: pool.into(), ..LineFigures::default() };
            entry.or_insert(Line { origin, told });
            self.paths.push(Path { line, reading: PathReading::default() });
        }
    }

    /// Takes a sample of the whole table.
    pub fn take_paths(&mut self, readings: &[PathReading], origins: &mut Origins, blamer: &mut Blamer) {
        self.learn_paths(readings.len(), origins, blamer);
        for (path, reading) in self.paths.iter_mut().zip(readings) {
            path.reading = *reading;
        }
    }

    /// Takes the rows of a `News::Paths`. If they are not `is_whole`, the other paths keep their sampled figures.
    pub fn take_rows(&mut self, rows: &[u64], is_whole: bool, origins: &mut Origins, blamer: &mut Blamer) {
        self.learn_paths(usize::MAX, origins, blamer);
        for path in self.paths.iter_mut().filter(|_| is_whole) {
            path.reading = PathReading { bytes: 0, count: 0, times: 0, ..path.reading };
        }
        for &[place, bytes, count, times] in rows.as_chunks().0 {
            if let Some(path) = self.paths.get_mut(place as usize) {
                path.reading = PathReading { bytes, count, times, ..path.reading };
            }
        }
    }

    /// The lines whose sums have changed since they were last told. `start` is when watching began.
    pub fn changed_lines(&mut self, origins: &Origins, start: u64) -> Vec<Told> {
        let blank = |line: &Line| LineFigures { id: line.told.id, pool: line.told.pool, ..LineFigures::default() };
        let mut sums: Vec<LineFigures> = self.lines.values().map(blank).collect();
        let mut times = vec![0u64; sums.len()];
        for &Path { line, reading } in &self.paths {
            let sum = &mut sums[line];
            sum.live.add(Blocks { bytes: reading.bytes, count: reading.count });
            sum.at_peak.add(Blocks { bytes: reading.bytes_at_peak, count: reading.count_at_peak });
            sum.floor = sum.floor.saturating_add(reading.floor.min(reading.bytes));
            times[line] = times[line].saturating_add(reading.times);
        }
        let started = origins.view.region().header.started.load(Relaxed);
        let mut changed = Vec::new();
        for ((line, mut sum), times) in self.lines.values_mut().zip(sums).zip(times) {
            if let Some(average) = times.checked_div(sum.live.count) {
                sum.made = average.saturating_mul(BLOCK_TIME_UNIT).saturating_add(started).saturating_sub(start) / 1000;
            }
            if sum != line.told {
                line.told = sum;
                changed.push((line.origin.clone(), PoolNews::Line(sum)));
            }
        }
        changed
    }
}
