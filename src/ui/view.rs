//! Where each panel goes. Drawing changes nothing, and returns what a click would do where.

use super::app::{App, Page};
use super::keys::Action;
use super::live::{Focus, Live};
use super::panels::{
    Canvas, bars, benches, findings, gpus, home, log, memory, output, overlay, processes, script, state, story,
};
use super::player::Player;
use super::theme::Theme;
use crate::world::Process;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};

const WIDE: u16 = 130;

fn columns<const N: usize>(area: Rect, shares: [u16; N]) -> [Rect; N] {
    Layout::horizontal(shares.map(Constraint::Fill)).spacing(1).areas(area)
}

/// Shares rows among panels that each want some: small wishes are met first, and the last gets the rest.
fn rows<const N: usize>(area: Rect, wanted: [usize; N]) -> [Rect; N] {
    let mut heights = [0u16; N];
    let mut left = area.height;
    while left > 0 {
        let needy = (0..N).filter(|at| usize::from(heights[*at]) < wanted[*at]).min_by_key(|at| heights[*at]);
        heights[needy.or(wanted.iter().rposition(|wish| *wish > 0)).unwrap_or(0)] += 1;
        left -= 1;
    }
    Layout::vertical(heights.map(Constraint::Length)).areas(area)
}

pub fn draw(buffer: &mut Buffer, app: &App, theme: Theme) -> Vec<(Rect, Action)> {
    let area = buffer.area;
    let mut canvas = Canvas { buffer, hits: Vec::new() };
    let footer_lines = bars::footer(app, area.width);
    let [header, body, footer] =
        Layout::vertical([Constraint::Length(1), Constraint::Fill(1), Constraint::Length(footer_lines.len() as u16)])
            .areas(area);
    canvas.lines(header, [bars::header(app, area.width)]);
    match (app.page(), &app.player, &app.live) {
        (Page::Player, Some(player), _) => draw_player(&mut canvas, body, app, player),
        (Page::Live, _, Some(live)) => draw_live(&mut canvas, body, app, live),
        _ => draw_home(&mut canvas, body, app),
    }
    overlay::draw(&mut canvas, body, app);
    bars::draw_footer(&mut canvas, footer, app, footer_lines);
    theme.apply(canvas.buffer);
    canvas.hits
}

fn draw_home(canvas: &mut Canvas<'_>, body: Rect, app: &App) {
    let devices = gpus::lines(&app.gpus, body.width, false);
    let [top, lists] =
        Layout::vertical([Constraint::Length((devices.len() as u16 + 1).min(body.height / 2)), Constraint::Fill(1)])
            .areas(body);
    canvas.panel(top, "GPUs", devices);
    let users = app.gpu_users();
    let [lessons, others] = if body.width >= WIDE {
        columns(lists, [3, 2])
    } else {
        rows(lists, [usize::MAX, users.len().clamp(1, 6) + 1])
    };
    home::lessons(canvas, lessons, &app.home);
    home::processes(canvas, others, &app.home, &users);
}

fn draw_player(canvas: &mut Canvas<'_>, body: Rect, app: &App, player: &Player) {
    let told = story::lines(player, body.width, false);
    let height = ((told.0.len() + told.1.len()).min(14) as u16 + 2).max(8).min(body.height / 2);
    let [upper, lower] = Layout::vertical([Constraint::Fill(1), Constraint::Length(height)]).areas(body);
    story::draw(canvas, lower, told);

    let running: Vec<&Process> =
        player.world.processes.values().map(|process| &**process).filter(|process| process.ending.is_none()).collect();
    let since = player.last().map_or(u64::MAX, |last| last.events.start);
    let step = player.last().and_then(|last| last.ran.step.as_ref());
    let wide = body.width >= WIDE;
    let ([left, middle, right], [narrow_left, narrow_right]) = (columns(upper, [4, 5, 4]), columns(upper, [1, 1]));
    let (left, middle) = if wide { (left, middle) } else { (narrow_left, narrow_right) };
    let (threads, contexts) = (state::threads(&running, since), state::contexts(&running, since, middle.width));
    let (owners, running_benches) = (state::owners(&running, step), benches::lines(player, middle.width));
    let bench_rows = if running_benches.is_empty() { 0 } else { running_benches.len() + 1 };
    let wishes = [threads.len(), contexts.len(), owners.len()].map(|lines| lines.max(1) + 1);
    let [first, second, third, fourth] = rows(middle, [wishes[0], wishes[1], wishes[2], bench_rows]);
    canvas.panel(first, "Threads (top first)", threads);
    canvas.panel(second, "Contexts", contexts);
    canvas.panel(third, "Owners", owners);
    canvas.panel(fourth, "Benchmarks", running_benches);
    if wide {
        let devices = gpus::lines(&app.gpus, right.width, true);
        let [top, bottom] = rows(right, [devices.len() + 1, usize::MAX]);
        script::draw(canvas, left, player);
        canvas.panel(top, "GPU memory", devices);
        log::draw_plain(canvas, bottom, player);
    } else {
        let [top, bottom] = Layout::vertical([Constraint::Fill(1), Constraint::Length(left.height / 3)]).areas(left);
        script::draw(canvas, top, player);
        log::draw_plain(canvas, bottom, player);
    }
}

fn draw_live(canvas: &mut Canvas<'_>, body: Rect, app: &App, live: &Live) {
    let shown: Vec<&Process> = live.process().map(|process| live.state_of(process)).into_iter().collect();
    let since = live.past.as_ref().map_or(u64::MAX, |past| past.events.saturating_sub(1));
    let half = body.width.saturating_sub(1) / 2;
    let (threads, contexts) = (state::threads(&shown, since), state::contexts(&shown, since, half));
    let (owners, use_of_memory) = (state::owners(&shown, None), memory::lines(live.world(), &shown, &app.gpus, half));
    let wishes = [[threads.len(), contexts.len()], [owners.len(), use_of_memory.len()]]
        .map(|column| column.map(|lines| lines.max(1) + 1));
    let table = processes::lines(live, body.width);
    // Rounded up, so that the panels beneath do not jump with every line.
    let needed = wishes.iter().map(|[upper, lower]| upper + lower).max().unwrap_or(0).next_multiple_of(4).max(8);
    let [top, middle, bottom] = rows(body, [table.len().min(usize::from(body.height) / 4) + 1, needed, usize::MAX]);
    canvas.list(top, processes::TITLE, table, (0, live.chosen_row()), live.focus == Focus::Processes);
    let [left, right] = columns(middle, [1, 1]);
    let ([first, second], [third, fourth]) = (rows(left, wishes[0]), rows(right, wishes[1]));
    canvas.panel(first, "Threads (top first)", threads);
    canvas.panel(second, "Contexts", contexts);
    canvas.panel(third, "Owners", owners);
    canvas.panel(fourth, "Memory", use_of_memory);

    let tall = bottom.height >= 14;
    let [found, rest] = rows(bottom, [if tall { 2 * live.findings.len().clamp(1, 3) } else { 0 }, usize::MAX]);
    let [timeline, printed] = match live.has_output() {
        true if body.width >= WIDE => columns(rest, [3, 2]),
        true if rest.height >= 8 => rows(rest, [usize::MAX; 2]),
        _ => [rest; 2],
    };
    findings::draw(canvas, found, live);
    match live.lower {
        Focus::Findings if !tall => findings::draw(canvas, rest, live),
        _ if timeline != printed => {
            log::draw_timeline(canvas, timeline, live);
            output::draw(canvas, printed, live);
        }
        Focus::Output => output::draw(canvas, rest, live),
        _ => log::draw_timeline(canvas, rest, live),
    }
}
