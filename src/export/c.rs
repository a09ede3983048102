//! A program in C.

use super::program::{
    Arg, Check, Expected, Function, MAIN, Needs, Process, Program, Statement, comment_lines, constant, shifted,
};
use std::collections::{BTreeMap, BTreeSet};

const SUPPORT: &str = include_str!("../../assets/export/support.c");
/// What the support file's sections call: a section, a function and its parameters.
const SUPPORT_CALLS: [(&str, &str, &str); 7] = [
    ("time_launches", "cuStreamSynchronize", "Handle"),
    ("current_is", "cuCtxGetCurrent", "Handle *"),
    ("stack_is", "cuCtxPopCurrent_v2", "Handle *"),
    ("stack_is", "cuCtxPushCurrent_v2", "Handle"),
    ("is_active", "cuDevicePrimaryCtxGetState", "int, int *, int *"),
    ("capture_status", "cuStreamIsCapturing", "Handle, int *"),
    ("release_all", "cuDevicePrimaryCtxRelease_v2", "int"),
];

fn argument(arg: &Arg) -> String {
    match arg {
        Arg::Number(number) => number.to_string(),
        &Arg::Size(bytes) => match shifted(bytes) {
            (number, shift) if bytes >> 31 == 0 => format!("{number}{shift}"),
            (number, shift) => format!("{number}ull{shift}"),
        },
        Arg::Null => "NULL".to_owned(),
        Arg::NoStream => "(Handle)-1".to_owned(),
        Arg::Variable(name) => name.clone(),
        Arg::Within(name, offset) => format!("(Handle)((char *){name} + {offset})"),
        Arg::Out(name) => format!("&{name}"),
        Arg::Ptx(name, _) => (*name).to_owned(),
        Arg::Kernel(name) => format!("\"{name}\""),
        Arg::Flag(flag) => u8::from(*flag).to_string(),
        Arg::List(items) => format!("(Handle[]){{{}}}", arguments(&[&items[..], &[Arg::Null]].concat())),
    }
}

fn arguments(args: &[Arg]) -> String {
    args.iter().map(argument).collect::<Vec<_>>().join(", ")
}

fn parameters(args: &[Arg]) -> String {
    let sort = |arg: &Arg| match arg {
        Arg::Size(_) => "size_t",
        Arg::Null | Arg::NoStream | Arg::Variable(_) | Arg::Within(..) => "Handle",
        Arg::Out(_) => "Handle *",
        Arg::Ptx(..) | Arg::Kernel(_) => "const char *",
        _ => "int",
    };
    if args.is_empty() { "void".to_owned() } else { args.iter().map(sort).collect::<Vec<_>>().join(", ") }
}

fn check(Check { function, args, expected }: &Check) -> String {
    let call = match function {
        Function::Driver(name) | Function::Support(name) => format!("{name}({})", arguments(args)),
        Function::ThroughRuntime(name) => format!("as_runtime({name}({}))", arguments(args)),
    };
    let expected = match *expected {
        Expected::Any => "ANY".to_owned(),
        Expected::Result(code) => constant(code),
        Expected::Number(number) => number.to_string(),
        Expected::Truth(truth) => u8::from(truth).to_string(),
    };
    format!("CHECK({call}, {expected});")
}

fn statements(all: &[Statement], indent: &str, has_threads: bool) -> String {
    let on = |thread: &str| if has_threads { format!("{indent}ON({thread}) ") } else { indent.to_owned() };
    let mut text = String::new();
    for statement in all {
        text += &match statement {
            Statement::Comment(words) => {
                comment_lines(words).iter().map(|line| format!("{indent}// {line}\n")).collect()
            }
            Statement::Check(thread, made) => format!("{}{}\n", on(thread), check(made)),
            Statement::Do(name) => format!("{}{name}();\n", on(MAIN)),
            Statement::Fork(thread, inner) => {
                let inner = statements(inner, "    ", false);
                format!("{}if (new_process()) {{\n{inner}    finish();\n  }}\n", on(thread))
            }
        };
    }
    text
}

fn filled(text: &str) -> String {
    textwrap::fill(text, textwrap::Options::new(116).subsequent_indent("  ").break_words(false)) + "\n"
}

/// Returns the C function for a process, and the statement in `main` that runs it.
fn process(number: usize, process: &Process) -> (String, String) {
    let mut body = String::new();
    let mut run = format!("process_{number}()");
    if !process.threads.is_empty() {
        body += &filled(&format!("  enum {{ {MAIN}, {} }};", process.threads.join(", ")));
        run = format!("on_threads({}, process_{number})", process.threads.len() + 1);
    }
    body += &statements(&process.statements, "  ", !process.threads.is_empty());
    (format!("\nstatic void process_{number}(void) {{\n{body}}}\n"), format!("  if (new_process()) {run}, finish();\n"))
}

pub fn write(program: &Program) -> String {
    let mut needs = Needs::of(program);
    if program.processes.iter().any(|process| !process.threads.is_empty()) {
        needs.sections.insert("threads");
    }
    let mut functions: BTreeMap<&str, String> =
        needs.functions.iter().map(|(name, args)| (*name, parameters(args))).collect();
    for (_, name, parameters) in SUPPORT_CALLS.iter().filter(|(section, ..)| needs.sections.contains(section)) {
        functions.insert(name, (*parameters).to_owned());
    }
    let mut text: String = comment_lines(&program.title).iter().map(|line| format!("// {line}\n")).collect();
    text += "// Build: cc this.c -pthread -ldl. It needs only libcuda.so.1, and exits with 1 if a result differs.\n";
    text += "// The steps are at the end.\n";
    let sections = needs.cut(SUPPORT, "// -- ");
    text += &format!("{}\n\n", sections[0]);
    for (name, parameters) in &functions {
        text += &format!("static int (*{name})({parameters});\n");
    }
    for (number, name) in &needs.results {
        text += &format!("#define {name} {}\n", *number as i32);
    }
    for section in &sections[1..] {
        text += &format!("\n{section}\n");
    }
    let variables: BTreeSet<&str> = program.processes.iter().flat_map(|it| &it.variables).map(String::as_str).collect();
    if !variables.is_empty() {
        text += "\n";
        text += &filled(&format!("static Handle {};", Vec::from_iter(variables).join(", ")));
    }
    let (bodies, runs): (String, String) =
        (1..).zip(&program.processes).map(|(number, it)| process(number, it)).unzip();
    let loads: String = functions.keys().map(|name| format!("  LOAD({name});\n")).collect();
    format!("{text}{bodies}\nint main(void) {{\n{loads}{runs}  return differences > 0;\n}}\n")
}
