//! Why an audit fails.

use std::io;
use std::path::Path;

use rustix::io::Errno;

use crate::error::Error;

pub enum Fault {
    Damage(String),
    /// The system refused, which says nothing of the files.
    Io(io::Error),
}

impl Fault {
    pub fn at(self, folder: &Path) -> Error {
        match self {
            Self::Damage(cause) => Error::Damaged { path: folder.into(), cause },
            Self::Io(cause) => Error::Io { path: folder.into(), cause },
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        let is_bad_sector = Errno::from_io_error(&error) == Some(Errno::IO);
        if is_bad_sector || error.kind() == io::ErrorKind::UnexpectedEof {
            return Self::Damage(format!("a file cannot be read: {error}"));
        }
        if error.kind() == io::ErrorKind::InvalidData {
            return Self::Damage(error.to_string());
        }
        Self::Io(error)
    }
}

/// Returns [`Fault::Damage`] with this text, unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $($cause:tt)+) => {
        if !$holds {
            return Err($crate::audit::fault::Fault::Damage(format!($($cause)+)));
        }
    };
}
pub(crate) use ensure;
