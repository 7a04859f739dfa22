mod chain;
mod inspection;
mod journal;
mod runs;
