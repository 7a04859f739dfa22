//! What a node's status says of the threshold key's safety, with what to do about it.

use reknit::guardian::{KeyAlert, PublicKey, ShareCount, Sighting, Status};

pub fn share_count(status: &Status) -> Option<&ShareCount> {
    status.threshold_key.as_ref()?.shares.as_ref()
}

/// The status with the best count of the shares: the coordinator's, or one that it has passed on.
pub fn best_informed<'a>(statuses: impl IntoIterator<Item = &'a Status>) -> Option<&'a Status> {
    let is_coordinators = |status: &Status| status.key == Some(status.head.coordinator);
    statuses
        .into_iter()
        .max_by_key(|status| (share_count(status).is_some(), is_coordinators(status)))
}

/// Whether the shares that are left cannot sign, however many guardians are started.
pub fn is_key_lost(status: &Status) -> bool {
    let alert = share_count(status).and_then(ShareCount::alert);
    matches!(alert, Some(KeyAlert::BeyondRecovery | KeyAlert::OnlyOlderShares(_)))
}

/// Each danger with its remedy, the gravest last.
pub fn alerts(status: &Status) -> Vec<String> {
    let mut alerts = Vec::new();
    for Sighting { key, peer, .. } in &status.elsewhere {
        alerts.push(format!(
            "{key:.10} has spoken from another peer id, {peer}: {}",
            Sighting::ADVICE
        ));
    }
    if let Some(count) = share_count(status).filter(|_| status.elsewhere.is_empty()) {
        for key in &count.moved {
            alerts.push(format!("{key:.10} speaks from another peer id: {}", Sighting::ADVICE));
        }
    }
    if let Some(rival) = status.threshold_key.as_ref().and_then(|key| key.rival) {
        alerts.push(format!(
            "a second key, {rival}, was certified: rely on neither unless `reknit guardian \
             public-key` is the same on every guardian"
        ));
    }
    if let Some(count) = share_count(status)
        && let (Some(alert), Some(advice)) = (count.alert(), count.advice())
    {
        alerts.push(format!("{alert}. To mend that, {advice}"));
    }
    alerts
}

/// Why the guardians could not sign now, though the key is not frozen.
pub fn why_unable(status: &Status) -> Option<String> {
    let (count, able) = (share_count(status)?, status.able_signers()?);
    let needed = count.threshold.max(status.head.threshold);
    if able.len() >= needed {
        return None;
    }
    let mut text = format!("it takes {needed} shares, and {} can be had", able.len());
    for (those, what) in [
        (&count.lacking, "lost the share"),
        (&count.unreached, "did not answer"),
        (
            &status.freeze_voters,
            "voted to freeze, which `reknit guardian freeze --withdraw` takes back",
        ),
    ] {
        if !those.is_empty() {
            text += &format!("; {} {what}", PublicKey::names(those));
        }
    }
    Some(text)
}
