//! The findings, with the chosen one in full.

use super::table::window;
use crate::diagnose::{Finding, UNEXPLAINED};
use crate::report::{blind_spot, finding_heading, finding_rows};
use crate::ui::app::Panel;
use crate::ui::draw::text::{paragraph, wrap};
use crate::ui::draw::{Canvas, Lines, cells, take_top};
use crate::ui::keys::Action;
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

/// The report's rows. `chosen` is the call to mark, among the finding's calls.
pub fn detail(finding: &Finding, chosen: Option<usize>, palette: &Palette, width: u16) -> Lines {
    let chosen = chosen.and_then(|at| finding.calls().nth(at)).map(|(role, _)| role.word());
    let mut lines = paragraph(&finding.summary, Style::new(), width);
    let mut has_room_beside = false;
    for (label, text) in finding_rows(finding) {
        if has_room_beside
            && label.is_empty()
            && let Some(call) = lines.last_mut()
            && call.width() + plain(&text).width() + 2 <= width.into()
        {
            call.spans.push(styled(format!("  {text}"), STRONG));
            has_room_beside = false;
            continue;
        }
        let start = styled(format!("{label:LABEL_WIDTH$}"), if Some(label) == chosen { MARKED } else { FAINT });
        let style = match label {
            "" if has_room_beside => STRONG,
            "basis" => FAINT,
            _ => Style::new(),
        };
        let mut rows = wrap(start, &text, style, width);
        let call = finding.calls().find(|(role, mark)| role.word() == label && text.starts_with(&**mark.owner()));
        has_room_beside = call.is_some();
        if let (Some((_, mark)), Some(first)) = (call, rows.first_mut())
            && let Some(rest) = first.spans[1].content.strip_prefix(&**mark.owner()).map(plain)
        {
            first.spans.splice(1.., [palette.owner(mark.owner()), rest]);
        }
        lines.append(&mut rows);
    }
    lines
}

/// What to say where no fault was found.
fn verdict(program: &Program) -> Line<'static> {
    let processes = &program.latest().processes;
    let words = if program.open_case().is_some() {
        faint("They are hidden until you find the guilty call. 4 shows the calls.")
    } else if !processes.values().any(|process| process.is_watched()) {
        faint("Nothing has been watched yet.")
    } else if processes.values().any(|process| blind_spot(process).is_some()) {
        styled("Nothing was found in what was seen, but not everything was seen.", WARN)
    } else if program.findings.iter().any(|finding| finding.kind == &UNEXPLAINED) {
        styled("No fault was found, but a call failed, and why is unknown.", WARN)
    } else if program.findings.is_empty() {
        styled("✓ No findings.", GOOD)
    } else {
        styled("✓ No faults, only notes.", GOOD)
    };
    let mut line = Line::from(words);
    if let Some(process) = program.pid().and_then(|pid| processes.get(&pid)) {
        line.spans.extend([faint(format!("  pid {}: ", process.pid)), status(program, process)]);
    }
    line
}

fn has_faults(program: &Program) -> bool {
    program.findings.iter().any(Finding::is_notable)
}

/// A healthy program's notes are only listed. Enter opens one.
fn body(program: &Program, width: u16) -> Lines {
    let finding = match program.shown_finding() {
        Some(finding) if has_faults(program) => finding,
        _ => return vec![verdict(program)],
    };
    let palette = &program.record.palette;
    let blame = Blame::of(finding, program.latest()).map_or(Vec::new(), |blame| blame.lines(palette, width));
    [blame, detail(finding, None, palette, width)].concat()
}

fn listed(program: &Program) -> usize {
    if program.findings.len() == 1 && has_faults(program) { 0 } else { program.findings.len().min(LISTED) }
}

/// The rows that it needs to show the chosen finding whole, and those that it would like for the list too.
pub fn heights(program: &Program, width: u16) -> (u16, u16) {
    let body = body(program, crate::ui::draw::inner_width(width)).len() + 2;
    (cells(body), cells(body + listed(program)))
}

pub fn draw(canvas: &mut Canvas<'_>, area: Rect, program: &Program) {
    let body = body(program, crate::ui::draw::inner_width(area.width));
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
