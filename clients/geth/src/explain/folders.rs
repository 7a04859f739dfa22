//! Finds where a log says that the database and the freezer are.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::text::plain;

/// A path starts a value.
const START: &str = r#"(^|[ "=(])"#;
/// One step of a path. It has no character that geth or a collector would have escaped, and a
/// space before a slash starts another path.
const STEP: &str = r#"(/( *[^/ "=\\\x00-\x1f:,()]+)*)"#;

static DATABASE: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r#"{START}(?<path>{STEP}*?/(l2)?chaindata)($|[/ "\\:,)])"#)));
/// A freezer's folder as a table's error names it, and as geth names it at start.
static FREEZER: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [
        format!(r"{START}(?<path>{STEP}+?)/[a-z.]+(\.[0-9]+)?\.([cr]idx|[cr]dat|meta):"),
        format!(r"\(path: (?<path>{STEP}+?), name:"),
        format!(r#"(database|location)(=|\\*":)\\*"?(?<path>{STEP}+?)(\\*"|\\n| +[a-z]+=| *$)"#),
    ]
    .map(|text| pattern(&text))
});

/// The folders of the freezers in an ancient folder. Old databases have none.
const FREEZERS: [&str; 3] = ["/chain", "/state", "/trienode"];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("it is a valid pattern")
}

/// The latest that a log has named.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Folders {
    pub database: Option<String>,
    pub ancient: Option<String>,
}

impl Folders {
    /// `is_engines` says that the record is the storage engine's, whose `database` is no freezer.
    pub fn learn(&mut self, record: &str, is_engines: bool) {
        // A terminal wraps anywhere, and an editor in place of a space.
        let lines: Vec<&str> = record.lines().collect();
        let readings = [plain(&lines.concat()), plain(&lines.join(" "))];
        let find = |pattern: &Regex| -> Option<String> {
            readings.iter().find_map(|text| Some(pattern.captures(text)?["path"].to_owned()))
        };
        let database = find(&DATABASE);
        let freezer = if is_engines { None } else { FREEZER.iter().find_map(find) };
        match freezer.filter(|path| !path.ends_with("chaindata")) {
            Some(freezer) => {
                let parent = FREEZERS.iter().find_map(|name| freezer.strip_suffix(name));
                self.ancient = Some(parent.unwrap_or(&freezer).to_owned());
                // A moved ancient folder may lie in another `chaindata`.
                self.database = self.database.take().or(database);
            }
            None if database.is_some() && database != self.database => {
                // The ancient folder that was named so far belongs to the other database.
                if self.database.is_some() {
                    self.ancient = None;
                }
                self.database = database;
            }
            None => {}
        }
    }

    /// The ancient folder, if it is not where geth keeps it by default.
    pub fn moved_ancient(&self) -> Option<&str> {
        let ancient = self.ancient.as_deref()?;
        let below = self.database.as_deref().and_then(|database| ancient.strip_prefix(database));
        if below == Some("/ancient") { None } else { Some(ancient) }
    }
}
