//! The findings, with the chosen one in full.

use super::table::window;
use crate::diagnose::Finding;
use crate::report::{Conclusion, RowKind, finding_heading, finding_rows};
use crate::ui::action::Action;
use crate::ui::draw::text::{flow, paragraph, wrap, wrap_with_lead};
use crate::ui::draw::{Canvas, Lines, cells, inner_width, take_top};
use crate::ui::navigation::Panel;
use crate::ui::palette::Palette;
use crate::ui::picture::blame::Blame;
use crate::ui::program::Program;
use crate::ui::tables::status;
use crate::ui::theme::{FAINT, GOOD, MARKED, STRONG, WARN, faint, level_style, plain, styled};
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;

const LISTED: usize = 5;
const LABEL_WIDTH: usize = 8;

pub fn heading(finding: &Finding) -> Line<'static> {
    styled(finding_heading(finding), level_style(finding.level)).into()
}

/// Lays out the report's rows. `chosen` is the position of the call to mark, among the finding's calls.
pub fn detail(finding: &Finding, chosen: Option<usize>, palette: &Palette, width: u16) -> Lines {
    lay_out(finding, chosen, usize::MAX, palette, width)
}

/// Leaves out a command that does not fit on one line, and so could not be pasted. Enter shows it, and `y` copies it.
fn at_a_glance(finding: &Finding, palette: &Palette, width: u16) -> Lines {
    lay_out(finding, None, usize::from(width).saturating_sub(LABEL_WIDTH), palette, width)
}

fn lay_out(finding: &Finding, chosen: Option<usize>, widest_command: usize, palette: &Palette, width: u16) -> Lines {
    let mut lines = paragraph(&finding.summary, Style::new(), width);
    for row in finding_rows(finding) {
        let text = &row.text.rest;
        if row.kind == RowKind::Command && plain(text).width() > widest_command {
            continue;
        }
        // A call's line goes beside the call, if it fits there.
        if row.kind == RowKind::Site
            && let Some(call) = lines.last_mut()
            && call.width() + plain(text).width() + 2 <= width.into()
        {
            call.spans.push(styled(format!("  {text}"), STRONG));
            continue;
        }
        let is_chosen = matches!(row.kind, RowKind::Call { position, .. } if Some(position) == chosen);
        let label = styled(format!("{:LABEL_WIDTH$}", row.label()), if is_chosen { MARKED } else { FAINT });
        let style = match row.kind {
            RowKind::Site => STRONG,
            RowKind::Basis => FAINT,
            _ => Style::new(),
        };
        lines.extend(match &row.text.owner {
            Some(owner) => wrap_with_lead(label, palette.owner(owner), text, style, width),
            None => wrap(label, text, style, width),
        });
    }
    lines
}

/// Words the report's conclusion for the screen, where the program may still be running.
fn conclusion(program: &Program) -> (String, Style) {
    if program.open_case().is_some() {
        return ("They are hidden until you find the guilty call. 4 shows the calls.".to_owned(), FAINT);
    }
    let is_running = program.is_live() && !program.has_ended();
    match program.conclusion() {
        Conclusion::NoProcess | Conclusion::NoCuda | Conclusion::FailedBeforeCuda if is_running => {
            ("Nothing has been watched yet.".to_owned(), FAINT)
        }
        Conclusion::StillWaiting if is_running => {
            ("No findings, but a thread is waiting in the driver.".to_owned(), WARN)
        }
        Conclusion::Clean if program.chosen_held().is_some() => ("Nothing has gone wrong so far.".to_owned(), FAINT),
        Conclusion::Clean if program.findings.is_empty() => (format!("✓ {}", Conclusion::Clean), GOOD),
        Conclusion::Clean => ("✓ No faults, only notes.".to_owned(), GOOD),
        other => (other.to_string(), WARN),
    }
}

/// Returns what the panel says when there is no fault to show: the conclusion, and then the chosen process's state.
fn without_fault(program: &Program, width: u16) -> Lines {
    let (words, style) = conclusion(program);
    let mut lines = paragraph(&words, style, width);
    if let Some(process) = program.latest_process()
        && let Some(last) = lines.pop()
    {
        let state = vec![faint(format!("pid {}: ", process.pid)), status(program, process)];
        lines.extend(flow(vec![last, state.into()], 2, 0, width));
    }
    lines
}

fn has_faults(program: &Program) -> bool {
    program.findings.iter().any(Finding::is_notable)
}

/// A healthy program's notes are only listed. Enter opens one.
fn body(program: &Program, width: u16) -> Lines {
    let finding = match program.shown_finding() {
        Some(finding) if has_faults(program) => finding,
        _ => return without_fault(program, width),
    };
    let palette = &program.record.palette;
    let blame = Blame::of(finding, program.latest()).map_or(Vec::new(), |blame| blame.lines(palette, width));
    [blame, at_a_glance(finding, palette, width)].concat()
}

fn listed(program: &Program) -> usize {
    if program.findings.len() == 1 && has_faults(program) { 0 } else { program.findings.len().min(LISTED) }
}

/// Returns the rows that it needs to show the chosen finding whole, and those that it would like for the list too.
pub fn heights(program: &Program, width: u16) -> (u16, u16) {
    let body = body(program, inner_width(width)).len() + 2;
    (cells(body), cells(body + listed(program)))
}

pub fn draw(canvas: &mut Canvas<'_>, area: Rect, program: &Program) {
    let body = body(program, inner_width(area.width));
    let mut notes = Vec::new();
    if body.len() + 2 > area.height.into() {
        notes.push("enter for all of it".to_owned());
    }
    if program.findings.len() > 1 {
        notes.push(format!("finding {} of {}, n for the next", program.finding + 1, program.findings.len()));
    }
    if has_faults(program)
        && (notes.is_empty() || area.width >= 110)
        && let Some(process) = program.latest_process()
    {
        notes.push(format!("pid {}: {}", process.pid, status(program, process).content));
    }
    let title = match program.shown_finding() {
        Some(finding) if has_faults(program) => heading(finding),
        _ => plain("Findings").into(),
    };
    let mut inside = canvas.panel(area, Panel::Findings, title, &notes.join("; "));
    canvas.lines(take_top(&mut inside, cells(body.len())), body);
    let shown = window(program.findings.len(), program.finding, inside.height.min(cells(listed(program))));
    for (at, row) in shown.zip(inside.rows()) {
        let found = &program.findings[at];
        let pointer = styled(if at == program.finding { "▶ " } else { "  " }, STRONG);
        let kind = styled(format!("{:6} {}", found.level.word(), found.kind.name), level_style(found.level));
        canvas.line(row, vec![pointer, kind, faint(format!("  {}", found.summary))]);
        canvas.drawn.hits.push((row, Action::Pick(Panel::Findings, at)));
    }
}
