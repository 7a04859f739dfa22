//! Parses the TOML file as people write it.

use std::ops::Range;

use anyhow::{Result, anyhow};
use reknit::supervise::text::printable;
use serde::Serialize;
use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};
use toml::{Table, Value};

/// Templates quote every value, so a quoted number or boolean is read as the bare one.
pub fn parse<T: Default + Serialize + DeserializeOwned>(text: &str) -> Result<T> {
    let written = DeTable::parse(text).map_err(|error| describe(&error, text))?;
    let mut edits: Vec<(Range<usize>, String)> = Vec::new();
    find_quoted(written.get_ref(), &Table::try_from(T::default())?, &mut edits);
    edits.sort_by_key(|(span, _)| span.start);
    let mut text = text.to_owned();
    for (span, bare) in edits.into_iter().rev() {
        text.replace_range(span, &bare);
    }
    toml::from_str(&text).map_err(|error| describe(&error, &text))
}

fn find_quoted(written: &DeTable<'_>, defaults: &Table, edits: &mut Vec<(Range<usize>, String)>) {
    for (key, value) in written {
        match (value.get_ref(), defaults.get(&**key.get_ref())) {
            (DeValue::Table(written), Some(Value::Table(defaults))) => {
                find_quoted(written, defaults, edits);
            }
            (
                DeValue::String(text),
                Some(Value::Integer(_) | Value::Float(_) | Value::Boolean(_)),
            ) => {
                let bare = text.trim().to_ascii_lowercase();
                if let Ok(Value::Integer(_) | Value::Float(_) | Value::Boolean(_)) = bare.parse() {
                    edits.push((value.span(), bare));
                }
            }
            _ => {}
        }
    }
}

/// toml's own text quotes the whole line, whose value may be a secret. This names only its key.
fn describe(error: &toml::de::Error, text: &str) -> anyhow::Error {
    let cause = printable(error.message().chars());
    let Some(before) = error.span().and_then(|span| text.get(..span.start)) else {
        return anyhow!("{cause}");
    };
    let number = before.matches('\n').count() + 1;
    let line = before.rsplit('\n').next().unwrap_or_default();
    match line.split_once('=') {
        Some((key, _)) => anyhow!("line {number}, at {:?}: {cause}", key.trim()),
        None => anyhow!("line {number}: {cause}"),
    }
}
