//! The list of findings, and one finding in full.

use super::{Canvas, Lines, wrap};
use crate::diagnose::Finding;
use crate::report::{blind_spot, finding_heading, finding_rows};
use crate::ui::live::{Focus, Live};
use crate::ui::theme::{FAINT, MARKED, STRONG, faint, level_style, plain, styled};
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;

pub fn draw(canvas: &mut Canvas<'_>, area: Rect, live: &Live) {
    let focused = live.focus == Focus::Findings;
    if live.findings.is_empty() {
        let processes = &live.analysis.world().processes;
        let words = if !processes.values().any(|process| process.is_watched()) {
            "Nothing has been watched yet."
        } else if processes.values().any(|process| blind_spot(process).is_some()) {
            "Nothing was found in what was seen, but not everything was seen."
        } else {
            "No findings."
        };
        let inside = canvas.title(area, "Findings", focused);
        return canvas.lines(inside, [Line::from(faint(words))]);
    }
    let line = |found: &Finding| {
        Line::from(vec![
            styled(format!("{} {}", found.level.word(), found.kind.name), level_style(found.level)),
            plain(format!("  {}", found.summary)),
        ])
    };
    canvas.list(
        area,
        "Findings: enter opens one, x makes it a script",
        live.findings.iter().map(line).collect(),
        (1, live.finding),
        focused,
    );
}

/// `chosen` is the call to mark, among the finding's calls.
pub fn detail(finding: &Finding, chosen: Option<usize>, width: u16) -> Lines {
    let chosen = chosen.and_then(|at| finding.calls().nth(at)).map(|(role, _)| role.word());
    let mut lines = vec![Line::from(styled(finding_heading(finding), level_style(finding.level)))];
    lines.extend(wrap(plain(""), &finding.summary, STRONG, width));
    for (label, text) in finding_rows(finding) {
        let start = styled(format!("{label:8}"), if Some(label) == chosen { MARKED } else { FAINT });
        lines.extend(if label.is_empty() {
            vec![Line::from(vec![start, plain(text)])]
        } else {
            wrap(start, &text, Style::new(), width)
        });
    }
    lines
}
