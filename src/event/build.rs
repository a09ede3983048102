//! A stamp that tells one build of a shared object from another at the same path. The agent takes it from the object
//! in memory, and a reader from the file. Standard library only: the agent compiles it too.

/// The type of the note that holds the linker's build id.
const BUILD_ID: usize = 3;
const NOTE_HEAD: usize = 12;

/// It is never 0, which stands for an unknown build.
fn stamp(bytes: &[u8]) -> u32 {
    let mut state = 0x811c_9dc5_u32;
    for byte in bytes {
        state = (state ^ u32::from(*byte)).wrapping_mul(0x0100_0193);
    }
    state.max(1)
}

fn word(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

/// From a segment of ELF notes, if the build id is among them.
pub fn stamp_of_notes(mut notes: &[u8]) -> Option<u32> {
    loop {
        let start = NOTE_HEAD + word(notes, 0)?.next_multiple_of(4);
        let end = start + word(notes, 4)?;
        if word(notes, 8)? == BUILD_ID && notes.get(NOTE_HEAD..start)? == b"GNU\0" {
            return Some(stamp(notes.get(start..end)?));
        }
        notes = notes.get(end.next_multiple_of(4)..)?;
    }
}

/// For an object that has no build id: from its file's size, and the time at which that was written.
pub fn stamp_of_file(size: u64, seconds: i64, nanoseconds: i64) -> u32 {
    stamp([size.to_le_bytes(), seconds.to_le_bytes(), nanoseconds.to_le_bytes()].as_flattened())
}
