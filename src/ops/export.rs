use std::ops::ControlFlow;

use tokio_util::sync::CancellationToken;

use super::scan::{Feed, ScanError};
use crate::archive::ExportFile;
use crate::archive::export::write_line;
use crate::decode::Inspected;
use crate::query::{Context, Filter, Selection};

/// Leaves `file` to be finished, so that a look that fails leaves no file.
pub fn write(
    feed: Feed,
    filter: &Filter,
    file: &mut ExportFile,
    cancel: &CancellationToken,
) -> Result<Selection, ScanError> {
    let line = |message: &Inspected<'_>, _: &mut Context<'_>| {
        let mut line = Vec::with_capacity(message.message.footprint() as usize * 5 / 4 + 256);
        write_line(&mut line, &message.lens.queue, message.message);
        Ok(line)
    };
    feed.sift(filter, cancel, line, |lines, _| file.write_lines(&lines).map(ControlFlow::Continue))
}
