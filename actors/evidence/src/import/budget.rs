//! The actor that grants spool space, import memory and verifying threads.

use std::collections::{BTreeMap, VecDeque};

use actix::prelude::*;
use reknit_supervise::Ctx;
use tokio::sync::oneshot;

use crate::config::Config;
use crate::error::Error;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resource {
    /// Bytes on disk. A request that doesn't fit is refused, so that no ACK waits for it.
    Spool,
    /// Bytes of batches being imported. Requests wait their turn.
    Memory,
    /// Threads that verify. Requests wait their turn.
    Threads,
}

/// A share of a resource, given back when it is dropped.
pub struct Grant {
    resource: Resource,
    id: u64,
    budget: Addr<Budget>,
    alive: oneshot::Receiver<()>,
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.alive.close();
        self.budget.do_send(Release { resource: self.resource, id: self.id });
    }
}

#[derive(Message)]
#[rtype(result = "()")]
struct Acquire {
    resource: Resource,
    amount: u64,
    reply: oneshot::Sender<Option<Grant>>,
}

#[derive(Message)]
#[rtype(result = "()")]
struct Release {
    resource: Resource,
    id: u64,
}

struct Account {
    free: u64,
    /// The least and the most that one request counts for.
    share: (u64, u64),
    /// Each amount, with the means to learn that its grant is gone.
    granted: BTreeMap<u64, (u64, oneshot::Sender<()>)>,
    /// Each attempt and each worker awaits one answer at a time, which bounds this.
    waiting: VecDeque<Acquire>,
}

pub struct Budget {
    /// Indexed by [`Resource`].
    accounts: [Account; 3],
    next_id: u64,
}

impl Budget {
    pub fn new(config: &Config) -> Self {
        let account = |free, share| Account {
            free,
            share,
            granted: BTreeMap::new(),
            waiting: VecDeque::new(),
        };
        let memory = config.import_memory.as_u64();
        let accounts = [
            account(config.spool_quota.as_u64(), (1, u64::MAX)),
            // No batch counts for less than a worker's share, which bounds the workers too.
            account(memory, (memory / config.import_workers as u64, memory)),
            account(config.threads() as u64, (1, 1)),
        ];
        Self { accounts, next_id: 0 }
    }

    /// None only if spool space is asked for and there is too little.
    pub async fn acquire(
        budget: &Addr<Self>,
        resource: Resource,
        amount: u64,
    ) -> Result<Option<Grant>, Error> {
        let (reply, grant) = oneshot::channel();
        budget.do_send(Acquire { resource, amount, reply });
        grant.await.map_err(|_| MailboxError::Closed.into())
    }

    fn serve(&mut self, resource: Resource, ctx: &Ctx<Self>) {
        let account = &mut self.accounts[resource as usize];
        while let Some(request) = account.waiting.pop_front() {
            let amount = request.amount.clamp(account.share.0, account.share.1);
            if amount <= account.free {
                let (watcher, alive) = oneshot::channel();
                self.next_id += 1;
                account.free -= amount;
                account.granted.insert(self.next_id, (amount, watcher));
                let grant = Grant { resource, id: self.next_id, budget: ctx.address(), alive };
                let _ = request.reply.send(Some(grant));
            } else if resource == Resource::Spool || request.reply.is_closed() {
                let _ = request.reply.send(None);
            } else {
                return account.waiting.push_front(request);
            }
        }
    }
}

impl Actor for Budget {
    type Context = Ctx<Self>;

    /// A panic may have swallowed a release, so a restart looks for grants that are gone.
    fn started(&mut self, ctx: &mut Ctx<Self>) {
        for resource in [Resource::Spool, Resource::Memory, Resource::Threads] {
            let Account { free, granted, .. } = &mut self.accounts[resource as usize];
            let gone = granted.extract_if(.., |_, (_, watcher)| watcher.is_closed());
            *free += gone.map(|(_, (amount, _))| amount).sum::<u64>();
            self.serve(resource, ctx);
        }
    }
}

impl Supervised for Budget {}

impl Handler<Acquire> for Budget {
    type Result = ();

    fn handle(&mut self, request: Acquire, ctx: &mut Ctx<Self>) {
        let resource = request.resource;
        self.accounts[resource as usize].waiting.push_back(request);
        self.serve(resource, ctx);
    }
}

impl Handler<Release> for Budget {
    type Result = ();

    fn handle(&mut self, Release { resource, id }: Release, ctx: &mut Ctx<Self>) {
        let account = &mut self.accounts[resource as usize];
        account.free += account.granted.remove(&id).map_or(0, |(amount, _)| amount);
        self.serve(resource, ctx);
    }
}
