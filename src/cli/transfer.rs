//! copy, move, delete, purge and replay.

use std::process::ExitCode;

use super::Shell;
use super::confirm::ConfirmArgs;
use super::failure::{Failure, PARTLY_DONE, USAGE};
use crate::broker::QueueName;
use crate::config::{Endpoint, Profile, Top};
use crate::ops::admin;
use crate::ops::peek::Request;
use crate::ops::send::Target;
use crate::ops::transfer::{Intent, Survey, Verb, parse_rate};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Destination")]
pub struct TargetArgs {
    /// The queue to send to
    #[arg(long, value_name = "QUEUE", required_unless_present = "exchange")]
    to: Option<QueueName>,
    /// The exchange to send to
    #[arg(long, visible_alias = "to-exchange", conflicts_with = "to", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    exchange: Option<String>,
    /// The routing key for the exchange [default: each message's own]
    #[arg(long, visible_alias = "routing-key", conflicts_with = "to")]
    key: Option<String>,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Destination")]
pub struct ElsewhereArgs {
    /// The destination's vhost
    #[arg(long, value_name = "VHOST")]
    to_vhost: Option<String>,
    /// The destination's broker. `env` takes it from QX_TO_URL, out of other users' sight
    #[arg(long, value_name = "URL")]
    to_url: Option<String>,
    /// The destination's profile
    #[arg(long, value_name = "NAME", conflicts_with = "to_url", add = super::setup::profile_names())]
    to_profile: Option<String>,
    /// That broker's management API
    #[arg(long, value_name = "URL", env = "QX_TO_MANAGEMENT_URL", hide_env_values = true)]
    to_management_url: Option<String>,
}

#[derive(Clone, Copy, clap::Args)]
pub struct RateArgs {
    /// Send at most this many messages a second
    #[arg(long, value_name = "N", value_parser = parse_rate, allow_negative_numbers = true)]
    pub rate: Option<f64>,
}

#[derive(clap::Args)]
pub struct SendingArgs {
    #[command(flatten)]
    pub confirm: ConfirmArgs,
    #[command(flatten)]
    rate: RateArgs,
    #[command(flatten)]
    pub target: TargetArgs,
    /// Create the queue if there is none: durable, and of the vhost's default type
    #[arg(long, conflicts_with = "exchange", help_heading = "Destination")]
    create: bool,
}

#[derive(clap::Args)]
pub struct SendArgs {
    queue: QueueName,
    #[command(flatten)]
    sending: SendingArgs,
    #[command(flatten)]
    elsewhere: ElsewhereArgs,
}

#[derive(clap::Args)]
pub struct MoveArgs {
    /// Hand the move to the broker's shovel, and follow it. Nothing is saved for undo
    #[arg(long, conflicts_with_all = ["rate", "exchange", "create"])]
    shovel: bool,
    #[command(flatten)]
    send: SendArgs,
}

#[derive(clap::Args)]
pub struct DeleteArgs {
    queue: QueueName,
    #[command(flatten)]
    confirm: ConfirmArgs,
}

#[derive(clap::Args)]
pub struct PurgeArgs {
    queue: QueueName,
    /// Leave it to the broker, which is instant at any size, and save nothing
    #[arg(long)]
    no_undo: bool,
    #[command(flatten)]
    confirm: ConfirmArgs,
}

#[derive(clap::Args)]
pub struct ReplayArgs {
    queue: QueueName,
    /// Where to send those whose origin is not known [default: they stay]
    #[arg(long, value_name = "QUEUE")]
    fallback: Option<QueueName>,
    #[command(flatten)]
    confirm: ConfirmArgs,
    #[command(flatten)]
    rate: RateArgs,
}

impl TargetArgs {
    pub fn target(&self) -> Target {
        let Self { to, exchange, key } = self.clone();
        to.map_or(Target::Exchange { name: exchange.unwrap_or_default(), key }, Target::Queue)
    }
}

impl ElsewhereArgs {
    pub fn endpoint(self, shell: &Shell) -> Result<Option<Endpoint>, Failure> {
        let url = match self.to_url.as_deref() {
            Some("env") => Some(std::env::var("QX_TO_URL").unwrap_or_default()),
            _ => self.to_url,
        };
        let endpoint = match (url, self.to_profile) {
            (Some(url), _) if url.is_empty() => {
                return Err(Failure::new(USAGE, "the destination's URL is empty"));
            }
            (Some(url), _) => Profile {
                url,
                management_url: self.to_management_url.unwrap_or_default(),
                ..Profile::default()
            }
            .endpoint()?,
            (None, Some(name)) => {
                shell.setup.config.profile(&name).map_err(Failure::usage)?.endpoint()?
            }
            (None, None) if self.to_vhost.is_none() => return Ok(None),
            (None, None) => shell.setup.endpoint.clone(),
        };
        Ok(Some(self.to_vhost.map_or(Ok(endpoint.clone()), |vhost| endpoint.with_vhost(&vhost))?))
    }
}

impl SendingArgs {
    pub fn intent(
        &self,
        shell: &Shell,
        queue: QueueName,
        verb: impl FnOnce(Target) -> Verb,
    ) -> Intent {
        Intent {
            rate: self.rate.rate,
            may_create: self.create,
            ..intent(shell, queue, verb(self.target.target()))
        }
    }
}

impl SendArgs {
    fn intent(
        self,
        verb: fn(Target) -> Verb,
        shell: &Shell,
    ) -> Result<(Intent, ConfirmArgs), Failure> {
        let plain = self.sending.intent(shell, self.queue, verb);
        Ok((Intent { elsewhere: self.elsewhere.endpoint(shell)?, ..plain }, self.sending.confirm))
    }

