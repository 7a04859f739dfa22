//! The part of a result that only one client has.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use serde::{Serialize, Serializer, ser};

/// A value of the client's own type. It serialises as the fields that the client adds to `--json`.
#[derive(Debug, Clone)]
pub struct Details(Arc<dyn AnyDetails>);

trait AnyDetails: Any + Debug + Send + Sync {
    fn to_json(&self) -> serde_json::Result<serde_json::Value>;
}

impl<T: Serialize + Debug + Send + Sync + 'static> AnyDetails for T {
    fn to_json(&self) -> serde_json::Result<serde_json::Value> {
        serde_json::to_value(self)
    }
}

impl Details {
    /// `value` must serialise as a map.
    pub fn new(value: impl Serialize + Debug + Send + Sync + 'static) -> Self {
        Self(Arc::new(value))
    }

    /// The value, if it has this type, such as `geth::CheckDetails`.
    pub fn get<T: 'static>(&self) -> Option<&T> {
        let value: &dyn Any = &*self.0;
        value.downcast_ref()
    }
}

impl Default for Details {
    fn default() -> Self {
        Self::new(serde_json::Map::new())
    }
}

impl Serialize for Details {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let value: &dyn AnyDetails = &*self.0;
        value.to_json().map_err(ser::Error::custom)?.serialize(serializer)
    }
}
