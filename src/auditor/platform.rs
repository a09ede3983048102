//! System calls, and the few functions that compiled code expects of a C library.

use crate::startup::Words;
use core::arch::asm;

const CLOSE: usize = 3;
const STAT: usize = 4;
const MMAP: usize = 9;
const ACCESS: usize = 21;
const SOCKET: usize = 41;
const CONNECT: usize = 42;
const RECVFROM: usize = 45;
const SENDMSG: usize = 46;
const SETSOCKOPT: usize = 54;
const GETSOCKOPT: usize = 55;
const EXECVE: usize = 59;
const READLINK: usize = 89;
const GETEUID: usize = 107;
const READ_WRITE: usize = 3;
const PRIVATE_ZEROS: usize = 0x22;
const AT_BASE: usize = 7;
const AT_EXECFN: usize = 31;
const LONGEST_PATH: usize = 4096;
const OWN_FILE: &core::ffi::CStr = c"/proc/self/exe";
const AF_UNIX: u16 = 1;
const SEQPACKET_CLOEXEC: usize = 5 | 0o2000000;
const SOL_SOCKET: usize = 1;
const SO_PEERCRED: usize = 17;
const TIMEOUTS: [usize; 2] = [20, 21];
const MSG_NOSIGNAL: usize = 0x4000;
const EINTR: isize = -4;
const EFAULT: isize = -14;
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

/// Fresh memory for `count` values, which is never given back.
pub fn zeros<T>(count: usize) -> Option<&'static mut [T]> {
    // SAFETY: it makes a new mapping, and is asked only for bytes and pointers, for which zero is valid.
    unsafe {
        let address = call(MMAP, [0, count * size_of::<T>(), READ_WRITE, PRIVATE_ZEROS, usize::MAX]);
        Some(core::slice::from_raw_parts_mut(usize::try_from(address).ok()? as *mut T, count))
    }
}

/// Has the kernel read it as a path, which says `EFAULT` if it cannot.
pub fn is_readable(address: usize) -> bool {
    // SAFETY: the call changes nothing.
    unsafe { call(ACCESS, [address, 0, 0, 0, 0]) != EFAULT }
}

/// A file's device and inode.
///
/// # Safety
/// `path` is a C string.
unsafe fn identity(path: usize) -> Option<[usize; 2]> {
    let mut status = [0usize; 18];
    // SAFETY: that is the size of a `struct stat`, which starts with those two.
    (unsafe { call(STAT, [path, status.as_mut_ptr() as usize, 0, 0, 0]) } == 0).then_some([status[0], status[1]])
}

/// Replaces the process with a new run of its own program. Returns only if that cannot be done.
///
/// # Safety
/// Both lists end with null, and `auxiliary` is the kernel's list of keys and values, which ends with a key of 0.
pub unsafe fn run_again(arguments: Words, environment: Words, mut auxiliary: *const [usize; 2]) -> Option<()> {
    let own = OWN_FILE.as_ptr() as usize;
    let mut path = 0;
    // SAFETY: as the caller promises, and the link is read into a buffer that is longer than the stated size.
    unsafe {
        while let [key @ (1..), value] = *auxiliary {
            match key {
                // The loader itself was run as the program, and has changed the arguments.
                AT_BASE if value == 0 => return None,
                AT_EXECFN => path = value,
                _ => {}
            }
            auxiliary = auxiliary.add(1);
        }
        // For a script, the path that was run is not that of the program, which is its interpreter.
        if identity(path) != Some(identity(own)?) {
            path = zeros::<u8>(LONGEST_PATH + 1)?.as_mut_ptr() as usize;
            call(READLINK, [own, path, LONGEST_PATH, 0, 0]);
        }
        call(EXECVE, [path, arguments as usize, environment as usize, 0, 0]);
    }
    None
}

/// Once ctxtop has gone, another user could listen under its name.
fn is_trusted(socket: usize) -> bool {
    // Its pid, user and group.
    let mut peer = [0u32; 3];
    let mut size = size_of_val(&peer) as u32;
    // SAFETY: each pointer is to a local of the stated size.
    unsafe {
        call(GETSOCKOPT, [socket, SOL_SOCKET, SO_PEERCRED, &raw mut peer as usize, &raw mut size as usize]) == 0
            && [0, call(GETEUID, [0; 5]) as u32].contains(&peer[1])
    }
}

/// Sends one packet if our own user or root listens, and waits for the answer. Returns whether it came.
pub fn exchange(name: [u8; 32], parts: [&[u8]; 4]) -> bool {
    let address = Address { family: AF_UNIX, start: 0, name };
    let patience = PATIENCE;
    let pieces = parts.map(|part| Piece { base: part.as_ptr() as usize, length: part.len() });
    let message = Message { pieces: pieces.as_ptr() as usize, count: pieces.len(), ..Message::default() };
    let place = &raw const address as usize;
    let length = size_of::<u16>() + 1 + name.len();
    // SAFETY: each pointer is to a local of the stated size, and the answer has no bytes to store.
    unsafe {
        let Ok(socket) = usize::try_from(call(SOCKET, [AF_UNIX.into(), SEQPACKET_CLOEXEC, 0, 0, 0])) else {
            return false;
        };
        let limit = |option| {
            call(SETSOCKOPT, [socket, SOL_SOCKET, option, &raw const patience as usize, size_of_val(&patience)]) == 0
        };
        let is_answered = TIMEOUTS.into_iter().all(limit)
            && call(CONNECT, [socket, place, length, 0, 0]) == 0
            && is_trusted(socket)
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
