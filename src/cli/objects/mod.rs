//! The commands that list, show, create and delete a broker's objects.

mod args;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

pub use args::Command;
use args::*;

use super::Shell;
use super::boards::{RowArgs, show};
use super::confirm::{ConfirmArgs, explained};
use super::failure::{Failure, USAGE};
use crate::broker::QueueName;
use crate::broker::management::{Kind, Object};
use crate::ops::admin::{self, Alteration, compose};
use crate::ops::boards::queues::{self, Folding};
use crate::ops::boards::{Journey, List, Subject};

pub async fn run(command: Command, shell: &Shell) -> Result<ExitCode, Failure> {
    let report = async |subject: Subject, output| {
        show(shell, subject.clone(), subject.lists(), output).await
    };
    let create = async |object: Result<Object, String>, confirm| {
        alter(shell, object.map(Alteration::Create), confirm).await
    };
    let delete = async |kind, Named { name, confirm }| {
        alter(shell, Ok(Alteration::Remove(compose::named(kind, &name))), confirm).await
    };
    let (rows, subject, list) = match command {
        Command::Overview(output) => {
            return show(shell, Subject::Broker, &[List::Nodes], output).await;
        }
        Command::Queues(QueueArgs { group, listed }) => {
            return match listed.verb {
                None => list_queues(shell, group, &listed.rows).await,
                Some(QueueVerb::Show(shown)) => {
                    report(Subject::Queue(shown.name), shown.output).await
                }
                Some(QueueVerb::Delete(named)) => delete(Kind::Queue, named).await,
                Some(QueueVerb::Create {
                    kind,
                    declared: Declared { named, transient, auto_delete, argument },
                }) => {
                    let queue = named.name.parse().map_err(String::from).and_then(|name| {
                        compose::queue(
                            &name,
                            &kind.unwrap_or_default(),
                            !transient,
                            auto_delete,
                            &argument,
                        )
                    });
                    create(queue, named.confirm).await
                }
            };
        }
        Command::Connections(Listed { verb: Some(verb), .. }) => {
            return match verb {
                ConnectionVerb::Close { reason, named } => {
                    alter(
                        shell,
                        Ok(Alteration::Close { connection: named.name, reason }),
                        named.confirm,
                    )
                    .await
                }
                ConnectionVerb::Show(Shown { name, output }) => {
                    let found = explained(
                        shell,
                        &QueueName::placeholder(),
                        admin::find_connection(shell.api().await?, &name).await,
                    )
                    .await?;
                    report(Subject::Connection(found.text("name").into()), output).await
                }
            };
        }
        Command::Exchanges(Listed { verb: Some(verb), .. }) => {
            return match verb {
                ExchangeVerb::Show(shown) => {
                    report(Subject::Exchange(shown.name), shown.output).await
                }
                ExchangeVerb::Delete(named) => delete(Kind::Exchange, named).await,
                ExchangeVerb::Create {
                    kind,
                    internal,
                    declared: Declared { named, transient, auto_delete, argument },
                } => {
                    create(
                        compose::exchange(
                            &named.name,
                            &kind,
                            [!transient, auto_delete, internal],
                            &argument,
                        ),
                        named.confirm,
                    )
                    .await
                }
            };
        }
        Command::Bindings(Listed { verb: Some(verb), .. }) => {
            let (alteration, args): (fn(_) -> _, _) = match verb {
                BindingVerb::Create(args) => (Alteration::Create, args),
                BindingVerb::Delete(args) => (Alteration::Remove, args),
            };
            let binding = compose::binding(
                &args.exchange,
                &args.destination,
                args.to_exchange,
                &args.key,
                &args.argument,
            );
            return alter(shell, binding.map(alteration), args.confirm).await;
        }
        Command::Vhosts(Listed { verb: Some(verb), .. }) => {
            return match verb {
                VhostVerb::Create(named) => {
                    create(Ok(compose::named(Kind::Vhost, &named.name)), named.confirm).await
                }
                VhostVerb::Delete(named) => delete(Kind::Vhost, named).await,
            };
        }
        Command::Users(Listed { verb: Some(verb), .. }) => {
            return match verb {
                UserVerb::Delete(named) => delete(Kind::User, named).await,
                UserVerb::Create { tags, no_password, named } => {
                    named.confirm.check(shell)?;
                    let password =
                        if no_password { String::new() } else { new_password(shell).await? };
                    create(Ok(compose::user(&named.name, &tags, &password)), named.confirm).await
                }
            };
        }
        Command::Permissions(Listed { verb: Some(verb), .. }) => {
            return match verb {
                PermissionVerb::Set { configure, write, read, named } => {
                    create(
                        Ok(compose::permissions(&named.name, [&configure, &write, &read])),
                        named.confirm,
                    )
                    .await
                }
                PermissionVerb::Delete(named) => delete(Kind::Permission, named).await,
            };
        }
        Command::Policies(Listed { verb: Some(verb), .. }) => {
            return match verb {
                PolicyVerb::Set { named, pattern, definition, apply_to, priority } => {
                    create(
                        compose::policy(&named.name, &pattern, &apply_to, priority, &definition),
                        named.confirm,
                    )
                    .await
                }
                PolicyVerb::Delete(named) => delete(Kind::Policy, named).await,
            };
        }
        Command::Route { exchange, key, header, rows } => {
            let journey = Journey::new(exchange, key, &header).map_err(Failure::usage)?;
            (rows, Subject::Route(journey), List::Destinations)
        }
        Command::Consumers { queue, rows } => {
            (rows, queue.map_or(Subject::Clients, Subject::Queue), List::Consumers)
        }
        Command::Unacked { queue, rows } => (rows, Subject::Queue(queue), List::Holders),
        Command::Connections(listed) => (listed.rows, Subject::Clients, List::Connections),
        Command::Channels(rows) => (rows, Subject::Clients, List::Channels),
        Command::Exchanges(listed) => (listed.rows, Subject::Exchanges, List::Exchanges),
        Command::Bindings(listed) => (listed.rows, Subject::Exchanges, List::Bindings),
        Command::Nodes(rows) => (rows, Subject::Broker, List::Nodes),
        Command::Vhosts(listed) => (listed.rows, Subject::Broker, List::Vhosts),
        Command::Users(listed) => (listed.rows, Subject::Broker, List::Users),
        Command::Permissions(listed) => (listed.rows, Subject::Broker, List::Permissions),
        Command::Policies(listed) => (listed.rows, Subject::Broker, List::Policies),
        Command::Shovels(rows) => (rows, Subject::Broker, List::Shovels),
        Command::Federation(rows) => (rows, Subject::Broker, List::Federation),
    };
    rows.list(shell, subject, list).await
}

