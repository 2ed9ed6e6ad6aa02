use super::*;
use crate::archive::LookNotes;
use crate::broker::Version;
use crate::broker::amqp::Census;
use crate::config::{Preferences, Top};
use crate::ops::peek::facts::QuorumFacts;
use crate::ops::send::PublishError;
use crate::ops::{AcceptedRisks, LookOptions, RiskKind};
use Limit::{At, Unknown, Unlimited};
use RequeueMethod::{Close, Nack};

fn create_request() -> Request {
    LookOptions::default().request("q".parse().unwrap(), Top::All, &Preferences::default())
}

fn create_facts(queue: QueueFacts, consumers: u64) -> Facts {
    Facts {
        census: Some(Census { ready: 5, consumers }),
        queue,
        is_recognized_broker: true,
        details: None,
        policies: None,
        statistics: None,
        node_memory: Vec::new(),
    }
}

fn create_classic(auto_delete: bool, single_active: bool, has_delivery_limit: bool) -> QueueFacts {
    QueueFacts::Classic(Some(ClassicFacts {
        auto_delete,
        single_active,
        has_priorities: false,
        has_delivery_limit,
    }))
}

fn create_quorum_4_2(limit: Limit) -> QuorumFacts {
    QuorumFacts {
        version: Some(Version(4, 2)),
        limit,
        single_active: false,
        is_replicated: false,
        nack_is_free: false,
        delays_nack: false,
        delays_close: false,
        full: false,
        publishing: Ok(()),
        journal: Ok(()),
        notes: LookNotes::default(),
    }
}

fn create_quorum_4_3(limit: Limit) -> QuorumFacts {
    QuorumFacts { version: Some(Version(4, 3)), nack_is_free: true, ..create_quorum_4_2(limit) }
}

fn plan_for(quorum: &QuorumFacts, request: &Request) -> Result<QuorumPlan, Refusal> {
    plan_quorum(&create_facts(QueueFacts::Quorum(quorum.clone()), 0), quorum, request, false)
}

fn get_refused_kind(quorum: &QuorumFacts, request: &Request) -> Option<RiskKind> {
    match plan_for(quorum, request).err()? {
        Refusal::Unsafe(risk) | Refusal::NeedsRenewal(risk) => Some(risk.kind),
        other => panic!("{other:?}"),
    }
}

#[test]
fn the_strategy_follows_type_mode_and_consumers() {
    use Mode::{Exclusive, Shared};
    let single_active =
        QueueFacts::Quorum(QuorumFacts { single_active: true, ..create_quorum_4_2(Unlimited) });
    let cases = [
        (create_classic(false, false, false), 0, Exclusive, Ok(Way::Consume)),
        (create_classic(false, false, false), 2, Shared, Ok(Way::Consume)),
        (create_classic(false, false, false), 2, Exclusive, Err(Refusal::Busy { consumers: 2 })),
        (create_classic(true, false, false), 1, Shared, Ok(Way::Get(WhyGet::AutoDelete))),
        (create_classic(true, false, false), 1, Exclusive, Err(Refusal::Busy { consumers: 1 })),
        (create_classic(false, true, false), 0, Exclusive, Ok(Way::Get(WhyGet::SingleActive))),
        (QueueFacts::Classic(None), 0, Shared, Ok(Way::Get(WhyGet::SettingsUnknown))),
        (QueueFacts::Stream, 3, Exclusive, Ok(Way::Stream)),
        (
            QueueFacts::Quorum(create_quorum_4_2(At(20))),
            1,
            Exclusive,
            Err(Refusal::Busy { consumers: 1 }),
        ),
        (single_active, 1, Shared, Err(Refusal::SingleActive)),
    ];
    for (queue, consumers, mode, expected) in cases {
        let request = Request { mode, ..create_request() };
        assert_eq!(
            plan(&create_facts(queue.clone(), consumers), &request, false),
            expected,
            "{queue:?}"
        );
    }
}

#[test]
fn an_unrecognized_broker_is_read_by_get_or_refused() {
    let plan_with = |has_delivery_limit| {
        let facts = create_facts(create_classic(false, false, has_delivery_limit), 0);
        plan(&Facts { is_recognized_broker: false, ..facts }, &create_request(), false)
    };
    assert_eq!(plan_with(false), Ok(Way::Get(WhyGet::UnrecognizedBroker)));
    assert!(matches!(plan_with(true), Err(Refusal::Unsafe(_))));
}

