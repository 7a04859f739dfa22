mod chain;
mod runs;
mod survey;
