mod runs;
mod survey;
