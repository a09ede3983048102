//! Reads the machine code of a driver's export: `cmpl $0x321cba00, flag; je deinitialised; ...; call or jmp *slot`.

/// The flag has this value once the driver has shut down.
pub const SHUT_DOWN: u32 = 0x321c_ba00;

/// Each is followed by a displacement from the end of its instruction.
const COMPARE: [u8; 2] = [0x81, 0x3d];
const CALL: [u8; 2] = [0xff, 0x15];
const JUMP: [u8; 2] = [0xff, 0x25];
const OPCODE_BYTES: usize = 2;
const BRANCH_BYTES: usize = 6;
const COMPARE_BYTES: usize = 10;
const SEARCHED_BYTES: usize = 400;

pub struct Shape {
    pub flag: usize,
    /// Where the compared constant is in the code.
    pub constant: usize,
    /// The words through which it may call or jump after the comparison, in order.
    pub slots: Vec<usize>,
}

/// The address that the displacement in this instruction means.
fn operand(instruction: &[u8]) -> Option<usize> {
    let displacement = i32::from_le_bytes(*instruction.get(OPCODE_BYTES..)?.first_chunk()?);
    Some((instruction.as_ptr_range().end as usize).wrapping_add_signed(displacement as isize))
}

fn is_guard(instruction: &[u8]) -> bool {
    instruction.starts_with(&COMPARE) && instruction.ends_with(&SHUT_DOWN.to_le_bytes())
}

pub fn read(code: &[u8]) -> Option<Shape> {
    let code = &code[..code.len().min(SEARCHED_BYTES)];
    let (guard, rest) = code[code.windows(COMPARE_BYTES).position(is_guard)?..].split_at(COMPARE_BYTES);
    let mut slots = Vec::new();
    for instruction in rest.windows(BRANCH_BYTES) {
        if instruction.starts_with(&CALL) || instruction.starts_with(&JUMP) {
            slots.push(operand(instruction)?);
        }
    }
    Some(Shape { flag: operand(guard)?, constant: guard.as_ptr_range().end as usize - size_of::<u32>(), slots })
}
