//! `ctxtop env`.

use crate::capture::{install, launch};
use crate::event::wire::{CHAIN_VARIABLE, INJECTION_VARIABLE};
use anyhow::Result;
use std::ffi::OsString;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Shell {
    /// sh, bash and zsh
    #[value(alias = "bash", alias = "zsh")]
    Sh,
    Fish,
    /// csh and tcsh
    #[value(alias = "tcsh")]
    Csh,
}

pub fn lines(shell: Shell) -> Result<Vec<u8>> {
    let agent = OsString::from(install::lasting()?);
    let earlier = launch::earlier_injection().map(|earlier| (CHAIN_VARIABLE, earlier));
    let mut out = Vec::new();
    for (name, value) in [(INJECTION_VARIABLE, agent)].into_iter().chain(earlier) {
        let start = match shell {
            Shell::Sh => format!("export {name}="),
            Shell::Fish => format!("set -gx {name} "),
            Shell::Csh => format!("setenv {name} "),
        };
        out.extend([start.as_bytes(), &shlex::bytes::try_quote(value.as_encoded_bytes())?, b"\n"].concat());
    }
    Ok(out)
}
