//! Changing a desired count without undoing somebody else's change.

use std::time::Duration;

use super::Aws;
use crate::failure::{Answer, Failure, FailureKind};

/// After this long, another tick or a person may have acted on newer readings than this tick's.
const STALE: Duration = Duration::from_secs(2);

impl Aws {
    /// Fails as superseded if the tick is stale and `live_count` is neither `from` nor `to`.
    ///
    /// AWS cannot make a change depend on the count before it, so this look just before the change is the best there is.
    pub(super) async fn confirm_count(
        &self,
        from: u32,
        to: u32,
        live_count: impl Future<Output = Answer<u32>>,
    ) -> Answer<()> {
        if self.pacing.elapsed() <= STALE {
            return Ok(());
        }
        let live = live_count.await?;
        if live == from || live == to {
            return Ok(());
        }
        let message = format!("it was changed from {from} to {live} meanwhile");
        Err(Failure::new(FailureKind::Superseded, message))
    }
}
