//! Creates one object, or all of a definitions file's that are missing.

use futures_util::{StreamExt, stream};

use tokio_util::sync::CancellationToken;

use super::{Work, assess_policy, missing};
use crate::broker::management::{Kind, Management, Object};
use crate::display::{count, counted};
use crate::ops::definitions::{Definitions, Difference, changes};
use crate::ops::transfer::{ChangeError, Description, Progress, Report, count_reason};
use crate::ops::{Notice, Risk, RiskKind, Session};

const MOST_SHOWN: usize = 200;
/// Nothing is deleted to make room, and an existing user keeps its password.
fn can_be_replaced(kind: Kind) -> bool {
    !matches!(kind, Kind::Queue | Kind::Exchange | Kind::User)
}

pub(super) async fn plan_one(
    session: &Session,
    object: Object,
) -> Result<(Description, Work), ChangeError> {
    let api = session.api()?;
    let mut description =
        Description { headline: format!("Create {object}"), count: 1, ..Description::default() };
    if object.kind.is_in_a_vhost() {
        description.headline += &format!(" in vhost {}", object.fields.text("vhost"));
    }
    match api.find(&object).await?.map(|old| changes(&old, &object)) {
        None => {
            description.diff = object
                .settings()
                .iter()
                .map(|(field, value)| format!("+ {field}: {value}"))
                .collect()
        }
        Some(_) if object.kind == Kind::User => {
            return Err(ChangeError::Failed(format!("{object} exists already")));
        }
        Some(changes) if changes.is_empty() => {
            description.notices.push(Notice::info("It exists already, just so."));
            return Ok((
                Description { count: 0, ..description },
                Work::Create(Vec::new(), Vec::new()),
            ));
        }
        Some(changes) if !can_be_replaced(object.kind) => {
            return Err(ChangeError::Failed(format!(
                "{object} exists already, and differs ({})",
                changes.join("; ")
            )));
        }
        Some(changes) => {
            description.headline = description.headline.replacen("Create", "Change", 1);
            description.diff = changes.iter().map(|change| format!("~ {change}")).collect();
        }
    }
    if object.kind == Kind::Policy {
        assess_policy(session, &object, true, &mut description).await?;
    }
    Ok((description, Work::Create(vec![object], Vec::new())))
}

pub(super) async fn plan_import(
    session: &Session,
    wanted: Definitions,
) -> Result<(Description, Work), ChangeError> {
    let api = session.api()?;
    let existing =
        Definitions::of(api.definitions().await?.0, api.vhost()).map_err(ChangeError::Failed)?;
    let (mut description, mut objects, mut left_out, mut changed) =
        (Description::default(), Vec::new(), Vec::new(), 0);
    let place = |object: &Object| {
        Some(object.fields.text("vhost"))
            .filter(|vhost| !vhost.is_empty())
            .map(|vhost| format!(" in {vhost}"))
            .unwrap_or_default()
    };
    for difference in existing.compare(wanted) {
        let (line, mut object) = match difference {
            Difference::OnlyHere(_) => continue,
            Difference::OnlyThere(new) => (format!("+ {new}{}", place(&new)), new),
            Difference::Differs { here, there } if can_be_replaced(there.kind) => {
                changed += 1;
                (
                    format!("~ {there}{}: {}", place(&there), changes(&here, &there).join("; ")),
                    there,
                )
            }
            Difference::Differs { here, there } => {
                left_out.push(format!(
                    "{there}{} exists, and differs ({})",
                    place(&there),
                    changes(&here, &there).join("; ")
                ));
                continue;
            }
        };
        match object.kind {
            Kind::Parameter if object.fields.at("value").to_string().contains("***") => {
                left_out.push(format!("the file has no password for {object}"));
                continue;
            }
            Kind::Parameter if object.fields.text("component") == "operator_policy" => {
                description.risks.push(Risk::new(
                    RiskKind::Policy,
                    &object,
                    format!("{object} can make queues drop messages"),
                ))
            }
            Kind::Parameter if object.fields.text("component") == "shovel" => {
                let [from, to] = [["src-queue", "src-exchange"], ["dest-queue", "dest-exchange"]]
                    .map(|keys| {
                        keys.map(|key| object.fields.text(&format!("value.{key}"))).concat()
                    });
                description.risks.push(Risk::new(
                    RiskKind::Shovel,
                    &object,
                    format!("{object} starts at once, moving messages from '{from}' to '{to}'"),
                ));
            }
            Kind::Parameter if object.fields.text("component").starts_with("federation-") => {
                description.risks.push(Risk::new(
                    RiskKind::Shovel,
                    &object,
                    format!("{object} takes effect at once, and a federated queue takes messages from its upstream"),
                ))
            }
            Kind::Parameter => description
                .notices
                .push(Notice::warning(format!("The {object} takes effect at once."))),
            Kind::Policy => assess_policy(session, &object, true, &mut description).await?,
            Kind::User
                if object.fields.at("password_hash").is_null()
                    && object.fields.at("password").is_null() =>
            {
                description.notices.push(Notice::warning(format!(
                    "The file has no password for {object}, who gets none."
                )));
                object.fields.set("password_hash", "");
            }
            _ => {}
        }
        description.diff.extend((objects.len() < MOST_SHOWN).then_some(line));
        objects.push(object);
    }
    description.diff.extend(
        objects
            .len()
            .checked_sub(MOST_SHOWN + 1)
            .map(|more| format!("… and {} more", count(more as u64 + 1))),
    );
    description.notices.extend(
        left_out
            .iter()
            .take(MOST_SHOWN)
            .map(|why| Notice::warning(format!("Left as it is: {why}."))),
    );
    description.count = objects.len() as u64;
    description.headline = format!(
        "Import definitions: create {}, change {}, delete none",
        count(description.count.saturating_sub(changed)),
        count(changed)
    );
    Ok((description, Work::Create(objects, left_out)))
}

pub(super) async fn run(
    api: &Management,
    objects: &[Object],
    left_out: Vec<String>,
    progress: &Progress,
    cancel: &CancellationToken,
) -> Result<Report, ChangeError> {
    if let ([object], []) = (objects, &left_out[..]) {
        api.create(object).await.map_err(missing(object))?;
        return Ok(Report::summed_up(1, format!("Set up {object}.")));
    }
    progress.start(objects.len() as u64);
    let (mut done, mut problems) = (0, Default::default());
    for of_a_kind in objects.chunk_by(|a, b| a.kind == b.kind) {
        let create = |index: usize| async move {
            api.create(&of_a_kind[index]).await.map_err(|error| {
                format!("{}: {}", of_a_kind[index], missing(&of_a_kind[index])(error))
            })
        };
        let mut outcomes =
            stream::iter((0..of_a_kind.len()).take_while(|_| !cancel.is_cancelled()))
                .map(create)
                .buffer_unordered(8);
        while let Some(outcome) = outcomes.next().await {
            progress.advance(1);
            outcome.map_or_else(|why| count_reason(&mut problems, why, 1), |()| done += 1);
        }
    }
    let undone = objects.len() as u64 - done + left_out.len() as u64;
    let mut report = Report::summed_up(
        done,
        format!(
            "Set up {}{}.",
            counted(done, "object"),
            if undone > 0 { format!(", but not {}", count(undone)) } else { String::new() }
        ),
    );
    report.more.extend(problems.into_keys().map(Notice::failure));
    report.is_troubled = undone > 0;
    Ok(report)
}
