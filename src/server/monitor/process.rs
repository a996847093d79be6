//! What the process uses of its host.

/// Processor time since the start, and memory now.
pub struct Usage {
    pub cpu_seconds: f64,
    pub resident_bytes: f64,
}

#[cfg(target_os = "linux")]
pub fn usage() -> Option<Usage> {
    // See proc_pid_stat(5). The second field is a name in brackets, which may hold spaces.
    let stat = std::fs::read_to_string("/proc/self/stat").ok()?;
    let field = |number: usize| stat.rsplit_once(") ")?.1.split(' ').nth(number - 3)?.parse().ok();
    let [user, system, pages]: [f64; 3] = [field(14)?, field(15)?, field(24)?];
    Some(Usage {
        cpu_seconds: (user + system) / rustix::param::clock_ticks_per_second() as f64,
        resident_bytes: pages * rustix::param::page_size() as f64,
    })
}

#[cfg(not(target_os = "linux"))]
pub fn usage() -> Option<Usage> {
    None
}
