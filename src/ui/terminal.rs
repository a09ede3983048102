//! Takes over the terminal, and gives it back however we leave: by quitting, a signal or a panic.

use super::message::{Handling, Message};
use anyhow::{Context, Result, bail};
use crossterm::clipboard::CopyToClipboard;
use crossterm::cursor::Show;
use crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste};
use crossterm::style::Print;
use crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode};
use ratatui::backend::CrosstermBackend;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::{Handle, Signals};
use std::io::{self, BufWriter, IsTerminal, Stdout};
use std::mem::ManuallyDrop;
use std::sync::mpsc::SyncSender;
use std::sync::{Mutex, Once};

/// Clicks and the wheel only. Reporting every movement would wake us for nothing.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1000l";

/// Where input goes. One reader serves the whole process, since a blocked read cannot be cancelled.
static LISTENER: Mutex<Option<SyncSender<Message>>> = Mutex::new(None);

pub struct Terminal {
    /// Its own destructor prints if the terminal has gone, and that would panic.
    inner: ManuallyDrop<ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    signals: Handle,
}

pub fn require(instead: &str) -> Result<()> {
    if !io::stdout().is_terminal() || !io::stdin().is_terminal() && std::fs::File::open("/dev/tty").is_err() {
        bail!("the inspector needs a terminal. {instead}");
    }
    if std::env::var_os("TERM").is_some_and(|term| term == "dumb") {
        bail!("this terminal cannot draw a screen (TERM=dumb). {instead}");
    }
    Ok(())
}

fn take_over() -> Result<()> {
    enable_raw_mode().context("cannot use the terminal")?;
    Ok(crossterm::execute!(io::stdout(), EnterAlternateScreen, EnableBracketedPaste, Print(MOUSE_ON))?)
}

fn restore() {
    let _ = crossterm::execute!(io::stdout(), Print(MOUSE_OFF), DisableBracketedPaste, LeaveAlternateScreen, Show);
    let _ = disable_raw_mode();
}

fn listener() -> Option<SyncSender<Message>> {
    LISTENER.lock().ok()?.clone()
}

fn set_listener(sender: Option<SyncSender<Message>>) {
    if let Ok(mut listener) = LISTENER.lock() {
        *listener = sender;
    }
}

fn start_once() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |info| {
            if let Some(listener) = listener() {
                restore();
                let _ = listener.try_send(Message::Terminate);
            }
            report(info);
        }));
        std::thread::spawn(|| {
            while let Ok(input) = event::read() {
                let (handled, wait) = std::sync::mpsc::channel();
                if let Some(listener) = listener() {
                    let _ = listener.send(Message::Input(input, Handling(handled)));
                    let _ = wait.recv();
                }
            }
            if let Some(listener) = listener() {
                let _ = listener.send(Message::Terminate);
            }
        });
    });
}

impl Terminal {
    pub fn open(sender: SyncSender<Message>) -> Result<Terminal> {
        let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
        let inner = ratatui::Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(64 << 10, io::stdout())))
            .context("cannot use the terminal")?;
        let terminal = Terminal { inner: ManuallyDrop::new(inner), signals: signals.handle() };
        set_listener(Some(sender.clone()));
        std::thread::spawn(move || {
            for signal in signals.forever() {
                if sender.send(Message::Signal(signal)).is_err() {
                    break;
                }
            }
        });
        take_over()?;
        start_once();
        Ok(terminal)
    }

    /// Lends the terminal to another program, until `resume`.
    pub fn suspend(&mut self) {
        restore();
    }

    pub fn resume(&mut self) -> Result<()> {
        take_over()?;
        // Unlike `clear`, this does not ask the terminal where its cursor is.
        let size = self.inner.size()?;
        Ok(self.inner.resize(size.into())?)
    }

    pub fn copy(&mut self, text: &str) {
        let _ = crossterm::execute!(io::stdout(), CopyToClipboard::to_clipboard_from(text));
    }

    pub fn draw(&mut self, render: impl FnOnce(&mut ratatui::Frame<'_>)) -> io::Result<()> {
        self.inner.draw(render).map(drop)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        set_listener(None);
        self.signals.close();
        restore();
    }
}

#[test]
fn a_panic_is_printed_after_the_terminal_is_given_back() {
    use std::io::Read;
    if std::env::var_os("CTXTOP_TEST_PANIC").is_some() {
        let _terminal = Terminal::open(std::sync::mpsc::sync_channel(1).0).unwrap();
        panic!("planted");
    }
    let pair = portable_pty::native_pty_system().openpty(Default::default()).unwrap();
    let mut command = portable_pty::CommandBuilder::new(std::env::current_exe().unwrap());
    command.args(["--nocapture", "a_panic_is_printed_after"]);
    command.env("CTXTOP_TEST_PANIC", "1");
    let mut child = pair.slave.spawn_command(command).unwrap();
    drop(pair.slave);
    let mut output = String::new();
    pair.master.try_clone_reader().unwrap().read_to_string(&mut output).unwrap();
    assert!(!child.wait().unwrap().success());
    // A terminal in raw mode would not add the carriage return.
    let order = ["\x1b[?1049h", "\x1b[?1049l", "planted\r\n"].map(|text| output.find(text));
    assert!(order[0].is_some() && order.is_sorted(), "{output:?}");
}
