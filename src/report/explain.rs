//! What a kind of fault means, and which kinds lie behind an error as users paste it.

use crate::diagnose::{KINDS, Kind};
use crate::event::Code;
use crate::script::lessons;
use crate::text;
use anyhow::{Result, bail};

/// Other words for a code: the runtime's names where they differ, and both libraries' messages.
#[rustfmt::skip]
const PHRASES: [(u32, &[&str]); 14] = [
    (1, &["invalid argument"]),
    (2, &["cudaErrorMemoryAllocation"]),
    (3, &["initialization error", "re-initialize CUDA in forked subprocess"]),
    (4, &["cudaErrorCudartUnloading", "driver shutting down"]),
    (101, &["invalid device ordinal"]),
    (201, &["cudaErrorDeviceUninitialized", "invalid device context", "no current CUDA context", "no currently active context"]),
    (400, &["invalid resource handle"]),
    (700, &["illegal memory access"]),
    (702, &["launch timed out"]),
    (708, &["cudaErrorSetOnActiveProcess", "cannot set while device is active"]),
    (709, &["context is destroyed"]),
    (710, &["device-side assert"]),
    (719, &["launch failure"]),
    (800, &["operation not permitted"]),
];

fn squash(text: &str) -> String {
    text.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

/// The longest name or message in the text wins, so that `invalid device context` is no invalid device.
fn code_in(pasted: &str) -> Option<Code> {
    let squashed = squash(pasted);
    let names = Code::names().filter_map(|name| Some((Code::parse(name)?, name)));
    let phrases = PHRASES.iter().flat_map(|(code, phrases)| phrases.iter().map(|phrase| (Code(*code), *phrase)));
    let found =
        names.chain(phrases).map(|(code, words)| (squash(words), code)).filter(|(words, _)| squashed.contains(words));
    let numbers = pasted.split(|c: char| !c.is_ascii_alphanumeric()).filter_map(|word| word.parse().ok()).map(Code);
    found
        .max_by_key(|(words, _)| words.len())
        .map(|(_, code)| code)
        .or_else(|| numbers.into_iter().rfind(|code| code.name().is_some()))
}

fn wrap(label: &str, text: &str) -> String {
    textwrap::fill(
        text,
        textwrap::Options::new(100).initial_indent(&format!("  {label:8}")).subsequent_indent("          "),
    ) + "\n"
}

fn kind(kind: &Kind) -> String {
    let errors: Vec<_> = kind.errors.iter().map(|code| format!("{code} ({})", code.0)).collect();
    let lesson = if lessons::find(kind.name).is_some() { format!("ctxtop play {}", kind.name) } else { String::new() };
    let rows = [
        ("cause", kind.meaning),
        ("you see", kind.symptom),
        ("errors", &errors.join(", ")),
        ("fix", kind.fix.advice),
        ("lesson", &lesson),
    ];
    let mut text = format!("{}\n", kind.name);
    for (label, row) in rows {
        if !row.is_empty() {
            text += &wrap(label, row);
        }
    }
    text
}

fn error(code: Code) -> String {
    let mut kinds: Vec<_> = KINDS.iter().filter(|kind| kind.errors.contains(&code)).collect();
    kinds.sort_by_key(|kind| kind.errors.iter().position(|error| *error == code));
    let name = if code.is_ok() { "CUDA_SUCCESS".to_owned() } else { format!("CUDA_ERROR_{code}") };
    if kinds.is_empty() {
        return format!(
            "{name} ({}) is not a result that faults between contexts are known to give.\nSee NVIDIA's documentation of the call that returned it.\n",
            code.0
        );
    }
    let causes: Vec<_> = kinds.into_iter().map(|each| kind(each)).collect();
    format!(
        "{name} ({})\nThe call that reports it is often only the victim. Likely causes:\n\n{}\nTo see which it is, and at which line: ctxtop run -- YOUR COMMAND\n",
        code.0,
        causes.join("\n")
    )
}

/// With nothing to explain, it lists the kinds.
pub fn explain(pasted: &str) -> Result<String> {
    if pasted.trim().is_empty() {
        return Ok(KINDS.iter().map(|each| kind(each)).collect::<Vec<_>>().join("\n"));
    }
    if let Some(found) = KINDS.iter().find(|kind| squash(kind.name) == squash(pasted)) {
        return Ok(kind(found));
    }
    let near = text::nearest(pasted, KINDS.iter().map(|kind| kind.name).chain(Code::names()));
    match (code_in(pasted), near) {
        (Some(code), _) => Ok(error(code)),
        (None, Some(near)) => {
            bail!("`{}` is no kind of fault and no CUDA error. Did you mean `{near}`?", text::clean(pasted))
        }
        (None, None) => bail!(
            "no kind of fault and no CUDA error was recognised in `{}`. `ctxtop explain` alone lists the kinds",
            text::clean(&text::shorten(pasted, 80))
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_are_recognised_as_users_paste_them() {
        let cases = [
            ("201", 201),
            ("CUDA_ERROR_INVALID_CONTEXT", 201),
            ("cudaErrorContextIsDestroyed", 709),
            ("cudaErrorInvalidResourceHandle", 400),
            ("RuntimeError: CUDA error: invalid resource handle", 400),
            ("\"driver shutting down\"", 4),
            ("pycuda LogicError: cuMemAlloc failed: invalid device context", 201),
            ("CUDA error: out of memory", 2),
            ("kernel.cu failed with error 700", 700),
        ];
        for (pasted, code) in cases {
            assert_eq!(code_in(pasted), Some(Code(code)), "{pasted}");
        }
        assert_eq!(code_in("no idea"), None);
    }
}
