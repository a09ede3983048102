//! The screen's panels with no screen: each process of a script, at its end.

use super::draw::{Canvas, Drawn, cells, inner_width, take_bottom, take_top};
use super::message::Message;
use super::navigation::Panel;
use super::pages::lesson::{draw_picture, picture_height};
use super::panels::{script, story, streams};
use super::player::Player;
use super::theme::Theme;
use crate::lab::Lab;
use crate::script::Script;
use anyhow::{Result, bail, ensure};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

const MOST_STEPS: usize = 1000;
const STEPS_WIDTH: u16 = 46;
const PICTURE_WIDTH: u16 = 84;

pub struct Still {
    pub steps: Buffer,
    pub picture: Buffer,
}

fn drawn(player: &Player, width: u16, height: u16, draw: impl FnOnce(&mut Canvas<'_>, Rect)) -> Buffer {
    let area = Rect::new(0, 0, width, height);
    let theme = Theme { colour: true, unicode: true };
    let mut buffer = Buffer::empty(area);
    draw(
        &mut Canvas {
            buffer: &mut buffer,
            palette: &player.palette,
            theme,
            focus: Panel::Script,
            drawn: Drawn::default(),
        },
        area,
    );
    buffer
}

pub fn stills(script: &Script) -> Result<Vec<Still>> {
    let count = script.steps().count();
    ensure!(count > 0, "it has no action. Write one, such as `app: acquire`");
    ensure!(count <= MOST_STEPS, "it has {count} steps, and notes or a picture take at most {MOST_STEPS}. Shorten it");
    let (sender, inbox) = std::sync::mpsc::sync_channel(1);
    let mut player = Player::new(Lab::model(), script.clone(), None, sender);
    let mut stills = Vec::new();
    for beats in player.processes() {
        player.go_to(beats.end);
        while player.is_busy() {
            if let Message::Lab(run, reply) = inbox.recv()? {
                player.receive(run, reply);
            }
        }
        if let Some(reason) = &player.stopped {
            bail!("{reason}");
        }
        player.refresh();
        let steps = script::lines_of(&player, beats, inner_width(STEPS_WIDTH)).concat();
        let blame = story::blame_lines(&player, inner_width(PICTURE_WIDTH));
        let blame_rows = if blame.is_empty() { 0 } else { cells(blame.len() + 2) };
        let streams_rows = if streams::is_wanted(script) { streams::HEIGHT } else { 0 };
        let height = (picture_height(&player).min(60) + streams_rows + blame_rows).max(cells(steps.len() + 2).min(30));
        let picture = drawn(&player, PICTURE_WIDTH, height, |canvas, mut area| {
            canvas.text_frame(take_bottom(&mut area, blame_rows), "Who did what to whom", blame);
            if streams_rows > 0 {
                streams::draw_script(canvas, take_top(&mut area, streams_rows), &player);
            }
            draw_picture(canvas, area, &player, true);
        });
        let height = height.max(cells(steps.len() + 2));
        let steps = drawn(&player, STEPS_WIDTH, height, |canvas, area| canvas.text_frame(area, "Steps", steps));
        stills.push(Still { steps, picture });
    }
    Ok(stills)
}
