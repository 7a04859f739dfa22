//! The cancel-and-join tree that every actor, task and blocking job belongs to.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use futures::FutureExt;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::census::{Census, GaveUp, Registry};
use crate::died::Died;
use crate::observe::Observer;
use crate::policy::RestartPolicy;
use crate::trace::{Cause, Sent, Track};

/// What all scopes of one tree share.
pub(crate) struct Tree {
    pub policy: RestartPolicy,
    pub observer: Option<Arc<dyn Observer>>,
    pub registry: Registry,
    single_threaded: bool,
}

/// A set of actors, tasks and blocking jobs that can be cancelled and awaited together.
///
/// Clones name the same set. Starting anything needs a running actix system or tokio `LocalSet`.
#[derive(Clone)]
pub struct Scope {
    pub(crate) tree: Arc<Tree>,
    token: CancellationToken,
    /// This scope's tracker, last, after those of its ancestors.
    trackers: Arc<[TaskTracker]>,
}

impl Default for Scope {
    fn default() -> Self {
        Self::new(RestartPolicy::default(), None)
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").field("running", &self.running()).finish_non_exhaustive()
    }
}

impl Scope {
    /// The root of a new tree. `observer` sees every message handled in it.
    pub fn new(policy: RestartPolicy, observer: Option<Arc<dyn Observer>>) -> Self {
        Self::root(Tree { policy, observer, registry: Registry::default(), single_threaded: false })
    }

    /// A root for simulations. Its blocking jobs run as tasks on the calling thread, so that no
    /// thread scheduler decides the order of events and a seed replays.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub fn simulated(policy: RestartPolicy, observer: Option<Arc<dyn Observer>>) -> Self {
        Self::root(Tree { policy, observer, registry: Registry::default(), single_threaded: true })
    }

    fn root(tree: Tree) -> Self {
        Self {
            tree: Arc::new(tree),
            token: CancellationToken::new(),
            trackers: Arc::new([closed_tracker()]),
        }
    }

    /// A scope that is cancelled with this one, and that joining this one waits for.
    pub fn child(&self) -> Self {
        Self {
            tree: self.tree.clone(),
            token: self.token.child_token(),
            trackers: self.trackers.iter().cloned().chain([closed_tracker()]).collect(),
        }
    }

    /// A scope that joining this one waits for, but that is not cancelled with it: for work that
    /// must not stop half way.
    pub fn uncancellable(&self) -> Self {
        Self { token: CancellationToken::new(), ..self.child() }
    }

    /// Stops actors and tasks at their next await. Blocking jobs poll [`Self::is_cancelled`].
    pub fn cancel(&self) {
        self.token.cancel();
    }

    /// Whether this scope or an ancestor was cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.token.is_cancelled()
    }

    /// A token that is cancelled with this scope, for blocking jobs to poll.
    pub fn token(&self) -> CancellationToken {
        self.token.child_token()
    }

    /// Resolves on cancellation.
    pub async fn cancelled(&self) {
        self.token.cancelled().await;
    }

    /// Resolves once nothing runs in this scope or below it.
    pub async fn join(&self) {
        self.tracker().wait().await;
    }

    /// Cancels, then joins.
    pub async fn shutdown(&self) {
        self.cancel();
        self.join().await;
    }

    /// How many actors, tasks and blocking jobs run in this scope or below it.
    #[doc(hidden)]
    pub fn running(&self) -> usize {
        self.tracker().len()
    }

    /// Live actors and restarts in the whole tree.
    pub fn census(&self) -> Census {
        self.tree.registry.census()
    }

    /// Resolves when an actor anywhere in the tree has used up its restarts.
    pub async fn gave_up(&self) -> GaveUp {
        self.tree.registry.gave_up().await
    }

    /// Runs `task` on this thread until it ends or the scope is cancelled.
    ///
    /// A panic ends only the task. Work whose failure matters belongs in an actor.
    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        let token = self.token.clone();
        let task = Cause::current().wrap(task);
        self.track(async move {
            tokio::select! {
                biased;
                () = token.cancelled() => {}
                _ = AssertUnwindSafe(task).catch_unwind() => {}
            }
        });
    }

    /// Starts `job` at once, off the async threads.
    ///
    /// The scope counts the job until it returns, even if the future is dropped. A paused tokio
    /// clock stands still meanwhile.
    pub fn blocking<T, F>(
        &self,
        name: &'static str,
        job: F,
    ) -> impl Future<Output = Result<T, Died>> + Send + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce() -> T + Send + 'static,
    {
        let scope = self.clone();
        let hold = self.hold();
        let sent = Sent::now();
        let dispatch = tracing::dispatcher::get_default(Clone::clone);
        let (reply, result) = tokio::sync::oneshot::channel();
        let run = move || {
            let outcome = tracing::dispatcher::with_default(&dispatch, || {
                let observer = scope.tree.observer.as_deref();
                catch_unwind(AssertUnwindSafe(|| {
                    sent.deliver(Track::blocking(), name, observer, job)
                }))
            });
            // An unwanted result may own a store, so it is dropped before the job counts as ended.
            let _ = reply.send(outcome.map_err(Died::from_panic));
            drop(hold);
        };
        if self.tree.single_threaded {
            tokio::task::spawn_local(async move { run() });
        } else {
            tokio::task::spawn_blocking(run);
        }
        result.map(|outcome| outcome.unwrap_or(Err(Died::Cancelled)))
    }

    /// Runs `task` to its end, counted but not cancelled. It must end once the scope is cancelled.
    #[doc(hidden)]
    pub fn track(&self, task: impl Future<Output = ()> + 'static) {
        let hold = self.hold();
        tokio::task::spawn_local(async move {
            task.await;
            drop(hold);
        });
    }

    fn hold(&self) -> Vec<TaskTrackerToken> {
        self.trackers.iter().rev().map(TaskTracker::token).collect()
    }

    fn tracker(&self) -> &TaskTracker {
        &self.trackers[self.trackers.len() - 1]
    }
}

/// A closed tracker still takes tasks; closing only lets `wait` return when it is empty.
fn closed_tracker() -> TaskTracker {
    let tracker = TaskTracker::new();
    tracker.close();
    tracker
}
