//! The actor that takes the coordinator's calls about the threshold key to the [`Holder`].

use std::sync::Arc;

use actix::prelude::*;
use parking_lot::Mutex;
use reknit_supervise::Ctx;
use tokio::time::Instant;

use super::alarm::Alarm;
use super::shared::{Describe, Shared};
use crate::error::{Error, Rule};
use crate::folder::Folder;
use crate::keys::PublicKey;
use crate::limits::{DISK_INTERVAL, EXCHANGE_TIMEOUT};
use crate::store_error::StoreError;
use crate::threshold::census::ShareCount;
use crate::threshold::holder::Holder;
use crate::threshold::message::{Basis, KeyReply, KeyStep};
use crate::validator::cosigner::Nonces;
use crate::validator::message::{Answer, Call, Outcome};
use crate::validator::status::MarkStatus;

pub(crate) struct Shareholder {
    shared: Shared,
    folder: Folder,
    /// Empty until the first job, and again after one that panicked.
    holder: Arc<Mutex<Option<Holder>>>,
    /// What the shares on disk have been brought level with.
    tidied: Option<Basis>,
    is_tidying: bool,
    has_share: bool,
    /// The coordinator's last count of the shares, what it was of, and when it came.
    count: Option<(ShareCount, Basis, Instant)>,
    alarm: Alarm,
    store_error: StoreError,
    mark: Option<MarkStatus>,
}

/// A step from `sender`, whose introduction has been checked.
#[derive(Message)]
#[rtype("Result<KeyReply, Error>")]
pub(crate) struct TakeStep {
    pub sender: PublicKey,
    pub basis: Basis,
    pub step: KeyStep,
    pub count: Option<ShareCount>,
}

/// A call about a validator's votes from `sender`, whose introduction has been checked. The nonces of
/// its stream come back with the answer.
#[derive(Message)]
#[rtype("Result<(Answer, Nonces), Error>")]
pub(crate) struct Cosign {
    pub sender: PublicKey,
    pub call: Call,
    pub nonces: Nonces,
}

#[derive(Message)]
#[rtype("()")]
struct Tidy;

impl Shareholder {
    pub fn new(shared: Shared, folder: Folder) -> Self {
        Self {
            shared,
            folder,
            holder: Arc::default(),
            tidied: None,
            is_tidying: false,
            has_share: false,
            count: None,
            alarm: Alarm::default(),
            store_error: StoreError::default(),
            mark: None,
        }
    }

    /// Runs `job` off the actor's thread, and never beside another.
    fn with_holder<T, F>(
        &self,
        name: &'static str,
        ctx: &Ctx<Self>,
        job: F,
    ) -> impl Future<Output = Result<T, Error>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Holder) -> Result<T, Error> + Send + 'static,
    {
        let slot = self.holder.clone();
        let key = self.shared.key.clone();
        let folder = self.folder.clone();
        let done = ctx.scope().blocking(name, move || {
            let key = key.ok_or(Rule::NoShare)?;
            let mut slot = slot.lock();
            // Taken out, so that a panic drops the nonces with it.
            let mut holder = slot.take().unwrap_or_else(|| Holder::new(key, folder));
            let result = job(&mut holder);
            *slot = Some(holder);
            result
        });
        async move { done.await? }
    }

    fn note_count(&mut self, count: ShareCount, basis: Basis) {
        if let Some(event) = self.alarm.review(&count) {
            self.shared.emit(event);
        }
        self.count = Some((count, basis, Instant::now()));
    }

    fn recent_count(&self) -> Option<ShareCount> {
        let roster = self.shared.view().roster;
        let (count, basis, came) = self.count.as_ref()?;
        let is_recent = came.elapsed() < EXCHANGE_TIMEOUT.min(4 * roster.sync_interval());
        (is_recent && basis.sharing == roster.sharing_hash()).then(|| count.clone())
    }

    fn note_disk<T>(&mut self, result: &Result<T, Error>) {
        let failure = self.store_error.note(result);
        if let Some(event) = failure {
            self.shared.emit(event);
        }
    }
}

impl Actor for Shareholder {
    type Context = Ctx<Self>;

    fn started(&mut self, ctx: &mut Ctx<Self>) {
        let actor = ctx.address();
        self.shared.on_each_view(ctx.scope(), move || actor.do_send(Tidy));
    }
}

