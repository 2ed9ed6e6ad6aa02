//! publish and call.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use super::Shell;
use super::confirm::{Answer, ConfirmArgs, explained};
use super::failure::Failure;
use super::messages::ListArgs;
use super::transfer::{SendingArgs, TargetArgs};
use crate::broker::QueueName;
use crate::encode::compose::Envelope;
use crate::message::Message;
use crate::ops;
use crate::ops::scan::Feed;
use crate::ops::send::Target;
use crate::ops::transfer::{Survey, Verb};
use crate::query::Filter;

/// RabbitMQ's own highest limit.
const LARGEST_BODY: u64 = 512 << 20;

#[derive(clap::Args)]
struct MessageArgs {
    /// The body [default: stdin]
    #[arg(long, value_name = "TEXT", conflicts_with = "file", allow_hyphen_values = true)]
    body: Option<String>,
    /// A file with the body
    #[arg(long)]
    file: Option<PathBuf>,
    /// NAME=TEXT, or NAME:=JSON for a number, a flag, a list or a table
    #[arg(long, short = 'H', value_name = "NAME=VALUE")]
    header: Vec<String>,
    /// Such as content_type=text/plain, priority=5, or delivery_mode=1 for a transient message
    #[arg(long, short = 'p', value_name = "NAME=VALUE")]
    property: Vec<String>,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    message: MessageArgs,
    /// Make a message of each line that isn't blank
    #[arg(long)]
    lines: bool,
    /// Publish each message this many times
    #[arg(long, default_value = "1", value_parser = clap::value_parser!(u64).range(1..=1_000_000_000))]
    count: u64,
    #[command(flatten)]
    sending: SendingArgs,
}

#[derive(clap::Args)]
pub struct CallArgs {
    #[command(flatten)]
    message: MessageArgs,
    /// How long to wait for the reply: seconds, or such as 500ms or 2m
    #[arg(long, default_value = "10", value_parser = parse_timeout)]
    timeout: Duration,
    #[command(flatten)]
    confirm: ConfirmArgs,
    #[command(flatten)]
    target: TargetArgs,
}

type Messages = Box<dyn Iterator<Item = io::Result<Message>> + Send>;

fn parse_timeout(text: &str) -> Result<Duration, &'static str> {
    let seconds = text
        .parse()
        .ok()
        .or_else(|| Some(text.parse::<jiff::SignedDuration>().ok()?.as_secs_f64()));
    seconds
        .filter(|seconds| (0.001..=86_400.0).contains(seconds))
        .map(Duration::from_secs_f64)
        .ok_or("expected a time from 1ms to 24h")
}

impl MessageArgs {
    /// Reads nothing until they are asked for.
    fn messages(self, target: &Target, by_line: bool) -> Result<Messages, Failure> {
        let (envelope, key) = (
            Envelope::new(&self.header, &self.property).map_err(Failure::usage)?,
            target.key().to_owned(),
        );
        let input: Box<dyn Read + Send> = match (self.body, self.file.filter(|path| path != "-")) {
            (Some(text), _) => Box::new(io::Cursor::new(text)),
            (_, Some(path)) => Box::new(
                std::fs::File::open(&path)
                    .map_err(|error| Failure::failed(format!("{}: {error}", path.display())))?,
            ),
            _ => Box::new(io::stdin()),
        };
        let bodies: Box<dyn Iterator<Item = io::Result<Vec<u8>>> + Send> = if by_line {
            let text = crate::archive::as_utf8(input);
            let lines = BufReader::new(text)
                .split(b'\n')
                .filter(|line| !line.as_ref().is_ok_and(|line| line.trim_ascii().is_empty()));
            Box::new(lines.map(|line| {
                line.map(|line| line.strip_suffix(b"\r").map(Vec::from).unwrap_or(line))
            }))
        } else {
            Box::new(std::iter::once_with(|| {
                let mut body = Vec::new();
                input.take(LARGEST_BODY + 1).read_to_end(&mut body).map(|_| body)
            }))
        };
        Ok(Box::new(bodies.map(move |body| match body? {
            body if body.len() as u64 > LARGEST_BODY => {
                Err(io::Error::other("the body is larger than any RabbitMQ takes, 512 MiB"))
            }
            body => envelope.around(&key, &body).map_err(io::Error::other),
        })))
    }
}

pub async fn run(args: Args, shell: &Shell) -> Result<ExitCode, Failure> {
    shell.take_no_selection("--count says how often to publish")?;
    args.sending.confirm.check(shell)?;
    let messages = args.message.messages(&args.sending.target.target(), args.lines)?;
    let feed = Feed::of_stored(Default::default(), messages);
    let verb = |target| Verb::Publish { target, times: args.count };
    let intent = args.sending.intent(shell, QueueName::placeholder(), verb);
    let (surveyed, cancel) = (intent.clone(), shell.cancel().clone());
    let (survey, _) =
        shell.blocking(move || Survey::of(feed, &Filter::default(), &surveyed, &cancel)).await??;
    args.sending.confirm.carry_out(shell, intent, Some(survey)).await
}

pub async fn call(args: CallArgs, shell: &Shell) -> Result<ExitCode, Failure> {
    args.confirm.check(shell)?;
    let target = args.target.target();
    let mut messages = args.message.messages(&target, false)?;
    let request = shell
        .blocking(move || messages.next())
        .await?
        .ok_or(Failure::failed("there is no request"))??;
    if args.confirm.ask(shell, &ops::call::describe(&target, &request)).await?
        == Answer::NothingToDo
    {
        return Ok(ExitCode::SUCCESS);
    }
    let reply = ops::call::call(
        shell.session(None).await?,
        &target,
        &request,
        args.timeout,
        shell.cancel(),
    )
    .await;
    let reply = match reply {
        Err(ops::transfer::ChangeError::Failed(why)) => return Err(Failure::failed(why)),
        reply => explained(shell, &QueueName::placeholder(), reply).await?,
    };
    let lens = shell.lenses.for_queue("")?;
    if args.confirm.output.format == super::output::Format::Table {
        let text = String::from_utf8_lossy(lens.inspect(1, &reply).body().bytes()).into_owned();
        text.lines()
            .try_for_each(|line| writeln!(io::stdout(), "{}", crate::display::line(line)))?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut printer = ListArgs::plain(args.confirm.output).printer(shell, Some(""))?;
    shell
        .blocking(move || {
            printer
                .print(Feed::of_stored(lens, std::iter::once(Ok(reply))))
                .and_then(|_| Ok(printer.finish()?))
        })
        .await??;
    Ok(ExitCode::SUCCESS)
}
