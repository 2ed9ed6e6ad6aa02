//! Deletes an object, after saving its definition and those that go with it.

use super::{Work, check_accepted, consequences, queue_removal};
use crate::archive::journal::{Heading, Operation};
use crate::broker::management::{Kind, Management, Object, Record};
use crate::display::counted;
use crate::ops::definitions::Definitions;
use crate::ops::peek::Request;
use crate::ops::transfer::{ChangeError, Description, Report};
use crate::ops::{Notice, Risk, RiskKind, Session};

pub(super) async fn plan(
    session: &Session,
    wanted: Object,
    request: &mut Request,
) -> Result<(Description, Work), ChangeError> {
    let api = session.api()?;
    if wanted.kind == Kind::Exchange
        && (wanted.name().is_empty() || wanted.name().starts_with("amq."))
    {
        return Err(ChangeError::failed("the broker's own exchanges can't be deleted"));
    }
    let place = Some(wanted.fields.text("vhost"))
        .filter(|vhost| !vhost.is_empty())
        .map(|vhost| format!(" in vhost {vhost}"))
        .unwrap_or_default();
    let object = api
        .find(&wanted)
        .await?
        .ok_or_else(|| ChangeError::Failed(format!("there is no {wanted}{place}")))?;
    let mut description = Description {
        headline: format!("Delete {object}{place}"),
        count: 1,
        ..Description::default()
    };
    let bindings = bindings_of(api, &object).await?;
    description.samples = bindings.iter().take(10).map(ToString::to_string).collect();
    description.notices.extend(
        (!bindings.is_empty()).then(|| {
            Notice::info(format!("With it: {}.", counted(bindings.len() as u64, "binding")))
        }),
    );
    match object.kind {
        Kind::Queue => {
            let observation =
                queue_removal::assess(session, &object, request, &mut description).await?;
            return Ok((description, Work::RemoveQueue(object, observation)));
        }
        Kind::Vhost => assess_vhost(api, &object, &mut description).await?,
        Kind::Policy => {
            consequences::assess_policy(session, &object, false, &mut description).await?
        }
        Kind::Exchange => {
            description.notices.push(Notice::warning("Publishing to it will fail."));
            description.risks.extend(consequences::assess_exchange_removal(api, &object).await?);
        }
        Kind::User | Kind::Permission
            if [object.name(), object.fields.text("user")]
                .contains(&&*session.endpoint.login.user) =>
        {
            description.risks.push(Risk::new(
                RiskKind::OwnLogin,
                &object,
                "this is the user that qx is logged in as",
            ))
        }
        _ => {}
    }
    let can_be_saved = !matches!(object.kind, Kind::Vhost | Kind::User);
    description.notices.extend(
        (!can_be_saved).then(|| Notice::error("Nothing is saved, so this can't be undone.")),
    );
    let saved = collect_definitions(api, &object, &bindings).await?;
    Ok((description, Work::Remove(object, can_be_saved.then_some(saved))))
}

/// Returns the definitions of `object` and of all that is deleted with it.
pub(super) async fn collect_definitions(
    api: &Management,
    object: &Object,
    bindings: &[Object],
) -> Result<Definitions, ChangeError> {
    let mut objects = Vec::new();
    // An auto-delete exchange goes with its last binding.
    for source in bindings
        .iter()
        .chain([object])
        .filter(|binding| binding.kind == Kind::Binding)
        .map(|binding| binding.fields.text("source"))
        .collect::<std::collections::BTreeSet<_>>()
    {
        let source =
            api.find(&super::compose::named(Kind::Exchange, source).within(api.vhost())).await?;
        objects.extend(
            source
                .filter(|source| source.fields.is("auto_delete"))
                .map(|source| source.definition()),
        );
    }
    objects.extend([object].into_iter().chain(bindings).map(Object::definition));
    Ok(Definitions { objects, is_of_one_vhost: false })
}

pub(super) async fn bindings_of(
    api: &Management,
    object: &Object,
) -> Result<Vec<Object>, ChangeError> {
    let bindings = match object.kind {
        Kind::Queue => api.queue_bindings(object.name()).await?,
        Kind::Exchange => api.exchange_bindings(object.name()).await?,
        _ => Vec::new(),
    };
    Ok(bindings
        .into_iter()
        .filter(|binding| !binding.text("source").is_empty())
        .map(|fields| Object { kind: Kind::Binding, fields })
        .collect())
}

async fn assess_vhost(
    api: &Management,
    vhost: &Object,
    description: &mut Description,
) -> Result<(), ChangeError> {
    let within = api.in_vhost(vhost.name());
    let list = async |path: &[&str]| api.list::<Record>(path, "disable_stats=true").await;
    let (exchanges, connections) =
        (["exchanges", vhost.name()], ["vhosts", vhost.name(), "connections"]);
    let (mut queues, exchanges, connections) =
        tokio::try_join!(within.live_queues(), list(&exchanges), list(&connections))?;
    let own_exchanges = exchanges.iter().filter(|exchange| {
        !exchange.text("name").is_empty() && !exchange.text("name").starts_with("amq.")
    });
    let messages = queues.iter().filter_map(|queue| queue.count("messages")).sum();
    let held = [
        (queues.len() as u64, "queue"),
        (messages, "message"),
        (own_exchanges.count() as u64, "exchange"),
        (connections.len() as u64, "connection"),
    ];
    description.notices.push(Notice::warning(format!(
        "It holds {}.",
        held.map(|(number, noun)| counted(number, noun)).join(", ")
    )));
    queues.sort_by_key(|queue| std::cmp::Reverse(queue.count("messages")));
    description.samples = queues
        .iter()
        .take(5)
        .map(|queue| {
            format!(
                "{}: {}",
                queue.text("name"),
                crate::display::count_or_unknown(queue.count("messages"))
            )
        })
        .collect();
    // The counts of all but classic queues lag, so a 0 doesn't prove that one is empty.
    if queues
        .iter()
        .any(|queue| queue.count("messages") != Some(0) || queue.text("type") != "classic")
    {
        description.risks.push(Risk::new(
            RiskKind::MessageLoss,
            vhost,
            "the messages in its queues are deleted for good",
        ));
    }
    description.passphrase = Some(vhost.name().into());
    Ok(())
}

pub(super) async fn run(
    session: &Session,
    object: &Object,
    saved: Option<Definitions>,
    request: &Request,
) -> Result<Report, ChangeError> {
    if object.kind == Kind::Vhost {
        // Messages may have arrived since the plan.
        let mut current = Description::default();
        assess_vhost(session.api()?, object, &mut current).await?;
        check_accepted(request, &current.risks)?;
    }
    let mut report = Report::summed_up(1, format!("Deleted {object}."));
    let Some(saved) = saved else {
        return Ok(session.api()?.remove(object).await.map(|()| report)?);
    };
    let heading = Heading {
        to: object.to_string(),
        definitions: Some(saved.document()),
        ..session.heading(Operation::Remove, String::new())
    };
    let writer = session.local.store.journal().begin(heading)?;
    writer.sync().await?;
    if let Err(error) = session.api()?.remove(object).await {
        writer.discard();
        return Err(error.into());
    }
    report.journal_id = Some(writer.id());
    report.more.extend(writer.finish(Default::default()).err().map(Notice::failure));
    Ok(report)
}
