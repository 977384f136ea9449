//! The client's protocol: submit, report, kill.

use std::time::Duration;

use crate::channel::Channel;
use crate::{ApplicationId, Error, Launch, Resources, Result, Site, proto};

/// An application to submit. Its running containers are kept when its master is restarted.
#[derive(Clone, Debug)]
pub struct Submission {
    /// From [`ResourceManager::new_application`].
    pub id: ApplicationId,
    /// The name that listings show.
    pub name: String,
    /// The application type; YARN keeps 20 characters.
    pub kind: String,
    /// The queue, or the cluster's choice.
    pub queue: Option<String>,
    /// The master's process.
    pub launch: Launch,
    /// The master's size.
    pub resources: Resources,
    /// The master's node label.
    pub label: Option<String>,
    /// How often the master may fail, as far as the cluster allows.
    pub max_attempts: u16,
    /// Failures older than this are not counted.
    pub failures_validity: Duration,
}

/// How far an application has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Waiting for its master to be scheduled or to register.
    Pending,
    /// Its master has registered.
    Running,
    /// Its master reported success.
    Succeeded,
    /// Its master reported failure, or ran out of attempts.
    Failed,
    /// It was killed.
    Killed,
}

impl Phase {
    /// Whether the application has ended.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Pending | Self::Running)
    }
}

/// What the ResourceManager knows of an application.
#[derive(Clone, Debug)]
pub struct Application {
    /// Its id.
    pub id: ApplicationId,
    /// Its name.
    pub name: String,
    /// Its type.
    pub kind: String,
    /// Its owner.
    pub user: String,
    /// Its queue.
    pub queue: String,
    /// How far it has come.
    pub phase: Phase,
    /// The number of its current attempt.
    pub attempt: i32,
    /// The `host:port` that its running master registered.
    pub master_address: Option<String>,
    /// Its page, behind the ResourceManager's proxy.
    pub tracking_url: String,
    /// Why it waits or has ended.
    pub diagnostics: String,
    /// When it was accepted, in milliseconds since the epoch.
    pub started_ms: i64,
    /// When it ended, likewise.
    pub finished_ms: Option<i64>,
}

/// A running NodeManager.
#[derive(Clone, Debug)]
pub struct Node {
    /// Its host, as the scheduler names it.
    pub host: String,
    /// Its rack.
    pub rack: String,
}

/// A client of the ResourceManager.
pub struct ResourceManager(Channel);

impl ResourceManager {
    /// Finds the ResourceManager in `site`. Nothing is dialled before the first call.
    pub fn new(site: &Site) -> Result<Self> {
        let addresses = site.resource_managers("address", 8032)?;
        Channel::new("ResourceManager", "ApplicationClientProtocolPB", addresses, site).map(Self)
    }

    /// Reserves an id, and learns the largest allocation that the cluster grants.
    pub async fn new_application(&mut self) -> Result<(ApplicationId, Resources)> {
        let response: proto::NewApplicationResponse = self.0.call("getNewApplication", &proto::Empty {}).await?;
        Ok((response.id.into(), response.maximum.into()))
    }

    /// Submits an application.
    pub async fn submit(&mut self, submission: &Submission) -> Result<()> {
        let context = proto::SubmissionContext {
            id: submission.id.into(),
            name: submission.name.clone(),
            queue: submission.queue.clone(),
            launch: (&submission.launch).into(),
            max_attempts: submission.max_attempts.into(),
            kind: submission.kind.clone(),
            keep_containers: true,
            failures_validity_ms: submission.failures_validity.as_millis().try_into().unwrap_or(i64::MAX),
            master: vec![proto::ResourceRequest {
                priority: proto::Priority { priority: 0 },
                location: "*".into(),
                capability: submission.resources.into(),
                count: 1,
                relax_locality: true,
                label: submission.label.clone(),
                request_id: -1,
            }],
        };
        self.0.call::<proto::Empty>("submitApplication", &proto::SubmitRequest { context }).await.map(drop)
    }

    /// One application, or `None` if the ResourceManager does not know it.
    pub async fn application(&mut self, id: ApplicationId) -> Result<Option<Application>> {
        let request = proto::ReportRequest { id: id.into() };
        match self.0.call::<proto::ReportResponse>("getApplicationReport", &request).await {
            Ok(response) => Ok(Some(response.report.ok_or_else(|| Error::missing("application report"))?.into())),
            Err(error) if error.is("ApplicationNotFoundException") => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The applications of one type, oldest first.
    pub async fn applications(&mut self, kind: &str) -> Result<Vec<Application>> {
        let request = proto::ApplicationsRequest { kinds: vec![kind.to_owned()] };
        let response: proto::ApplicationsResponse = self.0.call("getApplications", &request).await?;
        let mut applications: Vec<Application> = response.reports.into_iter().map(Into::into).collect();
        applications.sort_by_key(|application| application.id);
        Ok(applications)
    }

    /// Kills an application, and waits until that is recorded.
    pub async fn kill(&mut self, id: ApplicationId, reason: &str) -> Result<()> {
        let request = proto::KillRequest { id: id.into(), diagnostics: reason.to_owned() };
        while !self.0.call::<proto::Completed>("forceKillApplication", &request).await?.completed {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    /// The running NodeManagers.
    pub async fn nodes(&mut self) -> Result<Vec<Node>> {
        let request = proto::NodesRequest { states: vec![crate::scheduler::NODE_RUNNING] };
        let response: proto::NodesResponse = self.0.call("getClusterNodes", &request).await?;
        let node = |node: proto::NodeReport| Node { host: node.id.host, rack: node.rack };
        Ok(response.reports.into_iter().map(node).collect())
    }
}

impl From<proto::ApplicationReport> for Application {
    fn from(report: proto::ApplicationReport) -> Self {
        // The first number is YarnApplicationState, the second FinalApplicationStatus.
        let phase = match (report.state, report.final_status) {
            (5, _) => Phase::Running,
            (6, 1) => Phase::Succeeded,
            (6, 3) | (8, _) => Phase::Killed,
            (6 | 7, _) => Phase::Failed,
            _ => Phase::Pending,
        };
        let registered = phase == Phase::Running && report.rpc_port > 0;
        Self {
            id: report.id.into(),
            name: report.name,
            kind: report.kind,
            user: report.user,
            queue: report.queue,
            phase,
            attempt: report.attempt.attempt,
            master_address: registered.then(|| format!("{}:{}", report.host, report.rpc_port)),
            tracking_url: report.tracking_url,
            diagnostics: report.diagnostics,
            started_ms: report.start_time,
            finished_ms: Some(report.finish_time).filter(|time| *time > 0),
        }
    }
}
