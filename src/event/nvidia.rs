//! The names of NVIDIA's libraries. It needs no library at all: the auditor compiles it too.

/// A library's name, and what follows that in the names of its parts. An ending with `*` stands for all that start so.
type Family = (&'static str, &'static [&'static str]);

/// Those that only act for their caller, and so own nothing.
#[rustfmt::skip]
const GO_BETWEENS: [Family; 19] = [
    ("libcudart", &[]),
    ("libcublas", &["Lt", "mp"]),
    ("libcudnn", &["_adv*", "_cnn*", "_engines_*", "_ext", "_graph", "_heuristic", "_ops*"]),
    ("libcufft", &["w", "Mp"]),
    ("libcufile", &["_rdma"]),
    ("libcurand", &[]),
    ("libcusolver", &["Mg", "Mp"]),
    ("libcusparse", &["Lt"]),
    ("libcupti", &[]),
    ("libcutensor", &["Mg", "Mp", "net"]),
    ("libcudss", &["_commlayer_*", "_mtlayer_*"]),
    ("libnccl", &["-net*"]),
    ("libnpp", &["c", "ial", "icc", "idei", "if", "ig", "im", "ist", "isu", "itc", "s"]),
    ("libnvidia-", &["*"]),
    ("libnvrtc", &["-builtins"]),
    ("libnvJitLink", &[]),
    ("libnvjpeg", &["2k"]),
    ("libnvshmem", &["_host"]),
    ("libnvcuvid", &[]),
];
const OTHERS: [Family; 8] = [
    ("libcuda", &[]),
    ("libnvinfer", &["_builder_resource*", "_dispatch", "_lean", "_plugin", "_vc_plugin"]),
    ("libnvonnxparser", &[]),
    ("libnvToolsExt", &[]),
    ("libnvblas", &[]),
    ("libnvvm", &["70"]),
    ("libnvfatbin", &[]),
    ("libnvcomp", &["_bitcomp", "_cpu", "_gdeflate*"]),
];

/// Whether this is a version, as in `libc-2.17.so`, or the hash that a wheel adds, as in `libgomp-a34b3233.so.1`.
fn is_version_or_hash(text: &[u8]) -> bool {
    text.iter().all(u8::is_ascii_hexdigit) && (text.len() >= 8 || text.iter().any(u8::is_ascii_digit))
}

/// A library's name without its folder, version, hash and ending: `libcublas` for `/opt/libcublas-ab12.so.13`.
pub fn stem(path: &[u8]) -> &[u8] {
    let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or(path);
    let name = name.split(|byte| *byte == b'.').next().unwrap_or(name);
    let mut parts = name.rsplitn(2, |byte| *byte == b'-');
    match (parts.next(), parts.next()) {
        (Some(last), Some(start)) if is_version_or_hash(last) => start,
        _ => name,
    }
}

fn is_in(families: &[Family], path: &[u8]) -> bool {
    for (name, endings) in families {
        let Some(rest) = stem(path).strip_prefix(name.as_bytes()) else { continue };
        let fits = |ending: &&str| match ending.as_bytes().strip_suffix(b"*") {
            Some(start) => rest.starts_with(start),
            None => rest == ending.as_bytes(),
        };
        if rest.is_empty() || endings.iter().any(fits) {
            return true;
        }
    }
    false
}

pub fn is_go_between(path: &[u8]) -> bool {
    is_in(&GO_BETWEENS, path)
}

pub fn is_cuda_library(path: &[u8]) -> bool {
    is_go_between(path) || is_in(&OTHERS, path)
}
