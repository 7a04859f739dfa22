mod chain;
mod inspection;
mod runs;
