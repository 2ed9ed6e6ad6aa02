//! Decides what a tap binds to, so that it costs no message.

use std::collections::HashSet;

use super::Watched;
use super::wiring::{self, Wire, Wiring};
use crate::broker::management::{Definition, Policy};
use crate::ops::routing::Topology;
use crate::ops::transfer::ChangeError;
use crate::ops::{Notice, Session};

#[derive(Default)]
pub(super) struct Setup {
    pub wires: HashSet<Wire>,
    /// Whether the wires copy other queues' bindings, and so must follow them.
    pub mirrors: bool,
    pub policies: Vec<Policy>,
    pub notice: Option<Notice>,
}

/// With the risk that the user must accept, if there is one.
pub(super) async fn plan(
    session: &Session,
    Watched { exchange, key }: &Watched,
    accepts_hidden_returns: bool,
) -> Result<(Setup, Option<String>), ChangeError> {
    if exchange.is_empty() || exchange == "amq.default" {
        return Err(ChangeError::failed(
            "nothing can be bound to the default exchange; read the queue instead",
        ));
    }
    let plainly = |risk: String| {
        let wires = [Wire {
            exchange: exchange.clone(),
            key: key.clone(),
            arguments: Definition::default(),
        }]
        .into();
        (
            Setup {
                wires,
                notice: Some(Notice::warning(format!(
                    "Tapping {exchange}. Risk accepted: {risk}."
                ))),
                ..Setup::default()
            },
            Some(risk),
        )
    };
    let Ok(api) = session.api() else {
        return Ok(plainly("without the management API qx can't tell whether the tap would take an alternate exchange's messages, or hide returns from publishers".into()));
    };
    let (mut topology, [policies, _]) = (Topology::default(), api.policies().await?);
    topology.learn(api, exchange, &policies).await?;
    let router = topology.get(exchange).ok_or_else(|| {
        ChangeError::Failed(format!("there is no exchange '{exchange}' in vhost '{}'", api.vhost()))
    })?;
    if !wiring::makes_copies(router) {
        return Err(ChangeError::Harmful(format!(
            "an exchange of type {} may give the tap messages instead of their queue",
            router.kind()
        )));
    }
    let wiring = Wiring::mirror(&topology, exchange, key);
    // Only these types have a binding that matches every key.
    let can_see_all = router.kind() != "direct" || !key.contains(['*', '#']);
    let hides_returns =
        "a message that reaches only the tap is not returned to its publisher as unroutable";
    let (mut setup, risk) = match &wiring.with_alternate {
        _ if wiring.is_too_large() => {
            return Err(ChangeError::failed(
                "it has too many bindings to follow; name a routing key",
            ));
        }
        Some(owner) if wiring.wires.is_empty() => {
            return Err(ChangeError::Harmful(format!(
                "no binding matches, so all that the tap saw would be taken from the alternate exchange of '{owner}'"
            )));
        }
        None if router.exchange.auto_delete && router.bindings.is_empty() => {
            plainly(format!("'{exchange}' is auto-delete, and would go when the tap does"))
        }
        None if wiring.wires.is_empty() && can_see_all => {
            plainly(format!("no queue is bound for that key, and {hides_returns}"))
        }
        None if accepts_hidden_returns && can_see_all && !session.local.read_only => {
            plainly(hides_returns.into())
        }
        owner => {
            let risk = owner.as_ref().map(|owner| format!("'{owner}' has an alternate exchange; if a binding is removed, the tap takes its messages from that exchange for up to a second"));
            (Setup { wires: wiring.wires, mirrors: true, ..Setup::default() }, risk)
        }
    };
    setup.policies = policies;
    Ok((setup, risk))
}
