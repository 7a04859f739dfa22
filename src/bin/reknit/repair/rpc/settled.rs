//! `repair --error` with a line that names nothing to look up, and so needs no running geth.

use anyhow::Result;
use reknit::geth::{self, Damage, GethErrorLine, Outcome, Setup};
use serde_json::json;
use url::Url;

use crate::app::{App, Output};
use crate::explain::words;

const NOT_CHECKED: [&str; 7] =
    ["rest_of_trie", "flat", "files", "journal", "blocks", "history", "indexes"];

pub async fn run(app: &App, url: &Url, line: &GethErrorLine, outcome: Outcome) -> Result<Output> {
    // Scripts read the scheme and the root, so a geth that does run is asked for them.
    let mut setup = Setup::new(url.clone());
    setup.complaint = Some(line.clone());
    let report = geth::repair(&app.scope, &app.datadir()?, setup).await.ok();
    let (scheme, root) = report.map(|report| (report.scheme, report.root)).unzip();
    let kind = line.explanation().damage();
    let json = json!({
        "complete": false, "outcome": outcome, "kind": kind, "scheme": scheme, "root": root,
        "resumed": false, "nodes_read": 0, "seconds": 0.0, "patched": 0, "rebuilt": 0,
        "unrepaired": 0, "faults": [], "peer_trouble": [], "patch": null,
        "peer_fit": null, "head_is_newer": false,
        "not_checked": NOT_CHECKED,
    });
    let explained = words::describe(line.explanation());
    let text = format!("That line names nothing that a patch could mend.\n{explained}");
    Ok(Output::new(&json, text)?.done_if(kind == Damage::None))
}