    pub async fn copy(self, shell: &Shell) -> Result<ExitCode, Failure> {
        let (intent, confirm) = self.intent(Verb::Copy, shell)?;
        run(shell, intent, confirm).await
    }
}

impl MoveArgs {
    pub async fn run(self, shell: &Shell) -> Result<ExitCode, Failure> {
        let (intent, confirm) = self.send.intent(Verb::Move, shell)?;
        if !self.shovel {
            return run(shell, intent, confirm).await;
        }
        shell.take_no_selection("a shovel moves the whole queue")?;
        confirm
            .alter(shell, &intent.request.queue.clone(), async |session, _| {
                admin::Plan::shovelling(session, intent).await
            })
            .await
    }
}

impl DeleteArgs {
    pub async fn run(self, shell: &Shell) -> Result<ExitCode, Failure> {
        run(shell, intent(shell, self.queue, Verb::Delete), self.confirm).await
    }
}

impl PurgeArgs {
    pub async fn run(self, shell: &Shell) -> Result<ExitCode, Failure> {
        shell.take_no_selection("purge takes the whole queue; `qx delete` takes part of it")?;
        run(shell, intent(shell, self.queue, Verb::Purge { for_good: self.no_undo }), self.confirm)
            .await
    }
}

impl ReplayArgs {
    pub async fn run(self, shell: &Shell) -> Result<ExitCode, Failure> {
        run(
            shell,
            Intent {
                rate: self.rate.rate,
                ..intent(shell, self.queue, Verb::Replay { fallback: self.fallback })
            },
            self.confirm,
        )
        .await
    }
}

pub fn intent(shell: &Shell, queue: QueueName, verb: Verb) -> Intent {
    Intent {
        verb,
        request: shell.request(queue, Top::All),
        elsewhere: None,
        rate: None,
        may_create: false,
    }
}

/// Surveys the queue first, unless nobody will read the plan and every message goes.
pub async fn run(shell: &Shell, intent: Intent, confirm: ConfirmArgs) -> Result<ExitCode, Failure> {
    confirm.check(shell)?;
    let filter = shell.options.filter.clone();
    let is_unread =
        confirm.yes && !confirm.dry_run || matches!(intent.verb, Verb::Purge { for_good: true });
    if is_unread && filter.is_empty() && intent.verb.is_blind() {
        return confirm.carry_out(shell, intent, None).await;
    }
    let removes = intent.verb.operation().removes();
    if is_unread && removes {
        return confirm.carry_out_in_one_read(shell, intent).await;
    }
    // A run that takes all of what it reads requeues nothing.
    let reserved_deliveries = u64::from(removes && !filter.is_empty() && !confirm.dry_run);
    let request = Request { reserved_deliveries, ..intent.request.clone() };
    let (surveyed, cancel) = (intent.clone(), shell.cancel().clone());
    let survey = move |feed| Survey::of(feed, &filter, &surveyed, &cancel);
    let (survey, look) = shell.scan(&request, &shell.options.filter, survey).await?;
    if !look.is_sound() || shell.cancel().is_cancelled() {
        return Err(Failure::new(PARTLY_DONE, "the read fell short, so nothing was changed"));
    }
    let code = confirm.carry_out(shell, intent, Some(survey)).await?;
    Ok(if look.is_complete() { code } else { PARTLY_DONE.into() })
}
