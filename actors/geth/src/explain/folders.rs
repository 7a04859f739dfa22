//! Finds where a log says that the database and the freezer are.

use std::sync::LazyLock;

use regex_lite::Regex;

/// A path starts a value, and has no character that geth or a collector would have escaped.
/// A space before a slash starts another path.
const PATH: &str = r#"(^|[ "=(])(?<path>(/( *[^/ "=\\\x00-\x1f:,()]+)*)*?"#;
const END: &str = r#"($|[ "\\:,)])"#;

static DATABASE: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!("{PATH}/(l2)?chaindata)(/|{END})")));
/// A freezer's folder as a table's error names it, and as geth names it at start.
static FREEZER: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [
        format!(r"{PATH})/[a-z.]+(\.[0-9]+)?\.([cr]idx|[cr]dat|meta):"),
        format!(r"\(path:{PATH}), name:"),
        format!(r#"(database|location)\\*"?:?\\*{PATH})($|\\*"| +[a-z]+=| *$)"#),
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
    pub fn learn(&mut self, record: &str) {
        // A terminal wraps anywhere, and an editor in place of a space.
        let lines: Vec<&str> = record.lines().collect();
        let readings = [lines.concat(), lines.join(" ")];
        let find = |pattern: &Regex| -> Option<String> {
            readings.iter().find_map(|text| Some(pattern.captures(text)?["path"].to_owned()))
        };
        let database = find(&DATABASE);
        let freezer = FREEZER.iter().find_map(find).filter(|path| !path.ends_with("chaindata"));
        match freezer.filter(|path| !path.is_empty()) {
            Some(freezer) => {
                let parent = FREEZERS.iter().find_map(|name| freezer.strip_suffix(name));
                self.ancient = Some(parent.unwrap_or(&freezer).to_owned());
                // A moved ancient folder may lie in another `chaindata`.
                self.database = self.database.take().or(database);
            }
            None if database.is_some() && database != self.database => {
                self.ancient = self.ancient.take().filter(|_| self.database.is_none());
                self.database = database;
            }
            None => {}
        }
    }

    /// The ancient folder, if it is not where geth keeps it by default.
    pub fn moved_ancient(&self) -> Option<&str> {
        let ancient = self.ancient.as_deref()?;
        let below = self.database.as_deref().and_then(|database| ancient.strip_prefix(database));
        (below != Some("/ancient")).then_some(ancient)
    }
}
