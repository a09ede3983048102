//! Keeps looking for a process's descendants.

use super::poller::Request;
use super::procfs::{self, Identity};
use crate::event::{Pid, Watch};
use std::collections::HashMap;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_millis(100);
/// A round is followed by a pause this many times as long, however many processes there are.
const DUTY: u32 = 200;

/// Calls `examine` for `root` and each descendant, again and again, until the poller has stopped.
/// It gets its own note about that process back each time.
pub fn spawn<Note: Default + Send + 'static, Requests: IntoIterator<Item = Request>>(
    root: Identity,
    requests: Sender<Request>,
    mut examine: impl FnMut(Identity, &mut Note) -> Requests + Send + 'static,
) {
    std::thread::spawn(move || {
        let mut notes = HashMap::<Pid, (Identity, Note)>::new();
        loop {
            let began = Instant::now();
            // An orphan is no longer a descendant, but is still followed.
            notes.retain(|_, (identity, _)| identity.is_alive());
            for identity in [root].into_iter().chain(procfs::descendants(root.pid)) {
                notes.entry(identity.pid).or_insert((identity, Note::default()));
                if requests.send(Request::Found(identity, Watch::NoCuda)).is_err() {
                    return;
                }
            }
            let pause = (began.elapsed() * DUTY).clamp(INTERVAL, 20 * INTERVAL);
            for (identity, note) in notes.values_mut() {
                for request in examine(*identity, note) {
                    let _ = requests.send(request);
                }
            }
            std::thread::sleep(pause);
        }
    });
}
