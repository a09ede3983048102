//! What a kind of fault means, and which kinds lie behind an error as users paste it.

use super::pasted::{self, Pasted};
use crate::diagnose::{KINDS, Kind};
use crate::event::Code;
use crate::script::course;
use crate::text;
use anyhow::{Result, bail};

const HOW_TO_SEE: &str = "To see which it is, and at which line: ctxtop run -- YOUR COMMAND";

/// What the loader says, and what libraries say of a copy that does not fit.
const LOADER_PHRASES: [(&str, &str); 9] = [
    ("undefined symbol", "library-shadowed"),
    ("symbol lookup error", "library-shadowed"),
    ("not found (required by", "library-shadowed"),
    ("SUBLIBRARY_VERSION_MISMATCH", "library-shadowed"),
    ("CUDNN_STATUS_VERSION_MISMATCH", "library-shadowed"),
    ("cuDNN version incompatibility", "library-shadowed"),
    ("Loaded runtime CuDNN library", "library-shadowed"),
    ("cannot open shared object file", "library-missing"),
    ("Could not load dynamic library", "library-missing"),
];

fn squash(text: &str) -> String {
    text.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

fn wrap(label: &str, text: &str) -> String {
    textwrap::fill(
        text,
        textwrap::Options::new(100).initial_indent(&format!("  {label:8}")).subsequent_indent("          "),
    ) + "\n"
}

fn kind(kind: &Kind) -> String {
    let errors: Vec<_> = kind.errors.iter().map(|code| format!("{code} ({})", code.0)).collect();
    let lesson = if course::find(kind.name).is_some() { format!("ctxtop play {}", kind.name) } else { String::new() };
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
    for (at, line) in kind.example.lines().enumerate() {
        text += &format!("  {:8}{line}\n", if at == 0 { "example" } else { "" });
    }
    text
}

fn error(code: Code) -> String {
    let mut kinds: Vec<_> = KINDS.iter().filter(|kind| kind.errors.contains(&code)).collect();
    kinds.sort_by_key(|kind| kind.errors.iter().position(|error| *error == code));
    let name = match (code.name(), pasted::runtime_name(code)) {
        _ if code.is_ok() => "CUDA_SUCCESS".to_owned(),
        (None, Some(name)) => name.to_owned(),
        _ => format!("CUDA_ERROR_{code}"),
    };
    if kinds.is_empty() {
        return format!(
            "{name} ({}) is not a result that faults between contexts are known to give.\nSee NVIDIA's documentation of the call that returned it.\n",
            code.0
        );
    }
    let causes: Vec<_> = kinds.into_iter().map(|each| kind(each)).collect();
    format!(
        "{name} ({})\nThe call that reports it is often only the victim. Likely causes:\n\n{}\n{HOW_TO_SEE}\n",
        code.0,
        causes.join("\n")
    )
}

fn library_status(status: &str) -> String {
    let words = "This is a library's own status, and not the driver's. It often hides a driver call that failed inside the library: for lack of memory, because its context had been reset, destroyed or replaced, or after an earlier kernel's fault.";
    // cuBLAS says NOT_INITIALIZED when it has no room for its handle, and cuDNN says INTERNAL_ERROR.
    let upper = status.to_ascii_uppercase();
    let may_be_memory = ["ALLOC", "NOT_INITIALIZED", "INTERNAL_ERROR"].iter().any(|part| upper.contains(part));
    let likely = KINDS.iter().find(|kind| may_be_memory && kind.errors.first() == Some(&Code::OUT_OF_MEMORY));
    let likely = likely.map_or(String::new(), |found| format!("The likeliest cause:\n\n{}\n", kind(found)));
    format!("{}\n{}\n\n{likely}{HOW_TO_SEE}\n", text::shorten(status, 100), textwrap::fill(words, 100))
}

/// With nothing to explain, it lists the kinds.
pub fn explain(pasted: &str) -> Result<String> {
    if pasted.trim().is_empty() {
        return Ok(KINDS.iter().map(|each| kind(each)).collect::<Vec<_>>().join("\n"));
    }
    if let Some(found) = KINDS.iter().find(|kind| squash(kind.name) == squash(pasted)) {
        return Ok(kind(found));
    }
    if let Some((_, name)) = LOADER_PHRASES.iter().find(|(phrase, _)| squash(pasted).contains(&squash(phrase))) {
        let found = KINDS.iter().filter(|each| each.name == *name).map(|each| kind(each)).collect::<String>();
        return Ok(format!(
            "The likeliest cause:\n\n{found}\nTo see which copies are loaded, and why: ctxtop run --libraries -- YOUR COMMAND\n"
        ));
    }
    let near = text::nearest(pasted, KINDS.iter().map(|kind| kind.name).chain(Code::names()));
    match (pasted::error_in(pasted), near) {
        (Some(Pasted::Code(code)), _) => Ok(error(code)),
        (Some(Pasted::LibraryStatus(status)), _) => Ok(library_status(status)),
        (None, Some(near)) => {
            bail!("`{}` is no kind of fault and no CUDA error. Did you mean `{near}`?", text::clean(pasted))
        }
        (None, None) => bail!(
            "no kind of fault and no CUDA error was recognised in `{}`. `ctxtop explain` alone lists the kinds",
            text::clean(&text::shorten(pasted, 80))
        ),
    }
}
