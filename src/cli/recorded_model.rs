//! The model that a job last recorded, for the several checks that may want it before the job starts.

use grete_connector::Systems;
use grete_core::Result;
use grete_plan::{JobModel, Plan};
use tokio::sync::OnceCell;

/// It is read once at most, and not before it is wanted, so that a mistake in the config is found without a server.
#[derive(Default)]
pub struct RecordedModel(OnceCell<Option<JobModel>>);

impl RecordedModel {
    /// Each call must be about the same job.
    pub async fn get(&self, plan: &Plan, systems: &Systems) -> Result<Option<&JobModel>> {
        Ok(self.0.get_or_try_init(|| grete_am::recorded_model(plan, systems)).await?.as_ref())
    }
}
