//! Accesses in words, and how much was checked for races.

#[cfg(test)]
pub mod tests;

use crate::diagnose::Finding;
use crate::text;
use crate::world::World;
use crate::world::races::{Races, Touch};

const LONGEST_KERNEL: usize = 72;

pub fn demangled(kernel: &str) -> String {
    addr2line::demangle_auto(kernel.into(), None).into_owned()
}

/// Returns the last part of each qualified name in C++ text, up to the function's parameters.
fn unqualified_names(signature: &str) -> Vec<&str> {
    let mut depth = 0usize;
    let mut end = signature.len();
    for (at, sign) in signature.char_indices() {
        match sign {
            '<' => depth += 1,
            '>' => depth = depth.saturating_sub(1),
            '(' if depth == 0 => {
                end = at;
                break;
            }
            _ => {}
        }
    }
    let words = signature[..end].split(|sign: char| !sign.is_alphanumeric() && !"_:".contains(sign));
    words.filter_map(|word| word.rsplit("::").next()).filter(|name| !name.is_empty() && *name != "void").collect()
}

/// Returns a kernel's name without its namespaces and parameters.
///
/// PyTorch runs most operators through a few generic kernels, so the template argument that names the operator stays.
pub fn short_kernel(kernel: &str) -> String {
    let signature = demangled(kernel);
    if !signature.contains(['<', ':', '(']) {
        return text::shorten(kernel, LONGEST_KERNEL).into_owned();
    }
    let signature = signature.replace("(anonymous namespace)::", "");
    let names = unqualified_names(&signature);
    let Some((function, arguments)) = names.split_first() else { return String::new() };
    let is_operator = |name: &&&str| name.contains("Functor") || name.ends_with("_cuda") || name.ends_with("Ops");
    let short = match arguments.iter().rfind(is_operator) {
        Some(operator) => format!("{function}<{operator}>"),
        None => (*function).to_owned(),
    };
    text::shorten(&short, LONGEST_KERNEL).into_owned()
}

pub fn verb(touch: &Touch) -> &'static str {
    if touch.access.writes { "writes" } else { "reads" }
}

/// Returns text such as "reads on the default stream".
pub(super) fn deed(finding: &Finding, touch: &Touch) -> String {
    match touch.stream {
        Some(_) => format!("{} on {}", verb(touch), finding.stream_name(touch)),
        None => "the host had written by this call".to_owned(),
    }
}

/// Says how much of a process's work was checked, if `--races` was on.
pub(super) fn coverage(races: &Races) -> Option<String> {
    if !races.is_checked {
        return None;
    }
    let pieces = if races.checked == 1 { "piece" } else { "pieces" };
    let mut line = format!("checked for races: {} {pieces} of work", races.checked);
    if races.without_address > 0 {
        line += &format!("; {} named no address that could be read", races.without_address);
    }
    if races.unmeasured > 0 {
        line += &format!("; the writes of {} could not be measured, and count as reads", races.unmeasured);
    }
    if races.behind_unseen_waits > 0 {
        line += &format!("; {} came behind a wait that cannot be followed", races.behind_unseen_waits);
    }
    Some(line)
}

/// Points to `--races`, if it was off and some process's owners use different streams.
pub(super) fn hint(world: &World) -> Option<String> {
    if world.processes.values().any(|process| process.races.is_checked) {
        return None;
    }
    let (one, other) = world.processes.values().find_map(|process| process.races.owners_on_different_streams())?;
    Some(format!("{one} and {other} use different streams. If they share memory, --races checks its order."))
}
