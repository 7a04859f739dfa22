//! A peer that answers by path, as the real server does, in a manner that a test scripts.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;

use crate::{
    Bytes, FetchError, Item, NodeSource, NodeStore, RangeReply, RangeRequest, Request, snap,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Manner {
    /// Answers truly, after this long.
    After(Duration),
    Empty,
    Silent,
    Down,
    FailLocally,
    /// Adds a value that nobody asked for, or drops or changes the first leaf of a range.
    Lie,
    Panic,
}

impl Manner {
    pub const PROMPT: Self = Self::After(Duration::from_millis(1));

    fn act<T: Default + Send + 'static>(
        self,
        answer: impl FnOnce() -> T + Send + 'static,
    ) -> BoxFuture<'static, Result<T, FetchError>> {
        match self {
            Self::After(delay) => tokio::time::sleep(delay).map(move |()| Ok(answer())).boxed(),
            Self::Empty => async { Ok(T::default()) }.boxed(),
            Self::Silent => std::future::pending().boxed(),
            Self::Down => async { Err(FetchError::Unavailable("down".into())) }.boxed(),
            Self::FailLocally => async { Err(FetchError::Local("no".into())) }.boxed(),
            Self::Lie => async move { Ok(answer()) }.boxed(),
            Self::Panic => std::panic::resume_unwind(Box::new("injected panic")),
        }
    }
}

type Script = Box<dyn FnMut(&Request) -> Manner + Send>;

pub struct FakePeer {
    name: String,
    store: Arc<dyn NodeStore>,
    script: Mutex<Script>,
    asked: Mutex<Vec<Item>>,
    range_bytes: Option<u64>,
    leaves_sent: Arc<Mutex<usize>>,
}

impl FakePeer {
    /// One that serves no ranges.
    pub fn new(name: &str, store: Arc<dyn NodeStore>) -> Arc<Self> {
        Self::serving(name, store, None)
    }

    /// It cuts a range short after `max_bytes`. Its script sees one as a request for no items.
    pub fn with_ranges(name: &str, store: Arc<dyn NodeStore>, max_bytes: u64) -> Arc<Self> {
        Self::serving(name, store, Some(max_bytes))
    }

    fn serving(name: &str, store: Arc<dyn NodeStore>, range_bytes: Option<u64>) -> Arc<Self> {
        Arc::new(Self {
            name: name.into(),
            store,
            script: Mutex::new(Box::new(|_| Manner::PROMPT)),
            asked: Mutex::default(),
            range_bytes,
            leaves_sent: Arc::default(),
        })
    }

    pub fn script(&self, script: impl FnMut(&Request) -> Manner + Send + 'static) {
        *self.script.lock() = Box::new(script);
    }

    /// Every item asked for since the last call.
    pub fn take_asked(&self) -> Vec<Item> {
        std::mem::take(&mut self.asked.lock())
    }

    /// The leaves of its ranges since the last call.
    pub fn take_leaves_sent(&self) -> usize {
        std::mem::take(&mut self.leaves_sent.lock())
    }
}

impl NodeSource for FakePeer {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn fetch(&self, request: Request) -> BoxFuture<'static, Result<Vec<Bytes>, FetchError>> {
        self.asked.lock().extend(&request.items);
        let (manner, store) = (self.script.lock()(&request), self.store.clone());
        manner.act(move || {
            let (message_id, body) = snap::encode_request(1, &request);
            let reply = super::serve(&*store, message_id, &body).unwrap();
            let (_, mut values) = snap::decode_reply(&reply.into()).unwrap();
            values.extend((manner == Manner::Lie).then_some(Bytes::from_static(b"lie")));
            values
        })
    }

    fn fetch_range(
        &self,
        mut request: RangeRequest,
    ) -> BoxFuture<'static, Result<RangeReply, FetchError>> {
        let Some(range_bytes) = self.range_bytes else {
            return Manner::Empty.act(RangeReply::default);
        };
        request.max_bytes = request.max_bytes.min(range_bytes);
        let manner = self.script.lock()(&Request::new(request.root, Vec::new()));
        let (store, leaves_sent) = (self.store.clone(), self.leaves_sent.clone());
        manner.act(move || {
            let mut reply = super::serve_range(&*store, &request);
            *leaves_sent.lock() += reply.tries.iter().map(Vec::len).sum::<usize>();
            match reply.tries.first_mut().filter(|_| manner == Manner::Lie) {
                Some(leaves) if leaves.len() > 1 => _ = leaves.remove(0),
                Some(leaves) => leaves[0].1 = Bytes::from_static(b"lie"),
                None => {}
            }
            reply
        })
    }
}
