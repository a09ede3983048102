//! Shows arbitrary events on every part of the screen that they can reach.

use super::app::App;
use super::keys::Action::{Back, Enter, Gpus, Leap, Move, Redraw, Tab};
use super::theme::Theme;
use super::{Opening, view};
use crate::diagnose::Analysis;
use crate::lab::Lab;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

/// All the text that was drawn.
pub fn tour(analysis: Analysis) -> String {
    let opening = Opening::Replay { name: "fuzz".to_owned(), analysis: Box::new(analysis), warning: None };
    let (mut app, mut drawn) = (App::new(Lab::model(), opening, std::sync::mpsc::sync_channel(1).0), String::new());
    let screens: [&[_]; 6] =
        [&[Redraw], &[Enter], &[Back, Tab, Leap(-7)], &[Tab, Enter, Move(1), Enter], &[Enter, Enter], &[Gpus]];
    for actions in screens {
        for action in actions.iter() {
            app.update(action.clone());
        }
        let mut buffer = Buffer::empty(Rect::new(0, 0, 60, 24));
        view::draw(&mut buffer, &app, Theme { colour: true, unicode: true });
        drawn.extend(buffer.content.iter().map(|cell| cell.symbol()));
    }
    drawn
}
