//! Faults of nodes, connections and exchanges.

use super::examination::{Examination, rise};
use super::{Fault, Finding};
use crate::broker::management::Record;
use crate::display::{count, counted, rate, size};
use crate::ops::boards::{List, Subject};

/// Connections closed a second. Long-lived clients close next to none.
const CHURN: f64 = 5.0;

pub fn of_broker(seen: &Examination) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut add = |fault, name: &str, evidence| {
        findings.push(Finding::new(fault, name, Subject::Broker, evidence))
    };
    for node in &seen.nodes {
        let cut_off = node.records("partitions").len() as u64;
        if node.at("running") == false {
            add(
                Fault::NodeDown,
                node.text("name"),
                format!("1 of {} is down.", counted(seen.nodes.len() as u64, "node")),
            );
        } else if cut_off > 0 {
            add(
                Fault::Partition,
                node.text("name"),
                format!("It is cut off from {}.", counted(cut_off, "node")),
            );
        }
    }
    for alarm in &seen.alarms {
        let (name, resource) = (alarm.text("node"), alarm.text("resource"));
        let node = seen.nodes.iter().find(|node| node.text("name") == name);
        let sizes = |now, limit| {
            node.and_then(|node| Some([node.count(now)?, node.count(limit)?].map(size)))
        };
        let figures = match resource {
            "memory" => sizes("mem_used", "mem_limit")
                .map(|[used, limit]| format!(": {used} used, with a limit of {limit}")),
            _ => sizes("disk_free", "disk_free_limit")
                .map(|[free, limit]| format!(": {free} free, with a floor of {limit}")),
        };
        add(
            Fault::Alarm,
            name,
            format!("A {resource} alarm is on{}.", figures.unwrap_or_default()),
        );
    }
    let churn = ["created", "closed"].map(|what| {
        seen.overview.at(&format!("churn_rates.connection_{what}_details.rate")).as_f64()
    });
    if churn.iter().all(|rate| *rate >= Some(CHURN)) {
        let evidence = format!(
            "{} connections open and {} close each second.",
            rate(churn[0]),
            rate(churn[1])
        );
        findings.push(Finding::new(
            Fault::Churn,
            seen.overview.text("cluster_name"),
            Subject::Clients,
            evidence,
        ));
    }
    findings
}

pub fn of_vhost(seen: &Examination) -> Vec<Finding> {
    let blocked =
        seen.connections.iter().filter(|connection| connection.text("state") == "blocked").map(
            |connection| {
                let name = connection.text("name");
                let evidence = format!(
                    "{} is blocked.",
                    Some(connection.text("user_provided_name"))
                        .filter(|name| !name.is_empty())
                        .unwrap_or("It")
                );
                Finding::new(Fault::Blocked, name, Subject::Connection(name.into()), evidence)
            },
        );
    blocked.chain(unroutable(seen)).collect()
}

fn unroutable(seen: &Examination) -> Vec<Finding> {
    let lately = |record: &Record, what: &str| rise(record, &format!("message_stats.{what}"), 60);
    let [dropped, returned] =
        ["drop_unroutable", "return_unroutable"].map(|what| lately(&seen.vhost, what));
    if dropped + returned == 0 {
        return Vec::new();
    }
    let totals = format!(
        "{} dropped and {} returned in this vhost in the last minute",
        count(dropped),
        count(returned)
    );
    let finding = |object, place, evidence| Finding {
        weight: dropped + returned,
        ..Finding::new(Fault::Unroutable, object, place, evidence)
    };
    // An exchange that fans other messages out can hide its own.
    let leaking = seen.exchanges.iter().filter_map(|exchange| {
        let (name, [taken, routed]) = (
            exchange.text("name"),
            ["publish_in", "publish_out"].map(|what| lately(exchange, what)),
        );
        let evidence = format!("It took {} and routed {}; {totals}.", count(taken), count(routed));
        // The two counters lag each other, so a gap that explains under a tenth of the total is noise.
        (taken.saturating_sub(routed).saturating_mul(10) >= dropped + returned).then(|| {
            finding(
                crate::broker::exchange_name(name),
                Subject::Exchange(name.into()).at(List::Tree),
                evidence,
            )
        })
    });
    let mut findings: Vec<_> = leaking.collect();
    findings.extend(findings.is_empty().then(|| {
        finding(seen.vhost.text("name"), Subject::Exchanges.into(), format!("{totals}."))
    }));
    findings
}
