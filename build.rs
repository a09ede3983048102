//! Compiles the agent and the auditor from source, so that the binary can embed them and no built library is committed.

use std::env;
use std::path::PathBuf;
use std::process::Command;

const TARGET: &str = "x86_64-unknown-linux-gnu";

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

fn compile(name: &str, flags: &[&str]) {
    println!("cargo::rerun-if-changed=src/{name}");
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args([format!("src/{name}/lib.rs"), format!("--crate-name=ctxtop_{name}")]);
    rustc.args(["--crate-type=cdylib", "--edition=2024", "--cfg=standalone", "--target", TARGET]);
    rustc.args(["-Copt-level=3", "-Cpanic=abort", "-Clto", "-Ccodegen-units=1", "-Cstrip=symbols"]).args(flags);
    // A wheel is linked against an old glibc through its linker, and these must be too.
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    let status = rustc.arg("-o").arg(PathBuf::from(variable("OUT_DIR")).join(format!("{name}.so"))).status();
    assert!(status.is_ok_and(|status| status.success()), "the {name} did not compile");
}

fn main() {
    for shared in ["wire", "calls", "python", "audit.rs", "build.rs", "nvidia.rs"] {
        println!("cargo::rerun-if-changed=src/event/{shared}");
    }
    println!("cargo::rustc-check-cfg=cfg(has_agent)");
    if variable("TARGET") != TARGET {
        return;
    }
    println!("cargo::rustc-cfg=has_agent");
    // The driver's slots point into the agent, so it must never be unloaded.
    compile("agent", &["-Cforce-unwind-tables", "-Clink-arg=-Wl,-z,nodelete"]);
    compile("auditor", &["-Clink-arg=-nostdlib"]);
}
