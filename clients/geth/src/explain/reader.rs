//! Reads a log for the driver, and gives the verdict of `reknit explain`.

use reknit_driver::{Details, LogReader, LogVerdict};
use serde_json::json;

use super::explanation::Explanation;
use super::records::Splitter;
use super::{advice, command, words};

#[derive(Default)]
pub struct GethLogReader {
    splitter: Splitter,
    explanation: Explanation,
}

impl LogReader for GethLogReader {
    fn read_line(&mut self, line: &str) {
        self.splitter.push(line, |record| self.explanation.absorb(record));
    }

    fn finish(self: Box<Self>) -> LogVerdict {
        let Self { splitter, mut explanation } = *self;
        explanation.absorb(&splitter.into_last());
        let advice = advice::on(explanation.cause());
        let details = Details::new(json!({
            "kind": explanation.damage(),
            "cause": explanation.cause(),
            "meaning": advice.meaning,
            "restart": advice.restart,
            "command": command::line(advice.step, &explanation),
            "database": explanation.database(),
            "ancient": explanation.moved_ancient(),
            "symptoms": explanation.symptoms(),
        }));
        let text = words::describe(&explanation);
        LogVerdict { recognition: explanation.recognition(), text, details }
    }
}
