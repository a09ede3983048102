//! Compiles the agent from source, so that the binary can embed it and no built library is committed.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=src/agent");
    println!("cargo::rerun-if-changed=src/event/wire.rs");
    println!("cargo::rerun-if-changed=src/event/calls");
    println!("cargo::rerun-if-changed=src/event/python");
    println!("cargo::rustc-check-cfg=cfg(has_agent)");
    let variable = |name: &str| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let target = variable("TARGET");
    if target != "x86_64-unknown-linux-gnu" {
        return;
    }
    println!("cargo::rustc-cfg=has_agent");
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args([
        "src/agent/lib.rs",
        "--crate-name=ctxtop_agent",
        "--crate-type=cdylib",
        "--edition=2024",
        "--cfg=standalone",
        "--target",
        &target,
    ]);
    rustc.args([
        "-Copt-level=3",
        "-Cpanic=abort",
        "-Clto",
        "-Ccodegen-units=1",
        "-Cstrip=symbols",
        "-Cforce-unwind-tables",
    ]);
    // The driver's slots point into the agent, so it must never be unloaded.
    rustc.arg("-Clink-arg=-Wl,-z,nodelete");
    // A wheel is linked against an old glibc through its linker, and the agent must be too.
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    let status = rustc.arg("-o").arg(PathBuf::from(variable("OUT_DIR")).join("agent.so")).status();
    assert!(status.is_ok_and(|status| status.success()), "the agent did not compile");
}
