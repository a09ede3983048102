//! The benchmark beside a live program. `tests/it/screen.rs` runs its worker.

use super::programs::row;
use super::*;
use crate::event::DeviceInfo;
use crate::lab::Measurement;
use crate::ui::lab_link::BesideLink;
use crate::ui::program::Bench;

const HEALTHY: &str = "torch: cudaMalloc weights 512MiB";

/// Returns a program beside which a benchmark seems to run.
fn measuring() -> Driver {
    let mut driver = Driver::watching(HEALTHY);
    let device = DeviceInfo { name: "Test GPU".into(), uuid: Some("GPU-0".into()), bytes: None };
    let worker = Ok(BesideLink(mpsc::channel().0));
    driver.app.program.as_mut().unwrap().bench = Some(Bench { id: 1, device, rounds: Default::default(), worker });
    driver
}

#[test]
fn it_says_its_cost_first_and_only_y_starts_it() {
    row(
        &Driver::watching(HEALTHY).keys("b").text(200, 24),
        "a context's memory, about 0.5 GiB, and a share of the GPU",
    );
    for keys in ["b\x1b", "bb", "b\n", "b "] {
        let driver = Driver::watching(HEALTHY).keys(keys);
        assert!(driver.app.overlay.is_none() && driver.app.program.unwrap().bench.is_none(), "{keys}");
    }
    assert!(Driver::replay("reset_by_neighbour").keys("b").app.overlay.is_none());
    row(&Driver::watching("torch: init").keys("b").text(80, 24), "has not used a GPU yet");
}

#[test]
fn without_a_real_gpu_there_is_no_figure_and_nothing_is_red() {
    let mut driver = Driver::watching(HEALTHY).keys("by");
    driver.app.receive(driver.inbox.recv().unwrap());
    let text = driver.text(80, 24);
    assert!(text.contains("Nothing was measured: the driver gave no UUID") && !text.contains(" us"), "{text}");
    assert!(driver.buffer(80, 24, FULL).content.iter().all(|cell| Some(cell.fg) != crate::ui::theme::BAD.fg));
}

#[test]
fn its_latency_is_drawn_against_what_the_program_does() {
    let mut driver = measuring();
    let program = driver.app.program.as_mut().unwrap();
    for round in 0..70u64 {
        let time = round * 100_000;
        let is_busy = round >= 30;
        let calls = What::Counts { calls: round.saturating_sub(29) * 400, pairs: 0 };
        let gpu = GpuSample { utilisation: Ok(if is_busy { 98 } else { 1 }), ..sample(1030) };
        program.record.push(&Event::about(Pid::new(1), time, calls));
        program.record.push(&Event::about(Pid::new(0), time, What::Gpu(Box::new(gpu))));
        let measured =
            Measurement { triad: None, copy: None, latency: if is_busy { 2379.0 } else { 10.9 }, stall: None };
        program.bench.as_mut().unwrap().add(time, measured, program.record.analysis.world());
    }
    insta::assert_snapshot!("latency", driver.text(80, 24));
    assert!(!driver.keys("b").text(80, 24).contains("Benchmark beside"));
}

#[test]
fn an_earlier_benchmarks_reply_is_ignored() {
    let mut driver = measuring();
    driver.app.receive(Message::Beside(0, Err("it died".to_owned())));
    row(&driver.text(80, 24), "Starting a process");
}
