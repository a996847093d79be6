//! Where a server's CPU time went, as Linux's scheduler counted it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::Duration;

/// CPU time by thread name.
pub type Times = BTreeMap<String, Duration>;

/// Linux names a thread after its parent unless it is given a name, so the first thread is told
/// apart by its id, which is the process's.
pub const MAIN_THREAD: &str = "main";

/// The time used since the process started, with threads of one name added together. Threads that
/// have ended are left out. Without `/proc` the result is empty.
pub fn by_thread(process_id: u32) -> Times {
    let mut times = Times::new();
    let threads = fs::read_dir(format!("/proc/{process_id}/task")).into_iter().flatten();
    for thread in threads.flatten() {
        if let Some((name, time)) = read_thread(&thread.path()) {
            let is_main = thread.file_name() == process_id.to_string().as_str();
            *times.entry(if is_main { MAIN_THREAD.into() } else { name }).or_default() += time;
        }
    }
    times
}

fn read_thread(folder: &Path) -> Option<(String, Duration)> {
    let name = fs::read_to_string(folder.join("comm")).ok()?;
    let schedstat = fs::read_to_string(folder.join("schedstat")).ok()?;
    let nanos_on_cpu = schedstat.split(' ').next()?.parse().ok()?;
    Some((name.trim_end().into(), Duration::from_nanos(nanos_on_cpu)))
}
