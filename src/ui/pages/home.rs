//! The GPUs and their processes, beside the course.

use super::draw_table;
use crate::ui::app::App;
use crate::ui::draw::{Canvas, cells, inner_width, take_bottom, take_left, take_right, take_top};
use crate::ui::navigation::Panel;
use crate::ui::panels::gpus;
use crate::ui::preview;
use crate::ui::tables::Subject;
use ratatui::layout::Rect;

fn draw_preview(canvas: &mut Canvas<'_>, area: Rect, app: &App, subject: &Subject) {
    let width = inner_width(area.width);
    match subject {
        Subject::Lesson(lesson) => canvas.text_frame(area, lesson.name, preview::lesson(lesson, width)),
        Subject::Process(pid) => {
            canvas.text_frame(area, &format!("pid {pid}"), preview::gpu_process(&app.machine, *pid, width))
        }
        _ => {}
    }
}

/// Draws the lessons, with the chosen one beside or beneath them if there is room.
fn draw_course(canvas: &mut Canvas<'_>, mut area: Rect, app: &App) {
    let width = area.width;
    let height = area.height;
    let preview = match (width, height) {
        (110.., _) => take_right(&mut area, width.saturating_sub(84).max(36)),
        (_, 20..) => take_bottom(&mut area, (height * 2 / 5).max(height.saturating_sub(26))),
        _ => Rect::ZERO,
    };
    let lesson = draw_table(canvas, area, app, Panel::Lessons);
    draw_preview(canvas, preview, app, &lesson);
}

fn draw_processes(canvas: &mut Canvas<'_>, mut area: Rect, app: &App, count: u16) {
    let has_preview = count > 0 && area.height >= 12;
    let preview = take_bottom(&mut area, if has_preview { 6 } else { 0 });
    let process = draw_table(canvas, area, app, Panel::GpuProcesses);
    draw_preview(canvas, preview, app, &process);
}

pub fn draw(canvas: &mut Canvas<'_>, mut area: Rect, app: &App) {
    let gpus = cells(app.machine.samples.len());
    let processes = cells(app.machine.processes().len());
    let width = area.width;
    let height = area.height;
    if gpus == 0 {
        let absence = gpus::absence(app.machine.no_gpus.as_ref(), inner_width(width));
        gpus::draw(canvas, take_top(&mut area, cells(absence.len()) + 2), &app.machine);
        if processes > 0 {
            draw_processes(canvas, take_top(&mut area, (processes + 3).min(height / 3)), app, processes);
        }
        return draw_course(canvas, area, app);
    }
    if width >= 120 {
        let mut left = take_left(&mut area, width * 3 / 5);
        gpus::draw(canvas, take_top(&mut left, (14 * gpus + 2).min(height * 3 / 5)), &app.machine);
        draw_processes(canvas, left, app, processes);
    } else {
        gpus::draw(canvas, take_top(&mut area, (gpus + 2).max(height / 3 + 1).min(height / 2)), &app.machine);
        let rows = (processes + 3).min(area.height / 2);
        draw_processes(canvas, take_top(&mut area, rows), app, processes);
    }
    draw_course(canvas, area, app);
}
