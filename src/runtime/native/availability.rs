//! Why io_uring cannot be used here. The error number alone does not say: a seccomp filter can return any.

use std::{fs, io};

use super::ring::Ring;
use crate::runtime::process::Limit;

/// glommio refuses to start with less.
const LEAST_LOCKED_MEMORY: u64 = 512 << 10;
const OLDEST_KERNEL: (u32, u32) = (5, 13);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum IoUringUnavailable {
    #[error("a seccomp filter refuses its system calls")]
    Seccomp,
    #[error("the sysctl kernel.io_uring_disabled is {0}")]
    Sysctl(u8),
    #[error("the limit on locked memory is too low")]
    LockedMemory,
    #[error("Linux {0} is too old")]
    OldKernel(String),
    #[error("this kernel was built without it")]
    NotBuilt,
    #[error("a security module, such as SELinux, denies it")]
    Policy,
    #[error("{0}")]
    Other(String),
}

/// What the kernel says of itself and of this process.
struct KernelFacts {
    release: String,
    disabled: u8,
    has_filter: bool,
}

impl IoUringUnavailable {
    pub fn find() -> Option<Self> {
        match Ring::new().and_then(|ring| ring.try_out()) {
            Ok(()) => (Limit::locked_memory().soft < LEAST_LOCKED_MEMORY).then_some(Self::LockedMemory),
            Err(error) => Some(KernelFacts::read().explain(&error)),
        }
    }

    pub fn fix(&self) -> &'static str {
        match self {
            Self::Seccomp => {
                "allow io_uring_setup, io_uring_enter and io_uring_register: in Docker or Podman with \
                 `--security-opt seccomp=deploy/docker/seccomp.json`, in Kubernetes with that file as a \
                 Localhost profile, in systemd with SystemCallFilter=@aio"
            }
            Self::Sysctl(_) => {
                "run `sysctl -w kernel.io_uring_disabled=0` on the host, and keep it in /etc/sysctl.d/"
            }
            Self::LockedMemory => {
                "raise it: `ulimit -l unlimited`, LimitMEMLOCK=infinity in systemd, or `--ulimit memlock=-1` in Docker"
            }
            Self::OldKernel(_) => "boot Linux 5.13 or later",
            Self::NotBuilt => "boot a kernel that has CONFIG_IO_URING=y",
            Self::Policy => "find the denial with `ausearch -m avc -ts recent`, and allow it in the policy",
            Self::Other(_) => "set millrace.io.backend=epoll to run without it",
        }
    }
}

impl KernelFacts {
    fn read() -> Self {
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let is_filter = |line: &str| line.strip_prefix("Seccomp:").is_some_and(|mode| mode.trim() == "2");
        Self {
            release: read("/proc/sys/kernel/osrelease").trim().into(),
            disabled: read("/proc/sys/kernel/io_uring_disabled").trim().parse().unwrap_or(0),
            has_filter: read("/proc/thread-self/status").lines().any(is_filter),
        }
    }

    /// A cause on the host is reported before one in the container, since no container setting can fix it.
    fn explain(self, error: &io::Error) -> IoUringUnavailable {
        let mut numbers = self.release.split(['.', '-']).map_while(|number| number.parse().ok());
        if numbers.next().zip(numbers.next()).is_some_and(|version| version < OLDEST_KERNEL) {
            return IoUringUnavailable::OldKernel(self.release);
        }
        match error.raw_os_error() {
            Some(libc::EPERM) if self.disabled > 0 => IoUringUnavailable::Sysctl(self.disabled),
            Some(libc::EPERM | libc::ENOSYS) if self.has_filter => IoUringUnavailable::Seccomp,
            Some(libc::ENOSYS) => IoUringUnavailable::NotBuilt,
            Some(libc::EPERM | libc::EACCES) => IoUringUnavailable::Policy,
            Some(libc::ENOMEM) => IoUringUnavailable::LockedMemory,
            _ => IoUringUnavailable::Other(error.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_error_has_different_causes() {
        let cases = [
            (libc::EPERM, "6.8.0-31-generic", 0, true, IoUringUnavailable::Seccomp),
            (libc::ENOSYS, "6.8.0", 0, true, IoUringUnavailable::Seccomp),
            (libc::EPERM, "6.8.0", 2, true, IoUringUnavailable::Sysctl(2)),
            (libc::EPERM, "5.14.0-362.el9", 1, false, IoUringUnavailable::Sysctl(1)),
            (libc::ENOSYS, "5.14.0-70.el9", 0, false, IoUringUnavailable::NotBuilt),
            (libc::ENOSYS, "4.18.0", 0, true, IoUringUnavailable::OldKernel("4.18.0".into())),
            (libc::EINVAL, "5.4.0", 0, false, IoUringUnavailable::OldKernel("5.4.0".into())),
            (libc::EACCES, "6.8.0", 0, true, IoUringUnavailable::Policy),
            (libc::ENOMEM, "6.8.0", 0, false, IoUringUnavailable::LockedMemory),
        ];
        for (code, release, disabled, has_filter, reason) in cases {
            let facts = KernelFacts { release: release.into(), disabled, has_filter };
            assert_eq!(facts.explain(&io::Error::from_raw_os_error(code)), reason);
        }
    }
}
