use super::Shared;
use crate::ops::Session;
use crate::ops::boards::{self, Board, BoardError, List, Place, Subject};

impl Shared {
    /// With how many problems the doctor found, if it is the doctor's.
    pub(super) async fn board(
        &self,
        session: &Session,
        place: &Place,
    ) -> Result<(Board, Option<u64>), BoardError> {
        if place.subject != Subject::Doctor {
            return Ok((boards::board(session.api()?, &place.subject, &[place.list]).await?, None));
        }
        let mut diagnosis = self.doctor.lock().await.examine(session.api()?).await?;
        let (problems, lists) = (
            diagnosis.problems(),
            vec![(List::Findings, Ok(boards::findings(&diagnosis.findings)))],
        );
        diagnosis.gaps.extend(
            diagnosis.is_early.then(|| "A first impression: trends take 11 s of watching.".into()),
        );
        Ok((Board { lists, gaps: diagnosis.gaps, ..Board::default() }, Some(problems)))
    }
}
