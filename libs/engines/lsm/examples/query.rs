//! Answers questions about a database, one to a line of standard input.
//!
//!     printf 'cursor 41 42\nnext 10\n' | cargo run -p reknit-lsm --example query CHAINDATA
//!
//! Keys and values are in hex, and `-` is the empty string. An empty line ends each answer.
//!
//! | Question         | Answer                                                   |
//! |------------------|----------------------------------------------------------|
//! | `engine`         | Its name                                                 |
//! | `families`       | The prefix and the name of each column family            |
//! | `locked`         | Whether an engine has it open                            |
//! | `get KEY`        | The value, if there is one                               |
//! | `cursor FROM TO` | None. It replaces the cursor, which at first has no ends |
//! | `seek KEY`       | None                                                     |
//! | `next COUNT`     | The cursor's next keys, each with its value              |
//! | `digest KEY...`  | The CRC-32C of the entries from each key to the next     |
//! | `size FROM TO`   | The range's approximate size                             |
//! | `verify`         | None. It checks every checksum                           |
//! | `damage`         | Kind, file, offset and any lost range of each fault met  |
//! | `rewrite`        | None. It **replaces the files** that were found damaged  |

use std::error::Error;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use reknit_disk::Disk;
use reknit_exchange::{ChangeSet, Exchange};
use reknit_kv::CancellationToken;
use reknit_lsm::{Damage, Database, Layer, Replay, Rewrite, is_locked};

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<(), Box<dyn Error>> {
    let dir: PathBuf = std::env::args_os().nth(1).ok_or("usage: query CHAINDATA")?.into();
    let database = Database::open(&dir)?;
    let mut cursor = database.cursor(&[], &[]);
    let cancel = CancellationToken::new();
    let mut output = BufWriter::new(io::stdout().lock());
    for line in io::stdin().lines() {
        let line = line?;
        let words: Vec<_> = line.split_whitespace().collect();
        match words[..] {
            ["engine"] => writeln!(output, "{}", database.engine())?,
            ["families"] => {
                for (prefix, name) in database.families().iter() {
                    writeln!(output, "{prefix:02x} {}", encode(name))?;
                }
            }
            ["locked"] => writeln!(output, "{}", is_locked(&dir.join("LOCK"))?)?,
            ["get", key] => {
                if let Some(value) = database.get(&decode(key)?)? {
                    writeln!(output, "{}", encode(&value))?;
                }
            }
            ["cursor", from, to] => cursor = database.cursor(&decode(from)?, &decode(to)?),
            ["seek", key] => cursor.seek(&decode(key)?),
            ["next", count] => {
                for _ in 0..count.parse::<u64>()? {
                    let Some((key, value)) = cursor.next()? else { break };
                    writeln!(output, "{} {}", encode(key), encode(value))?;
                }
            }
            ["digest", ref bounds @ ..] => {
                let bounds: Result<Vec<_>, _> = bounds.iter().map(|word| decode(word)).collect();
                for digest in digest_ranges(&database, &bounds?)? {
                    writeln!(output, "{digest}")?;
                }
            }
            ["size", from, to] => {
                writeln!(output, "{}", database.approximate_size(&decode(from)?, &decode(to)?))?;
            }
            ["verify"] => {
                for (span, _) in database.file_spans(&[]) {
                    database.verify_files(span, &[], &cancel)?;
                }
            }
            ["damage"] => {
                for damage in database.damage() {
                    print_damage(&mut output, &damage)?;
                }
            }
            ["rewrite"] => {
                let target = Database::open_with(&Disk::default(), &dir, Replay::UpToFirstLoss)?;
                let rewrite = Rewrite::plan(&target, &Layer::default(), &database.damage())?;
                let databases = vec![Box::new(rewrite) as _];
                let changes = ChangeSet { databases, folders: vec![], note: Default::default() };
                Exchange::prepare(&changes, &cancel)?.finish()?;
            }
            _ => return Err(format!("unknown question: {line}").into()),
        }
        writeln!(output)?;
        output.flush()?;
    }
    Ok(())
}

/// Scans all the ranges at once, each on its own thread.
fn digest_ranges(database: &Database, bounds: &[Vec<u8>]) -> Result<Vec<u32>, reknit_lsm::Error> {
    let digest = |range: &[Vec<u8>]| {
        let mut cursor = database.cursor(&range[0], &range[1]);
        let mut crc = 0;
        while let Some((key, value)) = cursor.next()? {
            crc = crc32c::crc32c_append(crc32c::crc32c_append(crc, key), value);
        }
        Ok(crc)
    };
    std::thread::scope(|scope| {
        let scans: Vec<_> =
            bounds.windows(2).map(|range| scope.spawn(move || digest(range))).collect();
        scans.into_iter().map(|scan| scan.join().expect("a scan panicked")).collect()
    })
}

fn print_damage(output: &mut impl Write, damage: &Damage) -> io::Result<()> {
    write!(output, "{:?} {} {}", damage.kind, damage.file, damage.offset)?;
    if let Some(lost) = &damage.lost {
        write!(output, " {} {}", encode(&lost.from), encode(&lost.to))?;
    }
    writeln!(output)
}

fn decode(word: &str) -> Result<Vec<u8>, hex::FromHexError> {
    if word == "-" { Ok(Vec::new()) } else { hex::decode(word) }
}

fn encode(bytes: &[u8]) -> String {
    if bytes.is_empty() { "-".to_owned() } else { hex::encode(bytes) }
}