async fn list_queues(
    shell: &Shell,
    folding: Option<Folding>,
    rows: &RowArgs,
) -> Result<ExitCode, Failure> {
    let all = shell.interruptibly(shell.session(None).await?.queues(drop)).await?;
    let all = all.map_err(|error| {
        Failure::failed(format!("can't list queues: {error}"))
            .and(["`qx peek QUEUE` works without the list."])
    })?;
    rows.print(
        shell,
        &folding.map_or_else(|| queues::listing(&all), |folding| queues::folded(&all, &folding)),
    )?;
    Ok(ExitCode::SUCCESS)
}

async fn alter(
    shell: &Shell,
    alteration: Result<Alteration, String>,
    confirm: ConfirmArgs,
) -> Result<ExitCode, Failure> {
    shell.take_no_selection("they select messages")?;
    let alteration = alteration.map_err(Failure::usage)?;
    let queue = if let Alteration::Remove(object) = &alteration {
        object.name().parse().ok()
    } else {
        None
    };
    confirm
        .alter(shell, &queue.unwrap_or_else(QueueName::placeholder), async |session, request| {
            admin::Plan::make(session, alteration, request).await
        })
        .await
}

async fn new_password(shell: &Shell) -> Result<String, Failure> {
    let read = || match io::stdin().is_terminal() {
        true => rpassword::prompt_password("The new user's password: "),
        false => io::stdin().lines().next().unwrap_or(Ok(String::new())),
    };
    Some(shell.blocking(read).await??).filter(|password| !password.is_empty()).ok_or(Failure::new(
        USAGE,
        "no password was given; --no-password creates a user without one",
    ))
}
