//! Decides whether a process runs a CPython that can be read, and which build of it.
//!
//! The agent looks symbols up with `dlsym` and the reader outside finds them in the file. Both then use these rules.

use super::layout;
use super::reader::Objects;
use std::ffi::CStr;
use std::ops::Range;

/// Every CPython defines this function, so it marks the object that holds the interpreter.
pub const EVAL_LOOP: &CStr = c"_PyEval_EvalFrameDefault";
const RUNTIME: &CStr = c"_PyRuntime";
const CODE_TYPE: &CStr = c"PyCode_Type";
const STRING_TYPE: &CStr = c"PyUnicode_Type";
/// This variable holds the version as a number, from 3.11 on.
const VERSION_NUMBER: &CStr = c"Py_Version";
const NEW_IN_3_10: &CStr = c"PyModule_AddObjectRef";
const ONLY_IN_DEBUG_BUILDS: &CStr = c"_Py_NegativeRefcount";
const ONLY_IN_FREE_THREADED_BUILDS: &CStr = c"_Py_MergeZeroLocalRefcount";

/// Every symbol that this module asks for.
pub const SYMBOLS: [&CStr; 8] = [
    EVAL_LOOP,
    RUNTIME,
    CODE_TYPE,
    STRING_TYPE,
    VERSION_NUMBER,
    NEW_IN_3_10,
    ONLY_IN_DEBUG_BUILDS,
    ONLY_IN_FREE_THREADED_BUILDS,
];

/// Gives the addresses that a symbol covers, or None if the interpreter does not define it.
pub type Lookup<'a> = &'a dyn Fn(&CStr) -> Option<Range<usize>>;

/// A final release of Python 3. A pre-release has none, because its structures may still change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Release {
    pub minor: u32,
}

impl Release {
    /// Reads what `Py_GetVersion` returns, such as "3.12.4 (main, ...)".
    pub fn from_text(text: &str) -> Option<Release> {
        let version = text.split(' ').next()?;
        let (minor, patch) = version.strip_prefix("3.")?.split_once('.')?;
        // A pre-release has letters after its patch number. A plus sign only marks commits since the release.
        patch.trim_end_matches('+').parse::<u32>().ok()?;
        Some(Release { minor: minor.parse().ok()? })
    }

    /// Finds the release without calling the interpreter. `word_at` reads its memory.
    pub fn from_symbols(lookup: Lookup<'_>, word_at: impl FnOnce(usize) -> Option<usize>) -> Option<Release> {
        const FINAL: u8 = 0xf;
        let Some(variable) = lookup(VERSION_NUMBER) else {
            return lookup(NEW_IN_3_10).map(|_| Release { minor: 10 });
        };
        let [major, minor, _patch, level_and_serial] = (word_at(variable.start)? as u32).to_be_bytes();
        (major == 3 && level_and_serial >> 4 == FINAL).then_some(Release { minor: minor.into() })
    }
}

/// An interpreter whose structures are known.
pub struct Build {
    pub minor: u32,
    pub is_free_threaded: bool,
    pub objects: Objects,
    /// The address of the interpreter's global state.
    pub runtime: usize,
    pub eval_loop: Range<usize>,
}

impl Build {
    /// Returns None for a debug build, whose objects are laid out differently, and for a release that has no layout here.
    pub fn detect(release: Release, lookup: Lookup<'_>) -> Option<Build> {
        if lookup(ONLY_IN_DEBUG_BUILDS).is_some() {
            return None;
        }
        let is_free_threaded = lookup(ONLY_IN_FREE_THREADED_BUILDS).is_some();
        let objects = Objects {
            layout: layout::of(release.minor, is_free_threaded)?,
            code_type: lookup(CODE_TYPE)?.start,
            string_type: lookup(STRING_TYPE)?.start,
        };
        let runtime = lookup(RUNTIME)?.start;
        Some(Build { minor: release.minor, is_free_threaded, objects, runtime, eval_loop: lookup(EVAL_LOOP)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const COMMON: [&CStr; 4] = [EVAL_LOOP, RUNTIME, CODE_TYPE, STRING_TYPE];

    /// Looks symbols up in an interpreter that has the common ones and these.
    fn defining(extra: &[&CStr]) -> impl Fn(&CStr) -> Option<Range<usize>> {
        move |name| {
            assert!(SYMBOLS.contains(&name), "the reader outside would not find {name:?}");
            (COMMON.contains(&name) || extra.contains(&name)).then_some(8..16)
        }
    }

    #[test]
    fn the_text_and_the_number_of_a_version_agree() {
        for (text, number, minor) in [
            ("3.12.4 (main)", 0x030c_04f0, Some(12)),
            ("3.13.0+ (heads/3.13)", 0x030d_00f0, Some(13)),
            ("3.11.0rc1 (main)", 0x030b_00c1, None),
            ("3.15.0a2+ (heads/main)", 0x030f_00a2, None),
            ("4.0.0 (main)", 0x0400_00f0, None),
        ] {
            let expected = minor.map(|minor| Release { minor });
            assert_eq!(Release::from_text(text), expected, "{text}");
            assert_eq!(Release::from_symbols(&defining(&[VERSION_NUMBER]), |_| Some(number)), expected, "{text}");
        }
    }

    #[test]
    fn a_release_without_a_number_is_told_by_its_functions() {
        assert_eq!(Release::from_symbols(&defining(&[NEW_IN_3_10]), |_| None), Some(Release { minor: 10 }));
        assert_eq!(Release::from_symbols(&defining(&[]), |_| None), None);
    }

    #[test]
    fn only_builds_with_a_known_layout_are_read() {
        let detect = |minor, extra| Build::detect(Release { minor }, &defining(extra));
        assert!(!detect(13, &[]).unwrap().is_free_threaded);
        assert!(detect(13, &[ONLY_IN_FREE_THREADED_BUILDS]).unwrap().is_free_threaded);
        assert!(detect(13, &[ONLY_IN_DEBUG_BUILDS]).is_none());
        assert!(detect(9, &[]).is_none());
        assert!(detect(99, &[]).is_none());
    }
}
