//! Finds the CUDA error in text that a user has pasted: a name, a message, or a whole traceback.

use crate::event::Code;

/// Each code with the runtime's name for it, and the message that `cuGetErrorString` or `cudaGetErrorString`
/// gives in CUDA 13.2.
const MESSAGES: &str = include_str!("messages.txt");

/// Frameworks' own words for a code, and parts of messages that people quote.
#[rustfmt::skip]
const PHRASES: [(u32, &str); 16] = [
    (2, "OOM when allocating"), (2, "RESOURCE_EXHAUSTED"), (2, "ResourceExhaustedError"), (2, "Maximum pool size exceeded"),
    (2, "failed to allocate"), (2, "OutOfMemoryError"), (3, "re-initialize CUDA in forked subprocess"), (201, "no current CUDA context"),
    (201, "no currently active context"), (700, "illegal memory access"), (702, "launch timed out"),
    (708, "cannot set while device is active"), (710, "device-side assert"), (719, "launch failure"),
    (900, "when stream is capturing"), (901, "previous error during capture"),
];
/// These libraries have statuses of their own, whose names look like the driver's.
const LIBRARIES: [&str; 7] = ["CUBLAS_", "CUDNN_", "CUFFT_", "CURAND_", "CUSOLVER_", "CUSPARSE_", "NVML_"];
/// A number is a code only after one of these. Others are lines, sizes and pids.
const BEFORE_NUMBERS: [&str; 10] =
    ["error", "err", "code", "status", "result", "returned", "with", "failed", "curesult", "cuda"];

#[derive(Debug, PartialEq)]
pub enum Pasted<'a> {
    Code(Code),
    LibraryStatus(&'a str),
}

fn messages() -> impl Iterator<Item = (Code, &'static str, &'static str)> {
    MESSAGES.lines().filter_map(|line| {
        let [code, runtime_name, message] = line.split('\t').collect::<Vec<_>>()[..] else { return None };
        Some((Code(code.parse().ok()?), runtime_name, message))
    })
}

/// For a code that only the runtime has.
pub fn runtime_name(code: Code) -> Option<&'static str> {
    Some(messages().find(|(listed, ..)| *listed == code)?.1)
}

/// Returns the text's words in lower case, each between spaces, so that a search for others finds only whole ones.
fn spaced(text: &str) -> String {
    let mut words = " ".to_owned();
    for word in text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()) {
        words += &word.to_ascii_lowercase();
        words.push(' ');
    }
    words
}

/// A traceback quotes source code, which may name any error.
fn without_source(pasted: &str) -> String {
    let mut kept = String::new();
    let mut after_frame = false;
    for line in pasted.lines() {
        let is_frame = line.trim_start().starts_with("File \"") && pasted.trim().contains('\n');
        after_frame = is_frame || after_frame && line.starts_with("    ");
        if !after_frame {
            kept += line;
            kept.push('\n');
        }
    }
    kept
}

fn by_name(word: &str) -> Option<Pasted<'_>> {
    let upper = word.to_ascii_uppercase();
    let is_status = upper.contains("_STATUS_") || upper.contains("_ERROR") || upper.contains("_FAILED");
    if is_status && LIBRARIES.iter().any(|library| upper.starts_with(library)) {
        return Some(Pasted::LibraryStatus(word));
    }
    if upper.starts_with("CUDA_ERROR_") {
        return Code::parse(word).map(Pasted::Code);
    }
    Some(Pasted::Code(messages().find(|(_, name, _)| name.eq_ignore_ascii_case(word))?.0))
}

/// Picks the match that comes first in the text, since later errors follow from it. Of two that start together, it
/// picks the longer.
fn first_of<'a>(words: &str, candidates: impl Iterator<Item = (Code, &'a str)>) -> Option<Code> {
    let mut found = Vec::new();
    for (code, phrase) in candidates {
        if let Some(at) = words.find(&spaced(phrase)) {
            found.push((at, std::cmp::Reverse(phrase.len()), code.0));
        }
    }
    Some(Code(found.into_iter().min()?.2))
}

fn by_number(words: &str) -> Option<Code> {
    let mut previous = None;
    for word in words.split_whitespace() {
        if let Ok(code @ 1..) = word.parse()
            && runtime_name(Code(code)).is_some()
            && previous.is_none_or(|previous| BEFORE_NUMBERS.contains(&previous))
        {
            return Some(Code(code));
        }
        previous = Some(word);
    }
    None
}

