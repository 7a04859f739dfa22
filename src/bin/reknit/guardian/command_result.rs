//! What a guardian command gives back.

use serde_json::Value;

/// A command's result, which is added to before it is printed.
pub struct CommandResult {
    pub text: String,
    pub json: Value,
    pub complete: bool,
}

impl CommandResult {
    pub fn new(text: String, json: Value) -> Self {
        Self { text, json, complete: true }
    }
}
