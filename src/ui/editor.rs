//! Opening a line in the user's editor.

use anyhow::{Context, Result};
use std::path::Path;
use std::process::Command;

/// `setting` is the value of `VISUAL` or `EDITOR`. No shell reads the path.
fn command(setting: &str, file: &Path, line: u32) -> Result<Command> {
    let words = shlex::split(setting).unwrap_or_default();
    let (editor, options) = words.split_first().context("set EDITOR to your editor, such as `export EDITOR=vim`")?;
    let mut command = Command::new(editor);
    let mut place = file.as_os_str().to_owned();
    place.push(format!(":{line}"));
    command.args(options);
    match crate::text::file_name(editor) {
        "code" | "code-insiders" | "codium" | "cursor" => command.arg("--goto").arg(place),
        "hx" | "subl" | "zed" => command.arg(place),
        _ => command.arg(format!("+{line}")).arg(file),
    };
    Ok(command)
}

pub fn from_environment(file: &Path, line: u32) -> Result<Command> {
    let setting =
        ["VISUAL", "EDITOR"].into_iter().filter_map(|name| std::env::var(name).ok()).find(|value| !value.is_empty());
    command(&setting.unwrap_or_default(), file, line)
}

pub fn run(mut command: Command) -> Result<()> {
    // Our own input may be a pipe to the watched program.
    if let Ok(terminal) = std::fs::File::open("/dev/tty") {
        command.stdin(terminal);
    }
    let name = command.get_program().display().to_string();
    command.status().with_context(|| format!("cannot run the editor `{name}`. Check EDITOR"))?;
    Ok(())
}

#[test]
fn each_editor_gets_the_line_in_its_own_way() {
    let arguments = |setting| {
        let command = command(setting, Path::new("/a b/$(x).py"), 7).unwrap();
        command.get_args().map(|argument| argument.to_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(arguments("vim"), ["+7", "/a b/$(x).py"]);
    assert_eq!(arguments("/usr/bin/code --wait"), ["--wait", "--goto", "/a b/$(x).py:7"]);
    assert!(command("", Path::new("/a"), 1).is_err());
}
