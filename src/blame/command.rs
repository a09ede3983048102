//! What a command line says about the program that runs. Arguments can be secrets, so nothing is taken from it but
//! the name of the executable, or of the script or module that Python runs.

use crate::event::Name;
use crate::text::file_name;

/// Python's short options that take a value, either in the same word or in the next.
const OPTIONS_WITH_VALUE: [char; 4] = ['c', 'm', 'W', 'X'];

/// The code that a command line runs.
#[derive(Debug, PartialEq)]
pub enum Entry<'a> {
    /// The executable itself, which is no Python interpreter.
    Executable,
    Script(&'a str),
    Module(&'a str),
    /// Python code that was given with `-c`.
    Code(&'a str),
    /// Python reads its standard input, or its command line is not one that we understand.
    Unknown,
}

/// Whether a file is called what a Python interpreter is, such as `python` or `python3.13t`.
pub fn is_python(path: &str) -> bool {
    let Some(version) = file_name(path).strip_prefix("python") else { return false };
    let build = version.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    ["", "t", "d", "m", "td", "-dbg"].contains(&build)
}

fn is_module_name(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "._-".contains(c))
}

/// Follows the interpreter's own options up to the first word that says what to run.
fn python_entry(arguments: &[String]) -> Entry<'_> {
    let mut rest = arguments.iter().map(String::as_str);
    while let Some(word) = rest.next() {
        if word == "--check-hash-based-pycs" {
            rest.next();
            continue;
        }
        if word == "--" {
            return match rest.next() {
                None | Some("-") => Entry::Unknown,
                Some(script) => Entry::Script(script),
            };
        }
        let Some(options) = word.strip_prefix('-') else { return Entry::Script(word) };
        if options.is_empty() || options.starts_with('-') {
            return Entry::Unknown;
        }
        let Some(at) = options.find(OPTIONS_WITH_VALUE) else { continue };
        let (option, attached) = options[at..].split_at(1);
        let value = if attached.is_empty() { rest.next().unwrap_or_default() } else { attached };
        match option {
            "c" => return Entry::Code(value),
            "m" if is_module_name(value) => return Entry::Module(value),
            "m" => return Entry::Unknown,
            _ => {}
        }
    }
    Entry::Unknown
}

/// A command line, with the file that the kernel really runs.
pub struct Command<'a> {
    pub words: &'a [String],
    /// Empty if it could not be read.
    pub executable: &'a str,
}

impl Command<'_> {
    pub fn entry(&self) -> Entry<'_> {
        match self.words.split_first() {
            Some((first, arguments)) if is_python(first) => python_entry(arguments),
            _ => Entry::Executable,
        }
    }

    /// A program can write any title over its first word. That word is used only if it is the start of the
    /// executable's name, as `python3` is of `python3.12`, or if `leads_to_executable` says that it is a link to it.
    fn executable_name(&self, leads_to_executable: impl Fn(&str) -> bool) -> Option<Name> {
        let real = file_name(self.executable);
        let first = self.words.first().map_or("", String::as_str);
        let given = file_name(first);
        if !given.is_empty() && (real.starts_with(given) || leads_to_executable(first)) {
            return Some(given.into());
        }
        if real.is_empty() { None } else { Some(real.into()) }
    }

    /// None where the command names nothing, as for a spawned worker, which is then named after its parent.
    pub fn name(&self, leads_to_executable: impl Fn(&str) -> bool) -> Option<Name> {
        match self.entry() {
            Entry::Executable => self.executable_name(leads_to_executable),
            Entry::Module("ipykernel_launcher" | "ipykernel") => Some("notebook".into()),
            Entry::Module(module) => Some(module.into()),
            Entry::Script(script) => Some(file_name(script.trim_end_matches('/')).into()),
            Entry::Code(_) | Entry::Unknown => None,
        }
    }

    /// Whether the user's own code is on the command line. Python starts its workers with code there too.
    pub fn is_typed(&self) -> bool {
        matches!(self.entry(), Entry::Code(code) if !code.contains("from multiprocessing."))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn words(line: &str) -> Vec<String> {
        shlex::split(line).unwrap()
    }

    fn name(line: &str, executable: &str) -> Option<String> {
        Command { words: &words(line), executable }.name(|_| false).as_deref().map(str::to_owned)
    }

    #[test]
    fn a_python_program_is_named_after_what_it_runs() {
        for (line, wanted) in [
            ("/usr/bin/python3 -u -W ignore src/train.py --lr 1", Some("train.py")),
            ("python -m serve", Some("serve")),
            ("python -umserve --token SECRET", Some("serve")),
            ("python -uX importtime -- a.py", Some("a.py")),
            ("python -Wignore::ImportWarning a.py", Some("a.py")),
            ("python --check-hash-based-pycs never a.py", Some("a.py")),
            ("python -uc 'key = SECRET'", None),
            ("python - SECRET", None),
        ] {
            assert_eq!(name(line, "/usr/bin/python3.12").as_deref(), wanted, "{line}");
        }
    }

    #[test]
    fn a_title_and_the_arguments_of_a_program_that_is_no_interpreter_name_nothing() {
        assert_eq!(name("'worker token=SECRET'", "/opt/server").as_deref(), Some("server"));
        assert_eq!(name("'python: SECRET'", "/usr/bin/python3.12").as_deref(), Some("python3.12"));
        assert_eq!(name("python-helper SECRET", "/opt/python-helper").as_deref(), Some("python-helper"));
        assert_eq!(name("./bin/solver input.txt", "/app/bin/solver-1.2").as_deref(), Some("solver"));
    }

    #[test]
    fn only_code_that_the_user_gave_with_c_is_typed() {
        let is_typed = |line| Command { words: &words(line), executable: "" }.is_typed();
        assert!(is_typed("python -uc 'import torch'"));
        assert!(!is_typed("python train.py -c config"));
        assert!(!is_typed("python -c 'from multiprocessing.spawn import spawn_main'"));
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn no_argument_becomes_a_name(
            options in "(-[uBIO]{1,2} |-[uB]?[WX] ?SECRET ){0,3}",
            entry in "-[uB]?m ?serve|-[uB]?c ?SECRET|-|(-- )?a\\.py",
            arguments in "( -[cm]| -[cm]?SECRET| SECRET| --){0,4}",
        ) {
            let found = name(&format!("python {options}{entry}{arguments}"), "/usr/bin/python3");
            prop_assert!(matches!(found.as_deref(), None | Some("serve" | "a.py")), "{found:?}");
        }
    }
}