#[test]
fn quorum_messages_are_journaled_rescued_or_refused() {
    let (old, new) = (create_quorum_4_2, create_quorum_4_3);
    let denied = || Err(PublishError::NotPermitted);
    let (limit_risk, delay_risk) = (Some(RiskKind::DeliveryLimit), Some(RiskKind::DelayedRetry));
    let stranded = LookNotes { stranded: 2, ..LookNotes::default() };
    // Facts; the refusal; and once risks are accepted: journal from, republish from, requeue method.
    let cases = [
        (old(At(20)), None, (Some(20), Some(20), Close)),
        (QuorumFacts { is_replicated: true, ..old(At(20)) }, None, (Some(19), Some(20), Close)),
        (QuorumFacts { publishing: denied(), ..old(Unlimited) }, None, (None, None, Close)),
        (QuorumFacts { publishing: denied(), ..old(At(5)) }, limit_risk, (Some(5), None, Close)),
        (QuorumFacts { full: true, ..old(At(5)) }, limit_risk, (Some(5), Some(5), Close)),
        (QuorumFacts { notes: stranded, ..old(At(5)) }, limit_risk, (Some(5), Some(5), Close)),
        (old(At(0)), limit_risk, (Some(0), Some(0), Close)),
        (QuorumFacts { is_replicated: true, ..old(At(1)) }, limit_risk, (Some(0), Some(1), Close)),
        (old(Unknown), limit_risk, (Some(0), Some(20), Close)),
        (new(At(20)), None, (Some(20), Some(21), Nack)),
        (QuorumFacts { publishing: denied(), ..new(At(20)) }, limit_risk, (Some(20), None, Nack)),
        (new(Unlimited), None, (None, None, Nack)),
        (QuorumFacts { nack_is_free: false, ..new(At(20)) }, None, (Some(20), Some(20), Nack)),
        (QuorumFacts { nack_is_free: false, ..new(Unlimited) }, None, (None, None, Close)),
        (QuorumFacts { delays_nack: true, ..new(At(20)) }, None, (Some(20), Some(20), Close)),
        (QuorumFacts { delays_close: true, ..new(At(20)) }, None, (Some(20), Some(21), Nack)),
        (
            QuorumFacts { delays_nack: true, delays_close: true, ..new(At(20)) },
            delay_risk,
            (Some(20), Some(21), Nack),
        ),
    ];
    let accepting = Request { accepted_risks: AcceptedRisks::all(), ..create_request() };
    for (facts, refused_kind, expected) in cases {
        assert_eq!(get_refused_kind(&facts, &create_request()), refused_kind, "{facts:?}");
        let QuorumPlan { rules, requeue_method, .. } = plan_for(&facts, &accepting).unwrap();
        assert_eq!(
            (rules.journal_from, rules.republish_from, requeue_method),
            expected,
            "{facts:?}"
        );
    }
}

#[test]
fn half_of_the_delivery_limit_is_left_without_consent() {
    let (old, new) = (create_quorum_4_2, create_quorum_4_3);
    // Facts, known count, whether the last peek was aborted, reserved deliveries, whether refused.
    let cases = [
        (old(At(20)), 9, false, 0, false),
        (old(At(20)), 10, false, 0, true),
        (old(At(20)), 9, false, 1, true),
        (old(At(3)), 0, false, 0, false),
        (old(At(3)), 1, false, 0, true),
        (old(At(1)), 0, false, 0, true),
        (old(Unlimited), 99, false, 0, false),
        (new(At(20)), 15, false, 1, false),
        (new(At(20)), 10, true, 0, true),
    ];
    for (facts, highest_count, was_aborted, reserved_deliveries, is_refused) in cases {
        let notes = LookNotes { highest_count, was_aborted, ..LookNotes::default() };
        let facts = QuorumFacts { notes, ..facts };
        let request = Request { reserved_deliveries, ..create_request() };
        assert_eq!(
            get_refused_kind(&facts, &request),
            is_refused.then_some(RiskKind::RetryBudget),
            "{facts:?}"
        );
        assert!(plan_for(&facts, &Request { may_renew: true, ..request }).is_ok(), "{facts:?}");
    }
    let renewing = Request { may_renew: true, ..create_request() };
    assert_eq!(plan_for(&old(At(20)), &renewing).unwrap().rules.republish_from, Some(10));
}

#[test]
fn each_delivery_limit_risk_needs_its_own_consent() {
    let facts = QuorumFacts {
        full: true,
        publishing: Err(PublishError::NotPermitted),
        ..create_quorum_4_2(At(20))
    };
    let (mut request, mut refusal_count) = (create_request(), 0);
    while let Err(Refusal::Unsafe(risk)) = plan_for(&facts, &request) {
        request.accepted_risks.accept(&risk);
        refusal_count += 1;
    }
    assert_eq!(refusal_count, 2);
}
