//! The benchmark's kernels, launched and timed. They are in `assets/kernels.ptx`.
#![allow(unsafe_code)]

use super::cuda::{self, Symbol};
use crate::event::Code;
use crate::lab::bench::{Job, Measurement};
use anyhow::{Result, anyhow, ensure};
use std::ffi::CStr;
use std::time::{Duration, Instant};

const BLOCK: u64 = 256;
/// About 10 ms: short enough that stopping never waits long.
const SPIN_CYCLES: u64 = 20_000_000;
const LONG_CYCLES: u64 = 50 * SPIN_CYCLES;
/// An ordinary round takes under 50 ms, even when it waits for its turns.
const STALL: Duration = Duration::from_millis(200);
const POLL: Duration = Duration::from_millis(2);
const NOT_READY: Code = Code(600);

fn failed(code: Code) -> anyhow::Error {
    anyhow!("the benchmark failed with {code}")
}

/// Returns the microseconds that a round has taken, if it was held up.
fn stall_since(began: Instant) -> Option<u64> {
    let took = began.elapsed();
    (took >= STALL).then_some(took.as_micros() as u64)
}

/// A job's kernels. It must not outlive the job's context, which the runner sees to.
pub struct Kernels {
    job: Job,
    launch: Symbol,
    sync: Symbol,
    nop: u64,
    spin: u64,
    triad: u64,
    /// For long kernels: it lies between the one that runs and the one that is queued.
    event: Option<u64>,
}

/// Whatever may kill the context comes next, so nothing is left running.
impl Drop for Kernels {
    fn drop(&mut self) {
        if let Some(event) = self.event {
            let _ = self.wait();
            // SAFETY: the event is ours, and its context is alive.
            let _ = unsafe { cuda::call("cuEventDestroy_v2", &[event]) };
        }
    }
}

impl Kernels {
    pub fn prepare(job: Job) -> Result<Kernels> {
        let kernels = Kernels {
            job,
            launch: Symbol::find("cuLaunchKernel").map_err(failed)?,
            sync: Symbol::find("cuStreamSynchronize").map_err(failed)?,
            nop: kernel(job, c"nop")?,
            spin: kernel(job, c"spin")?,
            triad: kernel(job, c"triad")?,
            // SAFETY: it takes the place for its answer, and flags.
            event: job.is_long.then(|| unsafe { cuda::get("cuEventCreate", &[0]) }).transpose().map_err(failed)?,
        };
        if let Some(event) = kernels.event {
            kernels.run(kernels.spin, 1, &[LONG_CYCLES])?;
            kernels.keep_one_queued(event)?;
        }
        if let Some(arrays) = kernels.arrays() {
            kernels.run(kernel(job, c"fill")?, arrays.bytes / 4, &[arrays.a, arrays.b, arrays.c])?;
            kernels.run_triad(arrays)?;
            kernels.verify(arrays)?;
        }
        Ok(kernels)
    }

    fn arrays(&self) -> Option<Arrays> {
        self.job.arrays.map(|(buffer, bytes)| Arrays {
            a: buffer.0,
            b: buffer.0 + bytes,
            c: buffer.0 + 2 * bytes,
            bytes,
        })
    }

    /// Queues a kernel. Its parameters are all 64 bits wide.
    fn run(&self, kernel: u64, threads: u64, parameters: &[u64]) -> Result<()> {
        let pointers: Vec<*const u64> = parameters.iter().map(std::ptr::from_ref).collect();
        let grid = (threads / BLOCK).max(1);
        let block = threads.min(BLOCK);
        let parameters = if pointers.is_empty() { 0 } else { pointers.as_ptr() as u64 };
        // SAFETY: the parameters outlive the call. An array is a whole number of MiB, so the grid
        // covers it exactly and no thread reaches past it.
        unsafe { self.launch.call(&[kernel, grid, 1, 1, block, 1, 1, 0, self.job.stream.0, parameters, 0]) }
            .map_err(failed)
    }

    fn wait(&self) -> Result<()> {
        // SAFETY: the stream is the job's own, and alive.
        unsafe { self.sync.call(&[self.job.stream.0]) }.map_err(failed)
    }

