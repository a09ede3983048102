//! The first page's two lists: the course, and the processes that can be attached to.

use super::Canvas;
use super::gpus::or_reason;
use crate::script::lessons;
use crate::text::bytes;
use crate::ui::app::{GpuUser, Home};
use crate::ui::theme::{faint, plain};
use ratatui::layout::Rect;
use ratatui::text::Line;

pub fn lessons(canvas: &mut Canvas<'_>, area: Rect, home: &Home) {
    let entries =
        lessons::ALL.iter().map(|lesson| (lesson.name, lesson.title())).chain([("sandbox", "Type your own actions")]);
    let lines = entries.map(|(name, title)| Line::from(vec![plain(format!("{name:22} ")), faint(title)])).collect();
    canvas.list(area, "Lessons: new to contexts? Start at the top", lines, (0, home.rows[0]), home.list == 0);
}

pub fn processes(canvas: &mut Canvas<'_>, area: Rect, home: &Home, users: &[GpuUser]) {
    if users.is_empty() {
        let inside = canvas.title(area, "GPU processes", home.list == 1);
        return canvas.lines(inside, [Line::from(faint("  No process here has the CUDA driver loaded."))]);
    }
    let line = |user: &GpuUser| {
        let memory: Vec<_> = user
            .memory
            .iter()
            .map(|(gpu, used)| format!("GPU {gpu} {}", or_reason(used, |used| bytes(*used))))
            .collect();
        let memory = if memory.is_empty() {
            "has the driver loaded; NVML does not list it".to_owned()
        } else {
            memory.join(", ")
        };
        Line::from(vec![
            plain(format!("{:<8}{:21} ", user.pid, user.name.as_deref().unwrap_or("(not visible here)"))),
            faint(memory),
        ])
    };
    canvas.list(
        area,
        "GPU processes: enter attaches",
        users.iter().map(line).collect(),
        (1, home.rows[1].min(users.len() - 1)),
        home.list == 1,
    );
}
