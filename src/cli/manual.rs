//! Examples for the help, the man page, and shell completions.

use std::io::{self, Write};

use clap::Command;
use clap_complete::env::Shells;
use clap_mangen::Man;

pub const COMPLETION_VARIABLE: &str = "QX_COMPLETE";
const EXIT_CODES: &str = "Exit codes: 0 done, 1 failed, 2 bad usage or config, 3 refused as unsafe, 4 partly done,\n\
    5 doctor found something.";

/// Each with the command whose help shows it.
#[rustfmt::skip]
const EXAMPLES: &[(&str, &str)] = &[
    ("", "qx amqp://me@rabbit.internal/shop         # Browse a vhost"),
    ("", "qx doctor                                 # Find the queue in trouble"),
    ("", "qx browse orders.dlq                      # Open on a queue's messages"),
    ("", "qx peek orders.dlq -n all --grep 48213    # Find one order, and leave the queue as it was"),
    ("", "qx group orders.dlq                       # See which errors make up a queue"),
    ("", "qx replay orders.dlq --grep timeout       # Send some back; qx undo reverses it"),
    ("browse", "qx browse orders.dlq --profile prod"),
    ("open", "qx open orders.jsonl.zst"),
    ("doctor", "qx doctor --all-vhosts -o json"),
    ("peek", "qx peek orders.dlq -n all -o jsonl"),
    ("peek", "qx peek orders.dlq --where '.body.total > 100' --column id=.body.orderId"),
    ("group", "qx group orders.dlq --by .body.customer.country"),
    ("search", "qx search '*.dlq' --grep 48213"),
    ("copy", "qx copy orders.dlq --to orders.dlq --to-profile staging -n 10"),
    ("move", "qx move orders.dlq --to parking --grep OutOfStock"),
    ("move", "qx move orders.dlq --to parking --shovel"),
    ("delete", "qx delete orders.dlq --where '.body.orderId == 48213'"),
    ("purge", "qx purge parking"),
    ("replay", "qx replay orders.dlq --grep timeout --rate 50"),
    ("edit", "qx edit orders.dlq --grep 48213 --to-origin"),
    ("edit", "qx edit orders.dlq --jq '.body.currency = \"EUR\"' --dry-run"),
    ("publish", "qx publish --to emails --body hello -H retries:=0"),
    ("call", "qx call --to prices --body MUG-350 --timeout 2s"),
    ("export", "qx export orders.dlq orders.jsonl.zst"),
    ("import", "qx import orders.jsonl.zst --to orders.dlq --profile staging"),
    ("undo", "qx undo --dry-run"),
    ("history", "qx history -o csv"),
    ("tap", "qx tap shop 'order.*' --grep 48213 --save seen.jsonl"),
    ("queues", "qx queues --sort ready"),
    ("queues", "qx queues show orders.dlq"),
    ("queues", "qx queues create parking --type quorum"),
    ("connections", "qx connections close invoicer-2 --reason 'hung since noon'"),
    ("unacked", "qx unacked invoices"),
    ("exchanges", "qx exchanges show shop"),
    ("bindings", "qx bindings create shop parking 'error.#'"),
    ("route", "qx route shop order.paid --header region=eu"),
    ("users", "qx users create oncall --tags monitoring"),
    ("permissions", "qx permissions set oncall --read '.*'"),
    ("policies", "qx policies set dead-letters '^orders' dead-letter-exchange=dlx"),
    ("definitions", "qx definitions diff --to-profile staging"),
    ("profile", "qx profile add prod --url amqps://oncall@rabbit.internal/shop --read-only --colour red"),
    ("completions", "qx completions bash"),
];

fn examples(command: &str) -> Option<String> {
    let lines: String = EXAMPLES
        .iter()
        .filter(|(own, _)| *own == command)
        .map(|(_, line)| format!("\n  {line}"))
        .collect();
    (!lines.is_empty()).then(|| format!("Examples:{lines}"))
}

pub fn with_examples(qx: Command) -> Command {
    let qx = qx.mut_subcommands(|command| {
        examples(command.get_name()).into_iter().fold(command, Command::after_help)
    });
    qx.after_help(format!("{}\n\n{EXIT_CODES}", examples("").unwrap_or_default()))
}

pub fn print_completions(shell: &str) -> io::Result<()> {
    let shells = Shells::builtins();
    let completer =
        shells.completer(shell).ok_or(io::Error::other("no completions for that shell"))?;
    completer.write_registration(COMPLETION_VARIABLE, "qx", "qx", "qx", &mut io::stdout())
}

/// One page, with a section for each command.
pub fn print_man_page(qx: Command) -> io::Result<()> {
    let (mut page, whole) = (Vec::new(), Man::new(qx.clone()));
    whole.render_title(&mut page)?;
    whole.render_name_section(&mut page)?;
    whole.render_synopsis_section(&mut page)?;
    whole.render_options_section(&mut page)?;
    page.extend(b".SH COMMANDS\n");
    qx.get_subcommands().try_for_each(|command| describe(command.clone(), "qx", &mut page))?;
    writeln!(
        page,
        ".SH EXAMPLES\n.nf\n{}\n.fi",
        qx.get_after_help().map(ToString::to_string).unwrap_or_default().replace('-', "\\-")
    )?;
    io::stdout().write_all(&page)
}

fn describe(command: Command, parent: &str, page: &mut Vec<u8>) -> io::Result<()> {
    // Its flags and verbs are only defined once it is built.
    let mut command = command.disable_help_flag(true).disable_help_subcommand(true);
    command.build();
    let (name, mut options) = (format!("{parent} {}", command.get_name()), Vec::new());
    writeln!(page, ".SS \"{name}\"\n{}.", command.get_about().unwrap_or_default())?;
    Man::new(command.clone()).render_options_section(&mut options)?;
    options
        .split_inclusive(|&byte| byte == b'\n')
        .filter(|line| !line.starts_with(b".SH"))
        .for_each(|line| page.extend(line));
    command.get_after_help().into_iter().try_for_each(|examples| {
        writeln!(page, ".PP\n.nf\n{}\n.fi", examples.to_string().replace('-', "\\-"))
    })?;
    command.get_subcommands().try_for_each(|verb| describe(verb.clone(), &name, page))
}

#[cfg(test)]
#[test]
fn every_example_in_the_help_and_the_docs_is_a_command_line_that_qx_takes() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = root
        .join("docs")
        .read_dir()
        .unwrap()
        .map(|file| file.unwrap().path())
        .chain([root.join("README.md")]);
    let pages: String = pages
        .filter_map(|page| std::fs::read_to_string(page).ok())
        .collect::<String>()
        .replace("\\\n", " ");
    let in_docs =
        pages.split("```sh\n").skip(1).flat_map(|block| block.split("```").next().unwrap().lines());
    let lines: Vec<_> = EXAMPLES
        .iter()
        .map(|(_, line)| *line)
        .chain(in_docs)
        .filter(|line| line.starts_with("qx "))
        .collect();
    assert!(lines.len() > EXAMPLES.len());
    for line in lines {
        let words = shlex::split(line)
            .unwrap()
            .into_iter()
            .take_while(|word| !["|", ">", "<", "&&"].contains(&&**word));
        super::args::matches(words.map(Into::into))
            .unwrap_or_else(|error| panic!("{line}\n{error}"));
    }
}
