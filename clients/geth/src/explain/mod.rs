//! Reads a line or a whole log of geth's, and says what it shows and what to run next.

pub mod advice;
pub mod cause;
pub mod command;
pub mod explanation;
pub mod folders;
pub mod phrases;
pub mod reader;
pub mod records;
pub mod signs;
#[cfg(test)]
mod tests;
pub mod text;
pub mod words;
