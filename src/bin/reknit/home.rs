//! `~` in a path that no shell has expanded, as in a config file or `--datadir=~/x`.

use std::any::TypeId;
use std::path::{Path, PathBuf};

use clap::Command;
use clap::builder::{PathBufValueParser, TypedValueParser};

pub fn expand(path: &Path) -> Result<PathBuf, String> {
    if let Ok(below) = path.strip_prefix("~") {
        let home = std::env::home_dir().ok_or("there is no home directory for ~ to name")?;
        return Ok(home.join(below));
    }
    let text = path.to_string_lossy();
    if text.starts_with('~') && text.contains('/') {
        return Err(format!("{path:?} names another user's home: write the full path"));
    }
    Ok(path.into())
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
