use std::process::{Child, Command};
use std::thread::sleep;
use std::time::Duration;

use rig::{Broker, Dice, Relay, Vhost};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill,
    Hangup,
    CutLink,
    /// For a second, and then it is cut or works again.
    StalledLink,
    /// For good: qx has to notice by itself.
    FrozenLink,
    QueueDeleted,
    FullDisk,
    SecondQx,
    MemoryAlarm,
    DiskAlarm,
    Restart,
    LeaderLost,
    /// Between qx's node and the others, for an instant or a second.
    Partition,
    /// The memory watermark is close above what the node uses.
    LowMemory,
    /// After qx has run several times, the application fails each message for half of its limit.
    FailingApplication,
}

pub struct Scene<'a> {
    pub vhost: &'a Vhost,
    pub nodes: &'a [Broker],
    /// The node that the queues were declared on, and so their leader.
    pub home: &'a Broker,
    pub links: &'a [Relay; 2],
    pub doomed_queue: &'a str,
}

impl Fault {
    /// Those that take many seconds are rarer.
    pub fn draw(dice: &mut Dice, is_cluster: bool) -> Self {
        let crash = if is_cluster { (Self::LeaderLost, 8) } else { (Self::Restart, 3) };
        let weights = [
            (Self::Kill, 26),
            (Self::Hangup, 14),
            (Self::CutLink, 20),
            (Self::StalledLink, 6),
            (Self::FrozenLink, 1),
            (Self::QueueDeleted, 9),
            (Self::FullDisk, 9),
            (Self::SecondQx, 11),
            (Self::MemoryAlarm, 2),
            (Self::DiskAlarm, 2),
            (Self::LowMemory, if is_cluster { 0 } else { 1 }),
            (Self::FailingApplication, 7),
            (Self::Partition, if is_cluster { 90 } else { 0 }),
            crash,
        ];
        dice.pick(
            &weights
                .into_iter()
                .flat_map(|(fault, weight)| std::iter::repeat_n(fault, weight))
                .collect::<Vec<_>>(),
        )
    }

    pub fn is_a_crash(self) -> bool {
        matches!(self, Self::Restart | Self::LeaderLost)
    }

    pub fn hits_everyone(self) -> bool {
        self.is_a_crash()
            || self.alarm().is_some()
            || matches!(self, Self::Partition | Self::LowMemory)
    }

    fn alarm(self) -> Option<&'static str> {
        [(Self::MemoryAlarm, "memory"), (Self::DiskAlarm, "disk")]
            .into_iter()
            .find(|(fault, _)| *fault == self)
            .map(|(_, resource)| resource)
    }

    /// Whether qx gets to requeue what it holds.
    pub fn allows_requeue(self) -> bool {
        matches!(self, Self::Hangup | Self::SecondQx | Self::FullDisk)
    }

    /// Those that do nothing here are present from the start, or come after qx.
    pub fn inject(self, qx: &mut Child, scene: &Scene<'_>, dice: &mut Dice) {
        match self {
            Self::Kill => qx.kill().unwrap(),
            Self::Hangup => _ = Command::new("kill").args(["-HUP", &qx.id().to_string()]).status(),
            Self::CutLink => scene.links.iter().for_each(Relay::cut),
            Self::FrozenLink => scene.links.iter().for_each(Relay::freeze),
            Self::StalledLink => {
                scene.links.iter().for_each(Relay::freeze);
                sleep(Duration::from_secs(1));
                scene.links.iter().for_each(dice.pick(&[Relay::cut as fn(&Relay), Relay::thaw]));
            }
            Self::QueueDeleted => {
                _ = scene.home.api(
                    "DELETE",
                    &["queues", &scene.vhost.name, scene.doomed_queue],
                    &serde_json::Value::Null,
                )
            }
            Self::Restart | Self::LeaderLost => scene.home.kill(),
            // Raising one takes longer than most operations, so the link waits for it.
            Self::MemoryAlarm | Self::DiskAlarm => {
                scene.links.iter().for_each(Relay::freeze);
                self.alarm().into_iter().for_each(|resource| scene.home.set_alarm(resource, true));
                scene.links.iter().for_each(Relay::thaw);
            }
            Self::Partition => {
                scene.links.iter().for_each(Relay::freeze);
                scene.vhost.broker.start_partition(dice.pick(&[0, 1000, 1000]));
                scene.links.iter().for_each(Relay::thaw);
            }
            Self::FullDisk | Self::SecondQx | Self::LowMemory | Self::FailingApplication => {}
        }
    }

    /// Only after qx has ended, so that it never ends just because the fault did.
    pub fn heal(self, scene: &Scene<'_>) {
        scene.links.iter().for_each(Relay::cut);
        self.alarm().into_iter().for_each(|resource| scene.home.set_alarm(resource, false));
        if self == Self::Partition {
            scene.nodes.iter().for_each(Broker::wait_until_connected);
        }
        if self.is_a_crash() {
            scene.home.revive();
        }
    }
}
