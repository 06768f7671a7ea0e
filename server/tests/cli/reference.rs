//! `docs/cli.md` follows from the command line's definition, and `docs/codes.md` from [`Code`].
//! `UPDATE_GENERATED=1` rewrites them.

use std::path::{Path, PathBuf};
use std::{env, fs};

use clap::{Arg, Command, CommandFactory};
use holdfast::cli::Cli;
use holdfast_core::engine::Code;
use strum::{EnumMessage, IntoEnumIterator};

/// What stands above this line in a page is kept by hand.
const MARKER: &str = "<!-- The rest is generated: UPDATE_GENERATED=1 cargo test -p holdfast --test cli -->\n";

#[test]
fn the_command_reference_is_current() {
    let mut cli = Cli::command().disable_help_subcommand(true);
    cli.build();
    let commands = cli.get_subcommands_mut().filter(|command| !command.is_hide_set());
    assert_generated("cli.md", &commands.map(section).collect::<String>());
}

#[test]
fn the_list_of_codes_is_current() {
    let row = |code: Code| {
        let (meaning, remedy) = (code.get_documentation().unwrap(), code.get_message().unwrap());
        format!("| `{code}` | {} | {} |\n", cell(meaning), cell(remedy))
    };
    let rows: String = Code::iter().map(row).collect();
    assert_generated("codes.md", &format!("\n| Code | Meaning | Remedy |\n|---|---|---|\n{rows}"));
}

fn section(command: &mut Command) -> String {
    let usage = command.render_usage().to_string().replace("Usage: ", "");
    let about = command.get_long_about().or(command.get_about()).unwrap().to_string();
    let (summary, details) = about.split_once("\n\n").map_or((&*about, None), |(a, b)| (a, Some(b)));
    let mut text = format!("\n## {}\n\n```\n{usage}\n```\n\n{summary}.", command.get_name());
    text.extend(details.map(|details| format!(" {details}")));
    text += "\n\n| Argument | Meaning |\n|---|---|\n";
    text.extend(command.get_arguments().filter(|arg| !arg.is_hide_set() && arg.get_id() != "help").map(row));
    if let Some(examples) = command.get_after_help() {
        let lines: Vec<_> = examples.to_string().lines().skip(1).map(|line| line.trim().to_owned()).collect();
        text += &format!("\n```sh\n{}\n```\n", lines.join("\n"));
    }
    text
}

fn row(arg: &Arg) -> String {
    let short = arg.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
    let mut help = arg.get_help().unwrap().to_string();
    if arg.get_action().takes_values() {
        let values: Vec<_> =
            arg.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
        help.extend((!values.is_empty()).then(|| format!(" [one of: {}]", values.join(", "))));
        help.extend(arg.get_default_values().first().map(|value| format!(" [default: {}]", value.display())));
    }
    help.extend(arg.get_env().map(|name| format!(" [env: {}]", name.display())));
    format!("| `{short}{arg}` | {} |\n", cell(&help))
}

fn cell(text: &str) -> String {
    text.trim().replace('|', "\\|").replace('\n', " ")
}

fn locate(page: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs").join(page)
}

fn assert_generated(page: &str, generated: &str) {
    let found = fs::read_to_string(locate(page)).unwrap();
    let expected = format!("{}{MARKER}{generated}", found.split_once(MARKER).unwrap().0);
    if env::var_os("UPDATE_GENERATED").is_some() {
        return fs::write(locate(page), expected).unwrap();
    }
    let diff = similar::TextDiff::from_lines(&found, &expected).unified_diff().to_string();
    assert!(diff.is_empty(), "docs/{page} is out of date; run this test with UPDATE_GENERATED=1\n{diff}");
}