    /// It never waits for a kernel, so that the thread can answer the script at once.
    fn keep_one_queued(&self, event: u64) -> Result<()> {
        // SAFETY: the event is ours. One that was never recorded counts as passed.
        match unsafe { cuda::call("cuEventQuery", &[event]) } {
            Ok(()) => {
                // SAFETY: the stream is the job's own.
                unsafe { cuda::call("cuEventRecord", &[event, self.job.stream.0]) }.map_err(failed)?;
                self.run(self.spin, 1, &[LONG_CYCLES])?;
            }
            Err(NOT_READY) => std::thread::sleep(POLL),
            Err(code) => return Err(failed(code)),
        }
        Ok(())
    }

    fn run_triad(&self, arrays: Arrays) -> Result<()> {
        self.run(self.triad, arrays.bytes / 16, &[arrays.a, arrays.b, arrays.c])
    }

    /// Checks every element on the device, and the last one on the host, in case no kernel ran.
    fn verify(&self, arrays: Arrays) -> Result<()> {
        let counter = arrays.c + arrays.bytes;
        let read = |address: u64| {
            let mut word = 0u32;
            // SAFETY: four bytes go from inside the job's buffer into `word`, which lasts until the wait has ended.
            unsafe { cuda::call("cuMemcpyDtoHAsync_v2", &[&raw mut word as u64, address, 4, self.job.stream.0]) }
                .map_err(failed)?;
            self.wait().map(|()| word)
        };
        // SAFETY: the counter lies in the buffer's tail.
        unsafe { cuda::call("cuMemsetD8Async", &[counter, 0, 4, self.job.stream.0]) }.map_err(failed)?;
        self.run(kernel(self.job, c"verify")?, arrays.bytes / 4, &[arrays.a, counter])?;
        self.wait()?;
        let last = arrays.bytes / 4 - 1;
        let expected = ((last & 1023) + 3 * (last >> 10 & 255)) as f32;
        let wrong = read(counter)?;
        ensure!(
            wrong == 0 && f32::from_bits(read(arrays.b - 4)?) == expected,
            "the triad's result is wrong ({wrong} elements counted)"
        );
        Ok(())
    }

    /// The median seconds that one of a batch of `batch` takes.
    fn time(&self, rounds: usize, batch: u32, work: impl Fn() -> Result<()>) -> Result<f64> {
        let mut seconds = Vec::new();
        for _ in 0..rounds {
            let start = Instant::now();
            for _ in 0..batch {
                work()?;
            }
            self.wait()?;
            seconds.push(start.elapsed().as_secs_f64() / f64::from(batch));
        }
        seconds.sort_by(f64::total_cmp);
        Ok(seconds[rounds / 2])
    }

    /// One round of the job: a measurement, or nothing if it only spins.
    pub fn round(&self, thorough: bool) -> Result<Option<Measurement>> {
        if let Some(event) = self.event {
            return self.keep_one_queued(event).map(|()| None);
        }
        let began = Instant::now();
        if self.job.spins {
            self.run(self.spin, 1, &[SPIN_CYCLES])?;
            return self.wait().map(|()| None);
        }
        let (pings, rounds) = if thorough { (201, 15) } else { (11, 1) };
        let latency = self.time(pings, 1, || self.run(self.nop, 1, &[]))? * 1e6;
        let Some(arrays) = self.arrays() else {
            return Ok(Some(Measurement { triad: None, copy: None, latency, stall: stall_since(began) }));
        };
        let gigabytes = arrays.bytes as f64 / 1e9;
        let copy = || {
            // SAFETY: both arrays lie in the job's buffer.
            unsafe { cuda::call("cuMemcpyDtoDAsync_v2", &[arrays.a, arrays.b, arrays.bytes, self.job.stream.0]) }
                .map_err(failed)
        };
        let copy = if thorough { Some(2.0 * gigabytes / self.time(rounds, 4, copy)?) } else { None };
        let triad = 3.0 * gigabytes / self.time(rounds, 4, || self.run_triad(arrays))?;
        self.verify(arrays)?;
        let stall = if thorough { None } else { stall_since(began) };
        Ok(Some(Measurement { triad: Some(triad), copy, latency, stall }))
    }
}

/// `a = b + 3c`.
#[derive(Clone, Copy)]
struct Arrays {
    a: u64,
    b: u64,
    c: u64,
    bytes: u64,
}

fn kernel(job: Job, name: &CStr) -> Result<u64> {
    // SAFETY: the module is the job's own, and the name is a C string.
    unsafe { cuda::get("cuModuleGetFunction", &[job.module.0, name.as_ptr() as u64]) }.map_err(failed)
}
