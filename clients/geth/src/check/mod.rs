//! The check of a geth's files: its tasks, what they find, and the verdict.

pub mod diagnosis;
pub mod found;
pub mod geth_check;
pub mod hash_reader;
pub mod quick;
mod task_list;
pub mod tasks;
pub mod verdict;
pub mod walk;
