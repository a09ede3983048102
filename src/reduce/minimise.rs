//! Delta debugging: drops ever shorter runs of steps, until no single step can go.

use super::{Draft, Trial, try_out};

/// `keeps` says whether a shorter script, with what it did on the model, still shows what is wanted.
pub fn minimise(mut drafts: Vec<Draft>, keeps: impl Fn(&[Draft], &Trial) -> bool) -> Vec<Draft> {
    let mut run_length = drafts.len().div_ceil(2).max(1);
    loop {
        let length_before = drafts.len();
        drafts = drop_runs(drafts, run_length, &keeps);
        if run_length == 1 && drafts.len() == length_before {
            return drafts;
        }
        // Every short length is tried, since a pair such as a push and its pop can only go together.
        run_length = if run_length > 4 { run_length.div_ceil(2) } else { (run_length - 1).max(1) };
    }
}

/// Tries the script without each run in turn. It works from the end, so a name's uses go before the step that made it.
fn drop_runs(mut drafts: Vec<Draft>, run_length: usize, keeps: &impl Fn(&[Draft], &Trial) -> bool) -> Vec<Draft> {
    let mut end = drafts.len();
    while end > 0 {
        let start = end.saturating_sub(run_length);
        let mut shorter = drafts[..start].to_vec();
        // The finding's own calls are dropped last, and one at a time, so that the script tells the real story.
        if run_length > 1 {
            shorter.extend(drafts[start..end].iter().filter(|draft| draft.role.is_some()).cloned());
        }
        shorter.extend_from_slice(&drafts[end..]);
        if shorter.len() < drafts.len()
            && let Some(trial) = try_out(&shorter)
            && keeps(&shorter, &trial)
        {
            drafts = shorter;
        }
        end = start;
    }
    drafts
}