impl Supervised for Shareholder {
    fn restarting(&mut self, _: &mut Ctx<Self>) {
        self.is_tidying = false;
    }
}

impl Handler<Tidy> for Shareholder {
    type Result = ();

    fn handle(&mut self, _: Tidy, ctx: &mut Ctx<Self>) {
        let roster = self.shared.view().roster;
        if self.is_tidying || self.shared.key.is_none() || roster.sharing().is_none() {
            return;
        }
        let basis = Basis::of(&roster);
        if self.tidied == Some(basis) {
            return;
        }
        self.is_tidying = true;
        let job = self.with_holder("erase old shares", ctx, move |holder| holder.tidy(&roster));
        ctx.spawn(job.into_actor(self).map(move |result, this, ctx| {
            this.is_tidying = false;
            this.note_disk(&result);
            match result {
                Ok(has_share) => {
                    this.has_share = has_share;
                    this.tidied = Some(basis);
                    ctx.notify(Tidy);
                }
                Err(_) => drop(ctx.notify_later(Tidy, DISK_INTERVAL)),
            }
        }));
    }
}

impl Handler<TakeStep> for Shareholder {
    type Result = ResponseActFuture<Self, Result<KeyReply, Error>>;

    fn handle(&mut self, mut call: TakeStep, ctx: &mut Ctx<Self>) -> Self::Result {
        let (count, basis) = (call.count.take(), call.basis);
        let shared = self.shared.clone();
        let job = self.with_holder("take a key step", ctx, move |holder| {
            // Read last of all, so that a freeze counts that came while this job waited.
            let view = shared.view();
            if call.sender != view.roster.head().coordinator {
                return Err(Rule::NotFromCoordinator.into());
            }
            if call.basis != Basis::of(&view.roster) {
                return Err(Rule::OtherBasis.into());
            }
            holder.serve(&view, &call.step)
        });
        Box::pin(job.into_actor(self).map(move |result, this, _| {
            match &result {
                Ok(
                    reply @ (KeyReply::Holds(_) | KeyReply::HoldsOlder(_) | KeyReply::HoldsAlso(_)),
                ) => {
                    this.has_share = reply.has_current_share();
                    this.note_disk(&result);
                    if let Some(count) = count {
                        this.note_count(count, basis);
                    }
                }
                Ok(KeyReply::Accuses(guardian)) => {
                    tracing::warn!(%guardian, "a guardian's part of a ceremony is not sound");
                }
                Ok(KeyReply::Confirmed { .. }) | Err(Error::Store(_)) => {
                    this.note_disk(&result);
                }
                _ => {}
            }
            result
        }))
    }
}

impl Handler<Cosign> for Shareholder {
    type Result = ResponseActFuture<Self, Result<(Answer, Nonces), Error>>;

    fn handle(&mut self, cosign: Cosign, ctx: &mut Ctx<Self>) -> Self::Result {
        let (Cosign { sender, call, mut nonces }, shared) = (cosign, self.shared.clone());
        let job = self.with_holder("answer a call about votes", ctx, move |holder| {
            let view = shared.view();
            if !view.roster.head().asks_votes(&sender) {
                return Err(Rule::NotFromCoordinator.into());
            }
            if call.basis != Basis::of(&view.roster) {
                return Err(Rule::OtherBasis.into());
            }
            let answer = holder.cosign(&view, &mut nonces, call.ask)?;
            Ok((answer, nonces, holder.mark_status(&view.roster)))
        });
        Box::pin(job.into_actor(self).map(|result, this, _| {
            let has_stored =
                matches!(&result, Ok((Answer { outcome: Outcome::Shares(_), .. }, ..)));
            if has_stored || matches!(result, Err(Error::Store(_))) {
                this.note_disk(&result);
            }
            let (answer, nonces, mark) = result?;
            this.mark = mark;
            Ok((answer, nonces))
        }))
    }
}

impl Handler<Describe> for Shareholder {
    type Result = MessageResult<Describe>;

    fn handle(&mut self, Describe(mut status): Describe, _: &mut Ctx<Self>) -> Self::Result {
        if let Some(key) = &mut status.threshold_key {
            key.has_share = self.has_share;
            key.shares = key.shares.take().or_else(|| self.recent_count());
        }
        if let Some(validator) = &mut status.validator {
            validator.mark = self.mark;
        }
        status.store_error = status.store_error.or(self.store_error.message());
        MessageResult(status)
    }
}
