//! `ctxtop run`.

use super::args::Program;
use super::tell;
use crate::capture::launch::{Launch, Launched};
use crate::event::wire::depth;
use crate::event::{Ending, Pid};
use crate::referee::{Referee, Stop};
use crate::report::Overrules;
use crate::world::World;
use anyhow::Result;
use std::io::ErrorKind;

pub fn referee(program: &Program, stop: Option<Stop>) -> Result<Referee> {
    Ok(Referee::new(Overrules::parse(&program.overruling.patterns, program.races)?, stop))
}

pub fn prepare(program: &Program, referee: &Referee) -> Result<Launch> {
    let mut launch = Launch::prepare(&program.command[0], &program.command[1..])?;
    launch.ask_about(referee.asks());
    if program.libraries {
        launch.follow_libraries()?;
    }
    if program.races {
        launch.set_depth(depth::RACES);
    } else if program.tensors {
        launch.set_depth(depth::TENSORS);
    }
    Ok(launch)
}

/// Starts the program, or says why not and gives the code that a shell would.
pub fn spawn(launch: Launch, program: &Program) -> Result<Launched, u8> {
    launch.spawn().map_err(|error| {
        let (code, remedy) = if error.kind() == ErrorKind::NotFound {
            (127, "Check its name and PATH")
        } else {
            (126, "Check that it is a program, and may be executed")
        };
        tell(&format!(
            "ctxtop: cannot run {}: {error}. {remedy}\n",
            crate::text::clean(&program.command[0].to_string_lossy())
        ));
        code
    })
}

/// The program's own status, or `own` if that was success.
pub fn exit_code(world: &World, pid: Pid, own: u8) -> u8 {
    match world.process(pid).and_then(|process| process.ending) {
        Some(Ending::Exited(status @ 1..)) => status as u8,
        Some(Ending::Signalled(signal)) => 128u8.wrapping_add(signal as u8),
        Some(Ending::Unknown) => super::OWN_FAILURE,
        _ => own,
    }
}

#[cfg(not(target_os = "linux"))]
pub fn run(_: &Program) -> Result<u8> {
    crate::capture::install::require_agent().and(Ok(super::OWN_FAILURE))
}

#[cfg(target_os = "linux")]
pub fn run(program: &Program) -> Result<u8> {
    use super::recording::{Judge, Recording, Stream, lock};
    use crate::capture::signals::{self, Signals};

    let referee = referee(program, None)?;
    let mut recording = Recording::for_program(program)?;
    let launch = prepare(program, &referee)?;
    let held = Signals::hold()?;
    let launched = match spawn(launch, program) {
        Ok(launched) => launched,
        Err(code) => return Ok(code),
    };
    held.forward_to(launched.pid());
    let pid = launched.pid();
    let (sink, judge) = recording.headless(referee);
    let (capture, agent) = launched.capture(crate::monitor::NVML, sink);
    lock(&judge).referee.connect(capture.answerer());
    recording.sample_gpus(&capture, false);
    capture.wait()?;
    drop(agent);
    let Judge { analysis, referee } = &mut *lock(&judge);
    super::recording::identify_gpus(analysis);
    let code = exit_code(analysis.world(), pid, recording.finish(analysis, referee, Stream::Stderr));
    // A shell leaves its loop at Ctrl-C only if its own child died of it.
    if analysis.world().process(pid).is_some_and(|process| process.ending == Some(Ending::Signalled(libc::SIGINT))) {
        signals::raise_unhandled(nix::sys::signal::Signal::SIGINT);
    }
    Ok(code)
}
