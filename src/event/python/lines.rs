//! From an instruction to its line. CPython's own function for this takes a lock in a free-threaded build,
//! which needs the thread to be attached to the interpreter, and inside a driver call it may not be.
//!
//! Each function takes a code object's table and a byte offset in its instructions, and gives the distance from
//! its first line. None for an instruction that has no line.

/// Pairs of a count of bytes and a change of line.
pub fn in_pairs(table: &[u8], offset: usize) -> Option<i32> {
    let mut line = 0;
    let mut end = 0;
    for &[bytes, change] in table.as_chunks().0 {
        let has_line = change as i8 != i8::MIN;
        if has_line {
            line += i32::from(change as i8);
        }
        end += usize::from(bytes);
        if offset < end {
            return has_line.then_some(line);
        }
    }
    None
}

/// Six bits to a byte, lowest first, for as long as the seventh is set. The lowest bit of all is the sign.
fn signed_number(bytes: &[u8]) -> i32 {
    let mut value = 0;
    for (at, byte) in bytes.iter().take(5).enumerate() {
        value |= i32::from(byte & 63) << (6 * at);
        if byte & 64 == 0 {
            break;
        }
    }
    if value & 1 == 1 { -(value >> 1) } else { value >> 1 }
}

/// From 3.11. Only an entry's first byte has its top bit set. It gives the entry's form, and how many
/// instructions it covers.
pub fn in_locations(table: &[u8], offset: usize) -> Option<i32> {
    // Forms below these stay on their line. The one-line forms move on by 0, 1 or 2.
    const ONE_LINE_0: u8 = 10;
    const ONE_LINE_2: u8 = 12;
    const NO_COLUMNS: u8 = 13;
    const LONG: u8 = 14;
    const NO_LINE: u8 = 15;
    let mut line = 0i32;
    let mut end = 0;
    for (at, first) in table.iter().enumerate() {
        if first & 128 == 0 {
            continue;
        }
        let form = (first >> 3) & 15;
        line = line.wrapping_add(match form {
            ONE_LINE_0..=ONE_LINE_2 => i32::from(form - ONE_LINE_0),
            NO_COLUMNS | LONG => signed_number(&table[at + 1..]),
            _ => 0,
        });
        end += 2 * (usize::from(first & 7) + 1);
        if offset < end {
            return (form != NO_LINE).then_some(line);
        }
    }
    None
}