/// A name is surer than a message, and a message than a number.
pub fn error_in(pasted: &str) -> Option<Pasted<'_>> {
    if let Some(code) = Code::parse(pasted.trim())
        && code.name().is_some()
    {
        return Some(Pasted::Code(code));
    }
    let text = without_source(pasted);
    for word in pasted.split(|c: char| !c.is_ascii_alphanumeric() && c != '_') {
        if let Some(found) = by_name(word)
            && text.contains(word)
        {
            return Some(found);
        }
    }
    let words = spaced(&text);
    let phrases = PHRASES.into_iter().map(|(code, phrase)| (Code(code), phrase));
    let long_names =
        Code::names().filter(|name| name.contains('_')).filter_map(|name| Some((Code::parse(name)?, name)));
    let by_message = first_of(&words, messages().map(|(code, _, message)| (code, message)).chain(phrases));
    by_message.or(first_of(&words, long_names)).or(by_number(&words)).map(Pasted::Code)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TRACEBACK: &str = "Traceback (most recent call last):\n  File \"train.py\", line 700, in <module>\n    check(code != cudaErrorNotReady, \"out of memory\")\n";
    const FOOTER: &str = "\nCUDA kernel errors might be asynchronously reported at some other API call, so the stacktrace below might be incorrect.\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1\nCompile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.\n";

    #[test]
    fn every_code_is_known_by_its_message_and_names_inside_a_whole_error() {
        for (code, runtime_name, message) in messages() {
            // Two codes share one message.
            let by_message = if code == Code(300) { Code(200) } else { code };
            let mut forms = vec![(message.to_owned(), by_message)];
            forms.extend(code.name().map(|name| (format!("CUDA_ERROR_{name}: {message}"), code)));
            if runtime_name != "-" {
                forms.push((format!("{runtime_name}: {message}"), code));
            }
            for (form, wanted) in forms {
                for pasted in [form.clone(), format!("{TRACEBACK}RuntimeError: CUDA error: {form}{FOOTER}")] {
                    assert_eq!(error_in(&pasted), Some(Pasted::Code(wanted)), "{pasted}");
                }
            }
        }
        assert!(Code::names().all(|name| name == "SUCCESS" || runtime_name(Code::parse(name).unwrap()).is_some()));
    }

    #[test]
    fn errors_are_recognised_as_frameworks_print_them() {
        let cases = [
            ("201", 201),
            ("invalid context", 201),
            ("\"driver shutting down\"", 4),
            ("kernel.cu:400 failed with error 700", 700),
            ("pycuda._driver.LogicError: cuMemAlloc failed: invalid device context", 201),
            ("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 700 MiB. GPU 1 has a total capacity", 2),
            ("XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 700 bytes.", 2),
            ("ResourceExhaustedError: OOM when allocating tensor with shape[400,201]", 2),
            (
                "MemoryError: std::bad_alloc: out_of_memory: RMM failure at pool_memory_resource.hpp:201: Maximum pool size exceeded",
                2,
            ),
            ("cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 400 bytes", 2),
            (
                "numba.cuda.cudadrv.driver.CudaAPIError: [709] Call to cuMemFree results in CUDA_ERROR_CONTEXT_IS_DESTROYED",
                709,
            ),
            (
                "XlaRuntimeError: INVALID_ARGUMENT: Failed to launch CUDA kernel: CUDA_ERROR_INVALID_HANDLE: invalid resource handle",
                400,
            ),
            ("RuntimeError: Cannot re-initialize CUDA in forked subprocess. To use CUDA with multiprocessing", 3),
            (
                "CUDA error: operation not permitted when stream is capturing\nDuring handling of the above exception:\nCUDA error: operation failed due to a previous error during capture",
                900,
            ),
        ];
        for (pasted, code) in cases {
            assert_eq!(error_in(pasted), Some(Pasted::Code(Code(code))), "{pasted}");
        }
        let cublas = format!(
            "RuntimeError: CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`{FOOTER}"
        );
        assert_eq!(error_in(&cublas), Some(Pasted::LibraryStatus("CUBLAS_STATUS_NOT_INITIALIZED")));
        assert_eq!(error_in(&format!("{TRACEBACK}KeyError: 'weights'{FOOTER}")), None);
    }
}
