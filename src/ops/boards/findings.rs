//! The doctor's findings as a list.

use super::listing::Unit::*;
use super::listing::column;
use super::{Column, Listing, Row};
use crate::ops::doctor::Finding;

#[rustfmt::skip]
const COLUMNS: &[Column] = &[
    column("object", "Object", "", Text, 9),
    column("severity", "Severity", "", Text, 8),
    column("kind", "Kind", "", Text, 7),
    column("evidence", "Evidence", "", Text, 6),
    column("explanation", "Explanation", "", Text, 0),
    column("next_step", "Next step", "", Text, 0),
    column("vhost", "Vhost", "", Text, 0),
];

pub fn findings(findings: &[Finding]) -> Listing {
    let row = |finding: &Finding| {
        let fault = finding.fault.about();
        let cells = [
            &finding.object,
            finding.severity(),
            fault.kind,
            &finding.evidence,
            fault.explanation,
            fault.next_step,
            &finding.vhost,
        ];
        Row {
            id: format!("{} {}", fault.kind, finding.object),
            level: fault.level,
            link: Some(finding.place.clone()),
            notes: vec![
                format!("{} {}", finding.evidence, fault.explanation),
                format!("Next: {}", fault.next_step),
            ],
            ..Row::new(cells.map(Into::into).into())
        }
    };
    Listing { columns: COLUMNS, rows: findings.iter().map(row).collect() }
}
