//! The names of NVIDIA's libraries. It needs no library at all: the auditor compiles it too.

/// Those that only act for their caller, and so own nothing.
#[rustfmt::skip]
pub const GO_BETWEENS: [&str; 19] = [
    "libcudart", "libcublas", "libcudnn", "libcufft", "libcufile", "libcurand", "libcusolver", "libcusparse", "libcupti",
    "libcutensor", "libcudss", "libnccl", "libnpp", "libnvidia-", "libnvrtc", "libnvJitLink", "libnvjpeg", "libnvshmem", "libnvcuvid",
];
const OTHERS: [&str; 8] = [
    "libcuda.so",
    "libnvinfer",
    "libnvonnxparser",
    "libnvToolsExt",
    "libnvblas",
    "libnvvm",
    "libnvfatbin",
    "libnvcomp",
];

pub fn is_cuda_library(path: &[u8]) -> bool {
    let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or(path);
    GO_BETWEENS.iter().chain(&OTHERS).any(|prefix| name.starts_with(prefix.as_bytes()))
}
