//! Standard error, with the lines of a burst gathered into few writes.
//!
//! A line is written at once if none was just before it, or if it is a warning or an error. Others wait a moment.

use std::io::Write;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

/// How long a line may wait, and so how much of a burst a process that is killed can lose.
const LONGEST_WAIT: Duration = Duration::from_millis(10);
/// Past this, whoever logs writes. So a reader that stalls slows Holdfast down, and no line is dropped.
const MOST_WAITING_BYTES: usize = 32 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Urgency {
    AtOnce,
    MayWait,
}

pub(super) struct Output {
    state: Mutex<State>,
    burst_has_begun: Condvar,
}

struct State {
    target: Box<dyn Write + Send>,
    waiting: Vec<u8>,
    pace: Pace,
}

#[derive(PartialEq)]
enum Pace {
    Quiet,
    /// The thread is awake, and will write what waits.
    Burst,
    /// The process is about to exit.
    Closed,
}

impl State {
    fn flush(&mut self) {
        // There is nowhere else to say that the log cannot be written.
        _ = self.target.write_all(&self.waiting);
        self.waiting.clear();
    }
}

impl Output {
    fn new(target: impl Write + Send + 'static) -> Self {
        let state = State { target: Box::new(target), waiting: Vec::new(), pace: Pace::Quiet };
        Self { state: Mutex::new(state), burst_has_begun: Condvar::new() }
    }

    /// Starts the thread that writes the lines that wait.
    pub(super) fn start(target: impl Write + Send + 'static) -> std::io::Result<Arc<Self>> {
        let output = Arc::new(Self::new(target));
        let shared = Arc::clone(&output);
        thread::Builder::new().name("log".into()).spawn(move || shared.write_bursts())?;
        Ok(output)
    }

    pub(super) fn write(&self, line: &[u8], urgency: Urgency) {
        let mut state = self.state.lock();
        state.waiting.extend_from_slice(line);
        if state.pace != Pace::Burst || urgency == Urgency::AtOnce || state.waiting.len() > MOST_WAITING_BYTES
        {
            state.flush();
        }
        if state.pace == Pace::Quiet {
            state.pace = Pace::Burst;
            self.burst_has_begun.notify_one();
        }
    }

    /// Writes what waits. No later line does.
    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        state.flush();
        state.pace = Pace::Closed;
    }

    fn write_bursts(&self) {
        let mut state = self.state.lock();
        loop {
            self.burst_has_begun.wait_while(&mut state, |state| state.pace != Pace::Burst);
            MutexGuard::unlocked(&mut state, || thread::sleep(LONGEST_WAIT));
            if state.waiting.is_empty() && state.pace == Pace::Burst {
                state.pace = Pace::Quiet;
            }
            state.flush();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    #[derive(Clone, Default)]
    struct Writes(Arc<Mutex<Vec<String>>>);

    impl Write for Writes {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0.lock().push(String::from_utf8_lossy(bytes).into());
            Ok(bytes.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }

    #[test]
    fn lines_keep_their_order_and_none_waits_past_a_warning_or_the_exit() {
        let writes = Writes::default();
        let output = Output::new(writes.clone());
        for line in ["a", "b", "c", "!", "d", "e"] {
            output.write(line.as_bytes(), if line == "!" { Urgency::AtOnce } else { Urgency::MayWait });
        }
        output.close();
        output.write(b"f", Urgency::MayWait);
        output.write(b"g", Urgency::MayWait);
        assert_eq!(*writes.0.lock(), ["a", "bc!", "de", "f", "g"]);
    }

    #[test]
    fn the_last_lines_of_a_burst_are_written_with_none_to_follow_them() {
        let (reader, writer) = std::io::pipe().unwrap();
        let (output, mut lines) = (Output::start(writer).unwrap(), BufReader::new(reader).lines());
        for _burst in 0..3 {
            (0..100).for_each(|number| output.write(format!("{number}\n").as_bytes(), Urgency::MayWait));
            assert_eq!(lines.nth(99).unwrap().unwrap(), "99");
        }
    }
}
