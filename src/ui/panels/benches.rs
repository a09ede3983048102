//! Background benchmarks: who runs, waits or was stopped, and on a GPU their graphs.

use super::{Lines, wrap};
use crate::lab::{BenchState, BenchView, Measurement, RunsOn};
use crate::ui::player::Player;
use crate::ui::theme::{BAD, GOOD, WARN, graph, owner, owner_style, plain, styled};
use ratatui::text::Line;

fn graphs(player: &Player, bench: &BenchView, width: u16) -> Lines {
    let Some(series) = player.measurements.get(&bench.owner).filter(|_| !bench.spins) else { return Vec::new() };
    let measured = || series.iter().filter_map(|reading| reading.as_ref().ok());
    let (Some(Ok(latest)), room) = (series.back(), usize::from(width).saturating_sub(20)) else {
        return series
            .back()
            .and_then(|reading| reading.as_ref().err())
            .map_or_else(Vec::new, |reason| wrap(plain("  "), reason, BAD, width));
    };
    let row = |figure: String, value: fn(&Measurement) -> f64| {
        let bars = graph(measured().map(value), measured().map(value).fold(f64::MIN_POSITIVE, f64::max), room);
        Line::from(vec![plain(format!("  {figure:17}")), styled(bars, owner_style(&bench.owner))])
    };
    // The wait is hundreds of times the launch, so its graph is logarithmic.
    vec![
        row(format!("launch {:.1} us", latest.latency), |each| each.latency.max(1.0).ln()),
        row(format!("triad {:.0} GB/s", latest.triad), |each| each.triad),
    ]
}

pub fn lines(player: &Player, width: u16) -> Lines {
    let benches = player.last().into_iter().flat_map(|last| &last.ran.benches);
    let lines = benches.flat_map(|bench| {
        let state = match &bench.state {
            BenchState::Running if bench.spins => styled(" keeps the GPU busy", GOOD),
            BenchState::Running if matches!(player.runs_on, Some(RunsOn::Model(_))) => {
                styled(" runs (timings need a GPU)", GOOD)
            }
            BenchState::Running => styled(" runs", GOOD),
            BenchState::Waiting(rival) => styled(format!(" takes turns with {rival}"), WARN),
            BenchState::Stopped(reason) => styled(format!(" ✗ {reason}"), BAD),
        };
        [Line::from(vec![owner(&bench.owner), state])].into_iter().chain(graphs(player, bench, width))
    });
    lines.collect()
}
