//! Checks a client that is running.
//!
//! The check reads a [`Moment`]: the files as a crash would have left them at one instant. Nothing
//! here takes a lock or writes in the client's folders, and all that it holds is open files, which
//! the kernel gives back however the process ends.

mod held_files;
mod moment;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tracing::debug;

use self::moment::Moment;
use crate::client::Client;
use crate::error::Error;
use crate::report::{Report, Term};
use crate::session::Session;

/// The files are taken one after another, so a write may fall between two that must agree. A quick
/// check sees that. Damage shows in every moment, and such a mismatch in few.
const MAX_MOMENTS: usize = 12;
/// Lets the burst of writes pass that has spoilt a moment.
const PAUSE: Duration = Duration::from_millis(130);
const SPACE_INTERVAL: Duration = Duration::from_secs(2);

pub async fn check(client: &'static dyn Client, session: &Session) -> Result<Report, Error> {
    let moment = take_sound_moment(client, session).await?;
    let mut inner = moment.session(session);
    inner.scope = session.scope.child();
    let mut checking = pin!(inner.open_and_check(client));
    let result = tokio::select! {
        result = &mut checking => result,
        shortage = watch_space(session, &moment) => {
            inner.scope.cancel();
            drop(checking.await);
            Err(shortage)
        }
    };
    let location = session.location.clone();
    let finish = move |_: &_| {
        let is_sound = result.as_ref().is_ok_and(Report::is_complete);
        if !is_sound && moment.was_overwritten() {
            return Err(Error::Overwritten(location.client_name));
        }
        let mut report = result.map_err(|error| moment.in_real_terms(error))?;
        report.database = location.database;
        let texts = [&mut report.overview, &mut report.fault_lines, &mut report.unknown];
        for text in texts.into_iter().flatten() {
            *text = moment.with_real_paths(text);
        }
        if moment.leaves_files_out() {
            report.not_checked.push(Term::new("side_files", "files that hold no chain data"));
        }
        Ok(report)
    };
    session.uncancellable().blocking("release files", finish).await
}

/// The first moment that a quick check finds sound, or else the last.
async fn take_sound_moment(
    client: &'static dyn Client,
    session: &Session,
) -> Result<Arc<Moment>, Error> {
    let mut attempts = 0;
    loop {
        attempts += 1;
        let own = session.clone();
        let take = move |cancel: &_| {
            let parts = client.moving_parts(&own.location, &own.setup)?;
            Moment::take(&own.location, &parts, own.workspace.path(), cancel)
        };
        let moment = Arc::new(session.blocking("hold files", take).await?);
        if attempts == MAX_MOMENTS {
            return Ok(moment);
        }
        let mut trial = moment.session(session);
        trial.setup = trial.setup.for_trial();
        match trial.open_and_check(client).await {
            Ok(report) if report.is_complete() => return Ok(moment),
            Ok(report) => debug!(?report.damage, ?report.fault_lines, "taking another moment"),
            Err(error @ Error::Interrupted { .. }) => return Err(error),
            Err(error) => debug!(%error, "taking another moment"),
        }
        let release = move |_: &_| {
            drop(moment);
            Ok(())
        };
        session.blocking("release files", release).await?;
        tokio::time::sleep(PAUSE).await;
    }
}

/// Ends once the files that the client has deleted meanwhile endanger its disk.
async fn watch_space(session: &Session, moment: &Arc<Moment>) -> Error {
    loop {
        tokio::time::sleep(SPACE_INTERVAL).await;
        let moment = moment.clone();
        if let Err(error) = session.blocking("watch space", move |_| moment.ensure_room()).await
            && !matches!(error, Error::Interrupted { .. })
        {
            return error;
        }
    }
}
