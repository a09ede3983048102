//! System calls, and the few functions that compiled code expects of a C library.

use core::arch::asm;

const CLOSE: usize = 3;
const SOCKET: usize = 41;
const CONNECT: usize = 42;
const RECVFROM: usize = 45;
const SENDMSG: usize = 46;
const BIND: usize = 49;
const SETSOCKOPT: usize = 54;
const AF_UNIX: u16 = 1;
const DGRAM_CLOEXEC: usize = 2 | 0o2000000;
const SOL_SOCKET: usize = 1;
const TIMEOUTS: [usize; 2] = [20, 21];
const MSG_NOSIGNAL: usize = 0x4000;
const EINTR: isize = -4;
/// Seconds and microseconds.
const PATIENCE: [i64; 2] = [1, 0];
/// A signal starts the wait again, at most this often.
const INTERRUPTIONS: usize = 8;

#[repr(C)]
struct Address {
    family: u16,
    /// A NUL, which makes the name an abstract one.
    start: u8,
    name: [u8; 32],
}

#[repr(C)]
struct Piece {
    base: usize,
    length: usize,
}

#[repr(C)]
#[derive(Default)]
struct Message {
    name: [usize; 2],
    pieces: usize,
    count: usize,
    control: [usize; 2],
    flags: usize,
}

/// # Safety
/// The arguments are what that system call takes.
unsafe fn call(number: usize, [a, b, c, d, e]: [usize; 5]) -> isize {
    let mut result = EINTR;
    for _ in 0..INTERRUPTIONS {
        // SAFETY: as the caller promises.
        unsafe {
            asm!("syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") e, in("r9") 0, out("rcx") _, out("r11") _);
        }
        if result != EINTR {
            break;
        }
    }
    result
}

/// Sends one datagram, and waits for the answer. Returns whether it came.
pub fn exchange(name: [u8; 32], parts: [&[u8]; 4]) -> bool {
    let (address, patience) = (Address { family: AF_UNIX, start: 0, name }, PATIENCE);
    let pieces = parts.map(|part| Piece { base: part.as_ptr() as usize, length: part.len() });
    let message = Message { pieces: pieces.as_ptr() as usize, count: pieces.len(), ..Message::default() };
    let (place, length) = (&raw const address as usize, size_of::<u16>() + 1 + name.len());
    // SAFETY: each pointer is to a local of the stated size, and the answer has no bytes to store.
    unsafe {
        let Ok(socket) = usize::try_from(call(SOCKET, [AF_UNIX.into(), DGRAM_CLOEXEC, 0, 0, 0])) else { return false };
        let limit = |option| {
            call(SETSOCKOPT, [socket, SOL_SOCKET, option, &raw const patience as usize, size_of_val(&patience)]) == 0
        };
        // Bound to nothing but a family, it gets a name from the kernel, at which it can be answered.
        let is_answered = TIMEOUTS.into_iter().all(limit)
            && call(BIND, [socket, place, size_of::<u16>(), 0, 0]) == 0
            && call(CONNECT, [socket, place, length, 0, 0]) == 0
            && call(SENDMSG, [socket, &raw const message as usize, MSG_NOSIGNAL, 0, 0]) > 0
            && call(RECVFROM, [socket, 0, 0, 0, 0]) >= 0;
        call(CLOSE, [socket, 0, 0, 0, 0]);
        is_answered
    }
}

#[cfg(standalone)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: it only ends the process. Nothing here can panic.
    unsafe { asm!("ud2", options(noreturn)) }
}

#[cfg(standalone)]
core::arch::global_asm!(
    ".hidden memcpy, memset, memcmp, bcmp, strlen",
    ".globl memcpy, memset, memcmp, bcmp, strlen",
    "memcpy: mov rax, rdi; mov rcx, rdx; rep movsb; ret",
    "memset: mov r8, rdi; mov eax, esi; mov rcx, rdx; rep stosb; mov rax, r8; ret",
    "memcmp: bcmp: mov rcx, rdx; xor eax, eax; repe cmpsb; je 2f",
    "movzx eax, byte ptr [rdi - 1]; movzx ecx, byte ptr [rsi - 1]; sub eax, ecx; 2: ret",
    "strlen: xor eax, eax; 3: cmp byte ptr [rdi + rax], 0; je 4f; inc rax; jmp 3b; 4: ret",
);
