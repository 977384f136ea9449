//! YARN's identifiers, in their written and their wire forms.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result, proto};

/// A container's number carries the ResourceManager's epoch above these bits.
const EPOCH_SHIFT: u32 = 40;

/// Names an application: `application_1700000000000_0001`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ApplicationId {
    cluster_timestamp: i64,
    number: i32,
}

/// Names an allocation: `container_e02_1700000000000_0001_01_000003`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ContainerId {
    /// The application that holds it.
    pub application: ApplicationId,
    /// The attempt that it was granted to, from 1.
    pub attempt: i32,
    number: i64,
}

impl fmt::Display for ApplicationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "application_{}_{:04}", self.cluster_timestamp, self.number)
    }
}

impl FromStr for ApplicationId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let (timestamp, number) = text.strip_prefix("application_")?.split_once('_')?;
            Some(Self { cluster_timestamp: timestamp.parse().ok()?, number: number.parse().ok()? })
        };
        parse().ok_or_else(|| Error::Setup(format!("{text:?} is not a YARN application id")))
    }
}

impl fmt::Display for ContainerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (epoch, number) = (self.number >> EPOCH_SHIFT, self.number & ((1 << EPOCH_SHIFT) - 1));
        f.write_str("container_")?;
        if epoch > 0 {
            write!(f, "e{epoch:02}_")?;
        }
        let ApplicationId { cluster_timestamp, number: application } = self.application;
        write!(f, "{cluster_timestamp}_{application:04}_{:02}_{number:06}", self.attempt)
    }
}

impl FromStr for ContainerId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let parts: Vec<&str> = text.strip_prefix("container_")?.split('_').collect();
            let (epoch, parts) = match parts.first()?.strip_prefix('e') {
                Some(epoch) => (epoch.parse::<i64>().ok()?, &parts[1..]),
                None => (0, &parts[..]),
            };
            let [timestamp, application, attempt, number] = parts else { return None };
            Some(Self {
                application: ApplicationId {
                    cluster_timestamp: timestamp.parse().ok()?,
                    number: application.parse().ok()?,
                },
                attempt: attempt.parse().ok()?,
                number: epoch << EPOCH_SHIFT | number.parse::<i64>().ok()?,
            })
        };
        parse().ok_or_else(|| Error::Setup(format!("{text:?} is not a YARN container id")))
    }
}

impl From<ApplicationId> for proto::ApplicationId {
    fn from(id: ApplicationId) -> Self {
        Self { id: id.number, cluster_timestamp: id.cluster_timestamp }
    }
}

impl From<proto::ApplicationId> for ApplicationId {
    fn from(id: proto::ApplicationId) -> Self {
        Self { number: id.id, cluster_timestamp: id.cluster_timestamp }
    }
}

impl From<ContainerId> for proto::ContainerId {
    fn from(id: ContainerId) -> Self {
        Self { attempt: proto::AttemptId { application: id.application.into(), attempt: id.attempt }, id: id.number }
    }
}

impl From<proto::ContainerId> for ContainerId {
    fn from(id: proto::ContainerId) -> Self {
        Self { application: id.attempt.application.into(), attempt: id.attempt.attempt, number: id.id }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_read_back_as_written() {
        for text in ["container_1700000000000_0001_01_000003", "container_e17_1700000000000_12345_02_1000001"] {
            assert_eq!(text.parse::<ContainerId>().unwrap().to_string(), text);
        }
        let id: ContainerId = "container_e02_5_0007_01_000003".parse().unwrap();
        assert_eq!(proto::ContainerId::from(id).id, 2 * (1 << 40) + 3);
        assert_eq!(id.application, "application_5_0007".parse().unwrap());
    }

    #[test]
    fn other_text_is_no_id() {
        for text in ["", "container_", "container_e_1_2_3_4", "container_1_2_3", "application_1", "clicks_1"] {
            assert!(text.parse::<ContainerId>().is_err() && text.parse::<ApplicationId>().is_err(), "{text}");
        }
    }
}
