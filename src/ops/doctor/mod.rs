//! Finds what is wrong with a broker, from the management API alone. `docs/doctor.md` has the rules.

mod cluster;
mod consumers;
mod dead_letters;
mod examination;
mod faults;
mod queues;

use std::cmp::Reverse;
use std::collections::HashSet;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

pub use faults::Fault;

use super::Level;
use super::boards::Place;
use crate::broker::management::{Management, ManagementError};
use examination::{Depths, Examination};

/// Just over the interval at which a broker refreshes its counts.
pub const INTERVAL: Duration = Duration::from_millis(5500);
const FORGOTTEN_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Finding {
    pub fault: Fault,
    /// Empty for what belongs to the whole broker.
    pub vhost: String,
    pub object: String,
    pub evidence: String,
    /// Where the next step starts.
    pub place: Place,
    /// How many messages it affects, to rank it among its like.
    weight: u64,
}

#[derive(Default)]
pub struct Diagnosis {
    pub findings: Vec<Finding>,
    /// What could not be checked, and why.
    pub gaps: Vec<String>,
    pub queues: u64,
    /// Whether it has not yet watched for long enough to tell a trend from a burst.
    pub is_early: bool,
}

/// Remembers one vhost's queue depths from one examination to the next.
#[derive(Default)]
pub struct Doctor {
    earlier: Vec<Depths>,
}

impl Finding {
    fn new(fault: Fault, object: &str, place: impl Into<Place>, evidence: String) -> Self {
        Self {
            fault,
            vhost: String::new(),
            object: object.into(),
            evidence,
            place: place.into(),
            weight: 0,
        }
    }

    pub fn severity(&self) -> &'static str {
        match self.fault.about().level {
            Level::Error => "critical",
            Level::Warning => "warning",
            Level::Info => "info",
        }
    }
}

impl Diagnosis {
    pub fn problems(&self) -> u64 {
        self.findings.iter().filter(|finding| finding.fault.about().level > Level::Info).count()
            as u64
    }

    /// Adds another vhost's.
    pub fn merge(mut self, other: Self) -> Self {
        self.findings
            .extend(other.findings.into_iter().filter(|finding| !finding.vhost.is_empty()));
        self.gaps.extend(
            other.gaps.into_iter().filter(|gap| !self.gaps.contains(gap)).collect::<Vec<_>>(),
        );
        self.queues += other.queues;
        self.rank();
        self
    }

    /// An object's lesser faults, often symptoms of its worst, come after the other objects' worst.
    fn rank(&mut self) {
        self.findings.sort_by(|a, b| {
            (a.fault, Reverse(a.weight), &a.object).cmp(&(b.fault, Reverse(b.weight), &b.object))
        });
        let mut seen = HashSet::new();
        let mut ranked: Vec<_> = self
            .findings
            .drain(..)
            .map(|finding| {
                let is_lesser = !seen.insert((finding.vhost.clone(), finding.object.clone()));
                ((finding.fault.about().level == Level::Info, is_lesser), finding)
            })
            .collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        self.findings = ranked.into_iter().map(|(_, finding)| finding).collect();
    }
}

impl Doctor {
    /// Counts the queues twice and then examines them, over about eleven seconds.
    pub async fn watch(api: &Management) -> Result<Diagnosis, ManagementError> {
        let (mut doctor, started) = (Self::default(), Instant::now());
        for round in 1..=2 {
            doctor
                .earlier
                .push(Depths::of(&api.live_queues().await?, started + INTERVAL * (round - 1)));
            sleep_until(started + INTERVAL * round).await;
        }
        doctor.examine(api).await
    }

    pub async fn examine(&mut self, api: &Management) -> Result<Diagnosis, ManagementError> {
        let now = Instant::now();
        self.earlier.retain(|depths| now - depths.at < FORGOTTEN_AFTER);
        let before = |moment: Instant| {
            self.earlier.iter().rfind(|depths| moment - depths.at >= Duration::from_secs(5))
        };
        let trail = before(now).and_then(|middle| Some([before(middle.at)?, middle]));
        let examination = Examination::take(api, now, trail).await?;
        let mut findings = [
            queues::findings(&examination),
            consumers::findings(&examination),
            cluster::of_vhost(&examination),
        ]
        .concat();
        findings.iter_mut().for_each(|finding| finding.vhost = api.vhost().into());
        findings.extend(cluster::of_broker(&examination));
        let mut diagnosis = Diagnosis {
            findings,
            queues: examination.queues.len() as u64,
            is_early: trail.is_none(),
            gaps: examination.gaps,
        };
        diagnosis.rank();
        self.earlier.push(examination.depths);
        Ok(diagnosis)
    }
}
