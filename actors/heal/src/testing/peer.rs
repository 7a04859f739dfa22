//! A peer that answers by path, as the real server does, in a manner that a test scripts.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;

use crate::{Bytes, FetchError, Item, NodeSource, NodeStore, Request, snap};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Manner {
    /// Answers truly, after this long.
    After(Duration),
    Empty,
    Silent,
    Down,
    FailLocally,
    /// Adds a value that nobody asked for.
    Lie,
    Panic,
}

impl Manner {
    pub const PROMPT: Self = Self::After(Duration::from_millis(1));
}

type Script = Box<dyn FnMut(&Request) -> Manner + Send>;

pub struct FakePeer {
    name: String,
    store: Arc<dyn NodeStore>,
    script: Mutex<Script>,
    asked: Mutex<Vec<Item>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl FakePeer {
    pub fn new(name: &str, store: Arc<dyn NodeStore>) -> Arc<Self> {
        Arc::new(Self {
            name: name.into(),
            store,
            script: Mutex::new(Box::new(|_| Manner::PROMPT)),
            asked: Mutex::default(),
        })
    }

    pub fn script(&self, script: impl FnMut(&Request) -> Manner + Send + 'static) {
        *lock(&self.script) = Box::new(script);
    }

    /// Every item asked for since the last call.
    pub fn take_asked(&self) -> Vec<Item> {
        std::mem::take(&mut lock(&self.asked))
    }
}

impl NodeSource for FakePeer {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn fetch(&self, request: Request) -> BoxFuture<'static, Result<Vec<Bytes>, FetchError>> {
        lock(&self.asked).extend(&request.items);
        let (manner, store) = (lock(&self.script)(&request), self.store.clone());
        let answer = move || {
            let (message_id, body) = snap::encode_request(1, &request);
            snap::decode_reply(&super::serve(&*store, message_id, &body).unwrap().into()).unwrap().1
        };
        match manner {
            Manner::After(delay) => tokio::time::sleep(delay).map(move |()| Ok(answer())).boxed(),
            Manner::Empty => async { Ok(Vec::new()) }.boxed(),
            Manner::Silent => std::future::pending().boxed(),
            Manner::Down => async { Err(FetchError::Unavailable("down".into())) }.boxed(),
            Manner::FailLocally => async { Err(FetchError::Local("no".into())) }.boxed(),
            Manner::Lie => {
                async move { Ok([answer(), vec![Bytes::from_static(b"lie")]].concat()) }.boxed()
            }
            Manner::Panic => std::panic::resume_unwind(Box::new("injected panic")),
        }
    }
}
