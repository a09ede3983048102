//! The README's commands run, and its animation is the real screen.
//!
//! `CTXTOP_REDRAW=1 cargo test readme` draws `docs/screen.svg` again.

use crate::screen::Terminal;
use crate::support::*;
use std::fmt::Write;

/// What the README's placeholders stand for here.
fn arguments(line: &str, scratch: &Scratch, pid: &str) -> Vec<String> {
    let line = line
        .replace("python train.py", &format!("'{}' reset faulty", built("kinds")))
        .replace("bug.trace", &scratch.path("bug.trace"))
        .replace("4711", pid);
    shlex::split(&line).unwrap().split_off(1)
}

#[test]
fn every_ctxtop_command_in_the_readme_works() {
    let readme = std::fs::read_to_string(source("README.md")).unwrap();
    let scratch = Scratch::new();
    let target = Running::start(command(built("busy"), &["sleep"]).env("STANDIN_TRACEABLE", "1"));
    let blocks = readme.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap());
    let lines: Vec<&str> = blocks.flat_map(str::lines).filter(|line| line.starts_with("ctxtop")).collect();
    assert!(lines.len() >= 10);
    for line in lines {
        let arguments = arguments(line, &scratch, &target.pid());
        let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
        match arguments[..] {
            [] | ["play" | "watch" | "replay", ..] | ["attach", _] => {
                Terminal::open(&arguments, 80, 24).press("", "q quit");
            }
            _ => assert_eq!(ctxtop(&arguments).code, if line.contains("--fail-on") { 3 } else { 0 }, "{line}"),
        }
    }
}

const COLUMNS: u16 = 110;
const ROWS: u16 = 36;

fn colour(colour: vt100::Color) -> String {
    let level = |step: u8| if step == 0 { 0 } else { 55 + 40 * step };
    match colour {
        vt100::Color::Idx(index @ 16..232) => format!(
            "#{:02x}{:02x}{:02x}",
            level((index - 16) / 36),
            level((index - 16) / 6 % 6),
            level((index - 16) % 6)
        ),
        vt100::Color::Idx(_) => "#909090".to_owned(),
        _ => "#e4e4e4".to_owned(),
    }
}

fn rectangle(svg: &mut String, x: usize, y: usize, width: usize, height: usize, fill: &str) {
    let _ = write!(svg, r#"<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{fill}"/>"#);
}

/// For a block of a graph, how many eighths of its cell it fills. Fonts leave gaps between those.
fn eighths(cell: &vt100::Cell) -> Option<usize> {
    Some(["▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"].iter().position(|block| *block == cell.contents())? + 1)
}

/// One screen as SVG, on a grid of 9 by 18.
fn frame(screen: &vt100::Screen) -> String {
    let mut svg = String::new();
    let is_blank = |cell: &vt100::Cell| cell.contents().trim().is_empty() && !cell.inverse();
    let look = |cell: &vt100::Cell| {
        (is_blank(cell), eighths(cell), cell.fgcolor(), cell.bgcolor(), cell.bold(), cell.inverse())
    };
    for row in 0..ROWS {
        let cells: Vec<_> = (0..COLUMNS).map(|column| (column, screen.cell(row, column).unwrap())).collect();
        for run in cells.chunk_by(|(_, a), (_, b)| look(a) == look(b)).filter(|run| !is_blank(run[0].1)) {
            let x = 10 + 9 * usize::from(run[0].0);
            let y = 10 + 18 * usize::from(row);
            let width = 9 * run.len();
            let cell = run[0].1;
            let mut fill = colour(cell.fgcolor());
            if cell.inverse() {
                rectangle(&mut svg, x, y, width, 18, &std::mem::replace(&mut fill, "#161616".to_owned()));
            } else if cell.bgcolor() != vt100::Color::Default {
                rectangle(&mut svg, x, y, width, 18, &colour(cell.bgcolor()));
            }
            if let Some(eighths) = eighths(cell) {
                rectangle(&mut svg, x, y + 18 - 18 * eighths / 8, width, 18 * eighths / 8, &fill);
                continue;
            }
            let text: String = run.iter().map(|(_, cell)| cell.contents()).collect();
            let text = text.replace('&', "&amp;").replace('<', "&lt;");
            let weight = if cell.bold() { r#" font-weight="bold""# } else { "" };
            let _ =
                write!(svg, r#"<text x="{x}" y="{}" textLength="{width}" fill="{fill}"{weight}>{text}</text>"#, y + 14);
        }
    }
    svg
}

#[test]
fn the_animation_is_the_real_screen() {
    const FRAMES: usize = 8;
    let mut terminal =
        Terminal::with(&[("STANDIN_NVML_INIT", "9")], &["play", "--backend", "model", "primary-basics"], COLUMNS, ROWS);
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 1010 668\" font-family=\"DejaVu Sans Mono,Menlo,monospace\" font-size=\"15\" shape-rendering=\"crispEdges\" xml:space=\"preserve\">\n\
         <style>g{{opacity:0;animation:show {}s step-end infinite}}g:last-child{{opacity:1}}@keyframes show{{0%{{opacity:1}}12.5%,to{{opacity:0}}}}</style>\n\
         <rect width=\"1010\" height=\"668\" rx=\"6\" fill=\"#161616\"/>\n",
        3 * FRAMES
    );
    terminal.press("", "driver model");
    for step in 1..=FRAMES {
        // Opening and closing the help shows that the step's own frame has arrived whole.
        terminal.press(" ", &format!("Script {step}/17")).press("?", "esc close").press("?", "next  ? help  q quit");
        let _ = writeln!(
            svg,
            "<g style=\"animation-delay:{}s\">{}</g>",
            3 * (step as i32 - 1 - FRAMES as i32),
            frame(&terminal.screen())
        );
    }
    svg.push_str("</svg>\n");
    if std::env::var_os("CTXTOP_REDRAW").is_some() {
        std::fs::write(source("docs/screen.svg"), &svg).unwrap();
    }
    assert!(
        svg == std::fs::read_to_string(source("docs/screen.svg")).unwrap(),
        "the screen has changed: run `CTXTOP_REDRAW=1 cargo test readme`"
    );
}
