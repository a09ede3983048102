//! What to do about a finding: in words, and as changes of calls that `reduce` can try on the model.

#[derive(Debug)]
pub struct Fix {
    pub advice: &'static str,
    /// Each with the words for it, in the order in which to try them.
    pub changes: &'static [(Change, &'static str)],
}

#[derive(Clone, Copy, Debug)]
pub enum Change {
    DropCause,
    /// Drop every step of the cause's owner.
    DropCulprit,
    /// Every owner takes a reference of its own before its first step.
    TakeOwnReferences,
    /// The primary takes the place of every created context.
    UsePrimary,
    /// Push a context before the failed call, and pop it after.
    PushAroundFailure,
    /// Undo each push, create or acquire that is like the cause.
    UndoCause,
    /// The cause comes before everything else.
    MoveCauseFirst,
    MoveCauseLast,
    /// The cause comes just before the capture that it was in.
    MoveCauseBeforeCapture,
    /// Every capture is in thread-local mode.
    CaptureLocally,
    /// The cause launches on the stream that is captured.
    LaunchInCapture,
    /// The cause's stream waits for an event that is recorded after the first of two accesses.
    WaitForFirst,
}
