//! `~` in a path that no shell has expanded, as in a config file or `--datadir=~/x`.

use std::any::TypeId;
use std::path::{Path, PathBuf};

use clap::Command;
use clap::builder::{PathBufValueParser, TypedValueParser};

pub fn expand(path: &Path) -> Result<PathBuf, String> {
    // `components` drops a slash at the end of $HOME, which would otherwise be doubled.
    let home = || Some(std::env::home_dir()?.components().collect::<PathBuf>());
    let expanded = shellexpand::path::tilde_with_context(path, home);
    if expanded.starts_with("~") {
        return Err("there is no home directory for ~ to name".into());
    }
    let text = expanded.to_string_lossy();
    if text.starts_with('~') && text.contains('/') {
        return Err(format!("{path:?} names another user's home: write the full path"));
    }
    Ok(expanded.into())
}

/// Makes every path among the arguments of `command` and its subcommands expand.
pub fn expand_in(command: Command) -> Command {
    let command = command.mut_args(|argument| {
        if argument.get_value_parser().type_id() != TypeId::of::<PathBuf>() {
            return argument;
        }
        let hint = argument.get_value_hint();
        argument
            .value_parser(PathBufValueParser::new().try_map(|path| expand(&path)))
            .value_hint(hint)
    });
    command.mut_subcommands(expand_in)
}
