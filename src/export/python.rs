//! A program in Python, with ctypes alone.

use super::program::{
    Arg, Check, Expected, Function, MAIN, Needs, Process, Program, Statement, comment_lines, constant, shifted,
};

const SUPPORT: &str = include_str!("../../assets/export/support.py");

fn truth(truth: bool) -> String {
    if truth { "True" } else { "False" }.to_owned()
}

fn argument(arg: &Arg) -> String {
    match arg {
        Arg::Number(number) => number.to_string(),
        &Arg::Size(bytes) => {
            let (number, shift) = shifted(bytes);
            format!("ctypes.c_size_t({number}{shift})")
        }
        Arg::Null => "None".to_owned(),
        Arg::NoStream => "Handle(-1)".to_owned(),
        Arg::Variable(name) => name.clone(),
        Arg::Within(name, offset) => format!("Handle(({name}.value or 0) + {offset})"),
        Arg::Out(name) => format!("byref({name})"),
        Arg::Ptx(name, _) => (*name).to_owned(),
        Arg::Kernel(name) => format!("b\"{name}\""),
        Arg::Flag(flag) => truth(*flag),
        Arg::List(items) => format!("[{}]", arguments(items)),
    }
}

fn arguments(args: &[Arg]) -> String {
    args.iter().map(argument).collect::<Vec<_>>().join(", ")
}

fn check(thread: &str, Check { function, args, expected }: &Check) -> String {
    let call = match function {
        Function::Driver(name) => format!("{thread}.{name}({})", arguments(args)),
        Function::ThroughRuntime(name) => format!("as_runtime({thread}.{name}({}))", arguments(args)),
        Function::Support(name) => format!("{name}({thread}, {})", arguments(args)),
    };
    let expected = match *expected {
        Expected::Any => "ANY".to_owned(),
        Expected::Result(code) => constant(code),
        Expected::Number(number) => number.to_string(),
        Expected::Truth(value) => truth(value),
    };
    format!("check({call}, {expected})")
}

fn statements(all: &[Statement], indent: &str) -> String {
    let mut text = String::new();
    for statement in all {
        text += &match statement {
            Statement::Comment(words) => {
                comment_lines(words).iter().map(|line| format!("{indent}# {line}\n")).collect()
            }
            Statement::Check(thread, made) => format!("{indent}{}\n", check(thread, made)),
            Statement::Do(name) => format!("{indent}{name}()\n"),
            Statement::Fork(_, inner) => {
                format!("    if new_process():\n{}        finish()\n", statements(inner, "        "))
            }
        };
    }
    text
}

fn process(process: &Process) -> String {
    let mut text = "\nif new_process():\n".to_owned();
    for thread in &process.threads {
        text += &format!("    {thread} = Thread()\n");
    }
    for variable in &process.variables {
        text += &format!("    {variable} = Handle()\n");
    }
    text + &statements(&process.statements, "    ") + "    finish()\n"
}

pub fn write(program: &Program) -> String {
    let needs = Needs::of(program);
    // Python looks for an encoding in the first two lines' comments, so the title comes after them.
    let mut text = "#!/usr/bin/env python3\n".to_owned();
    text += "\"\"\"It needs only libcuda.so.1, and exits with 1 if a result differs. The steps are at the end.\"\"\"\n";
    text.extend(comment_lines(&program.title).iter().map(|line| format!("# {line}\n")));
    text += &format!("{}\n\n\n", needs.cut(SUPPORT, "# -- ").join("\n\n\n"));
    for (number, name) in &needs.results {
        text += &format!("{name} = {number}\n");
    }
    text += &format!("{MAIN} = Thread(is_main=True)\n");
    text.extend(program.processes.iter().map(process));
    text + "\nsys.exit(int(differences > 0))\n"
}
